package systemd

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/godbus/dbus/v5"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/svc/driver"
)

// maxJobs is how many units of one batch are waited for at once.
const maxJobs = 128

// jobRun is a request that changes what runs.
type jobRun struct {
	*request
	op   driver.Op
	rows map[string]*row // from before the first job
	log  *jobLog
}

func (r *request) runJobs(ctx context.Context, op driver.Op) []error {
	if r.manager == nil {
		return r.withoutManager(op)
	}
	run := &jobRun{request: r, op: op}
	if err := run.prepare(ctx); err != nil {
		return batch.All(r.units, err)
	}
	var stop func()
	run.log, stop = r.manager.openJobLog()
	defer stop()
	groups := run.groupStarts()
	return batch.Each(ctx, r.units, maxJobs, func(unitCtx context.Context, i int) error {
		unit := r.found[i]
		if object := groups[i].jobOf(unitCtx, run, unit.id); object != "" {
			return run.finish(unitCtx, unit, object)
		}
		return run.runOne(unitCtx, unit)
	})
}

func (r *request) withoutManager(op driver.Op) []error {
	errs := make([]error, len(r.found))
	for i, unit := range r.found {
		if op == driver.Stop {
			continue
		}
		if errs[i] = unit.usable(); errs[i] == nil {
			errs[i] = driver.Errorf(driver.ErrNoManager,
				"systemd is not running here, so the %s is deferred to boot, when enabled services start", op)
		}
	}
	return errs
}

// prepare clears the way for a start: no old definition, and no old failure.
func (r *jobRun) prepare(ctx context.Context) (err error) {
	if r.rows, err = r.manager.loaded(ctx, r.ids()); err != nil || r.op == driver.Stop || r.op == driver.Reload {
		return err
	}
	if stale, err := r.needsReload(ctx); err != nil {
		return err
	} else if stale {
		if err := r.manager.reload(ctx); err != nil {
			return err
		}
	}
	// Deliberate restarts count towards the start limit too.
	blocked := maps.Clone(r.rows)
	if r.op == driver.Start {
		maps.DeleteFunc(blocked, func(_ string, row *row) bool { return !row.down() && !row.pausing() })
	}
	return r.manager.resetFailed(ctx, blocked)
}

func (r *jobRun) needsReload(ctx context.Context) (bool, error) {
	stale := make([]bool, len(r.found))
	var queries []query
	for i, unit := range r.found {
		row := r.rows[unit.id]
		switch {
		case unit.script != "" && unit.path == "":
			return true, nil // its unit has yet to be generated
		case row == nil:
		case unit.usable() == nil && (row.load == "not-found" || row.load == "masked"):
			return true, nil
		default:
			queries = append(queries, query{row.path, "Unit.NeedDaemonReload", &stale[i]})
		}
	}
	if len(queries) == 0 {
		return false, nil
	}
	// systemd notices a new directory of drop-ins only once it has looked for a unit.
	if _, err := r.manager.call(ctx, "LoadUnit", uniqueName("rescan")+serviceSuffix); err != nil {
		return false, err
	}
	err := r.manager.get(ctx, queries)
	return slices.Contains(stale, true), err
}

func (r *jobRun) runOne(ctx context.Context, unit installed) error {
	row := r.rows[unit.id]
	method := "RestartUnit"
	switch {
	case r.op == driver.Stop && row == nil:
		return nil
	case r.op == driver.Stop:
		method = "StopUnit"
	case unit.masked():
		return unit.usable()
	case r.op == driver.QueueRestart:
		return r.queueRestart(ctx, unit.id)
	case r.op == driver.Reload:
		method = "ReloadUnit"
	case r.op == driver.Start && (row == nil || !row.pausing()): // a start would wait out the pause
		method = "StartUnit"
	}
	if r.manager.broker {
		if err := r.manager.jobs.take(ctx); err != nil {
			return err
		}
		defer r.manager.jobs.release()
	}
	body, err := r.manager.call(ctx, method, unit.id, "replace")
	if err != nil {
		return r.refusal(unit, err)
	}
	var object dbus.ObjectPath
	if err := dbus.Store(body, &object); err != nil {
		return err
	}
	return r.finish(ctx, unit, object)
}

// refusal explains why systemd would not queue a job.
func (r *jobRun) refusal(unit installed, err error) error {
	switch {
	case r.op == driver.Stop && isBusError(err, errNoSuchUnit):
		return nil
	case !unit.exists() && isBusError(err, errNoSuchUnit):
		return driver.ErrNotInstalled
	case r.op == driver.Reload && isBusError(err, errNotApplicable):
		if !unit.exists() && r.rows[unit.id] == nil {
			return driver.ErrNotInstalled
		}
		return driver.Errorf(driver.ErrUnsupported, "the unit has no way to reload; restart it instead")
	case isBusError(err, errNoSuchUnit, errUnitMasked):
		return driver.Errorf(driver.ErrNotRunning, "a unit that it requires cannot start: %s", sentence(err))
	case isBusError(err, busName+".BadUnitSetting"):
		return driver.Errorf(driver.ErrNotRunning, "%s; `systemd-analyze verify %s` says which", sentence(err), unit.id)
	}
	return err
}

// finish waits for a job and judges it.
func (r *jobRun) finish(ctx context.Context, unit installed, object dbus.ObjectPath) error {
	result, err := r.log.await(ctx, r.manager, object)
	if err == nil && result == "" {
		result, err = r.inferResult(ctx, unit.id)
	}
	if err != nil {
		return err
	}
	switch {
	case result == "done" && r.op == driver.Stop:
		// A unit that had to be killed, or exits badly on SIGTERM, is stopped all the same.
		if before := r.rows[unit.id]; !before.down() {
			return r.manager.resetFailed(ctx, map[string]*row{unit.id: before})
		}
		return nil
	case result == "done":
		return nil
	case result == "canceled":
		return fmt.Errorf("systemd canceled the %s in favour of another request", r.op)
	case r.op == driver.Reload && result == "invalid":
		return driver.Errorf(driver.ErrNotRunning, "it is not running, so it cannot reload")
	case r.op == driver.Reload || r.op == driver.Stop:
		return fmt.Errorf("the %s ended with the result %q", r.op, result)
	case result == "dependency":
		return driver.Errorf(driver.ErrNotRunning, "a unit that it requires failed to start")
	case result == "assert":
		return driver.Errorf(driver.ErrNotRunning, "one of the unit's Assert settings does not hold")
	}
	return driver.Errorf(driver.ErrNotRunning, "the %s failed%s", r.op, r.cause(ctx, unit.id, result))
}

// inferResult goes by the state that a job left behind.
func (r *jobRun) inferResult(ctx context.Context, id string) (string, error) {
	rows, err := r.manager.loaded(ctx, []string{id})
	switch row := rows[id]; {
	case row == nil:
	case r.op == driver.Stop && !row.down():
		return "canceled", err
	case r.op != driver.Stop && (row.active == "failed" || row.pausing()):
		return "failed", err
	}
	return "done", err
}

// cause gives systemd's word for why a service failed, such as " (timeout)".
func (r *jobRun) cause(ctx context.Context, id, result string) string {
	if result == "failed" && isService(id) {
		// The failure stands whether or not this can be had.
		_ = r.manager.get(ctx, []query{{unitPath(id), "Service.Result", &result}})
	}
	if result == "failed" || result == "success" {
		return ""
	}
	return " (" + result + ")"
}
