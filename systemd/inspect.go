package systemd

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sync/errgroup"

	"github.com/svckit/svckit/svc/driver"
)

// observed gathers what is known about one unit on the way to its status.
type observed struct {
	installed
	status  *driver.Status
	row     *row // nil unless the manager has it loaded
	reloads bool // the caller means to reload it

	// The manager's properties, where they were asked for.
	pid, restarts        uint32
	exitCode, exitStatus int32
	canReload            bool
	result               string
	triggeredBy          []string
	invocation           []byte
	startedAt            uint64
}

// Inspect implements [driver.Backend].
func (b *Backend) Inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	statuses, err := b.inspect(ctx, units, depth)
	// A look takes several calls, and a run can end between them.
	endedMeanwhile := func(s driver.Status) bool { return s.State == driver.Running && s.RunID == "" && isService(s.ID) }
	if err == nil && depth == driver.Full && slices.ContainsFunc(statuses, endedMeanwhile) {
		return b.inspect(ctx, units, depth)
	}
	return statuses, err
}

func (b *Backend) inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := b.newRequest(units)
	if err != nil {
		return nil, err
	}
	statuses := make([]driver.Status, len(units))
	all := make([]observed, len(units))
	var unsure []*observed
	for i, unit := range units {
		all[i] = observed{installed: r.found[i], status: &statuses[i], reloads: unit.Reloads && depth == driver.Full}
		if sure := r.tree.describe(&all[i], unit); !sure {
			unsure = append(unsure, &all[i])
		}
	}
	if r.manager != nil && len(units) > 0 {
		if err := r.observe(ctx, all, unsure, depth); err != nil {
			return nil, err
		}
	}
	return statuses, r.tree.err
}

// describe fills in what the files say, and reports whether that is sure.
func (t *tree) describe(o *observed, unit driver.Unit) bool {
	e := t.enablement(o.installed, t.futureInstall(o.installed, unit))
	*o.status = driver.Status{
		ID: o.id, State: driver.Stopped, Detail: "inactive (dead)",
		Installed: o.exists(), Source: cmp.Or(o.script, o.path), Masked: o.masked(),
		Oneshot: o.oneshot && !o.remains,
	}
	o.setEnablement(e)
	if unit.Owned() {
		o.status.Source = cmp.Or(t.foreign(cmp.Or(unit.ID, o.id)), o.status.Source)
	}
	name := parseName(o.id)
	switch {
	case o.masked():
		o.status.Detail = "masked"
	case o.exists():
		if conditions := o.conditions(); len(conditions) > 0 {
			o.status.Detail += "; starts only if " + strings.Join(conditions, ", ")
		}
	case name.templated:
		o.status.Detail = "no template " + name.template()
	case t.find(name.template()).exists():
		o.status.Detail = name.template() + " is a template; name an instance"
	default:
		o.status.Detail = "no unit " + o.id
	}
	if !o.exists() {
		o.status.State = driver.NotInstalled
	}
	// What svckit is about to write, it writes where it has looked.
	missing := !o.exists() && !unit.Owned() && (!name.templated || !t.find(name.template()).exists())
	return o.masked() || !e.unsure && !missing
}

func (o *observed) setEnablement(e enablement) {
	o.status.Enabled, o.status.PartlyEnabled, o.status.Static = e.enabled, e.partly, e.static
}

// observe adds what only the manager knows.
func (r *request) observe(ctx context.Context, all []observed, unsure []*observed, depth driver.Depth) error {
	rows, err := r.manager.loaded(ctx, r.ids())
	if err != nil {
		return err
	}
	var loaded []*observed
	for i := range all {
		if all[i].row = rows[all[i].id]; all[i].row != nil {
			loaded = append(loaded, &all[i])
		}
	}
	if err := r.askAboutFiles(ctx, unsure); err != nil {
		return err
	}
	for _, o := range loaded {
		o.setState()
	}
	if err := r.readProperties(ctx, loaded, depth); err != nil {
		return err
	}
	if err := r.findTriggers(ctx, loaded); err != nil {
		return err
	}
	for _, o := range loaded {
		o.complete()
	}
	if depth == driver.Brief {
		return nil
	}
	r.recallExits(ctx, loaded)
	return r.findSelf(ctx, loaded)
}

// askAboutFiles covers units whose files the caller cannot read or understand,
// and those that lie where only the manager looks.
func (r *request) askAboutFiles(ctx context.Context, unsure []*observed) error {
	absent := map[string]bool{} // templates that the manager lacks too
	for _, o := range unsure {
		name := parseName(o.id)
		if _, asked := absent[name.template()]; name.templated && !o.exists() && !asked {
			state, err := r.manager.fileState(ctx, name.template())
			if err != nil {
				return err
			}
			absent[name.template()] = state == ""
		}
	}
	return pipeline(ctx, len(unsure), func(ctx context.Context, i int) error {
		o := unsure[i]
		if name := parseName(o.id); name.templated && !o.exists() && absent[name.template()] {
			return nil
		}
		state, err := r.manager.fileState(ctx, o.id)
		if state == "" && o.row != nil && o.row.load == "loaded" && !isService(o.id) && !o.row.down() {
			state = "static" // slices, devices and the like need no file
		}
		if state == "" {
			return err
		}
		o.setEnablement(enablementFrom(state))
		o.status.Masked = strings.HasPrefix(state, "masked")
		if !o.exists() && !o.status.Masked {
			o.status.Installed, o.status.State, o.status.Detail = true, driver.Stopped, "inactive (dead)"
		}
		return err
	})
}

// setState reads the manager's row. An inactive unit may yet turn out to be idle.
func (o *observed) setState() {
	s, row := o.status, o.row
	if row.down() && row.job != "start" && row.job != "restart" {
		if row.active == "failed" && s.Installed {
			s.State, s.Detail, s.Oneshot = driver.Failed, "failed", false
		} else if s.Installed && (row.load == "bad-setting" || row.load == "error") {
			s.Detail = "inactive (" + row.load + ")"
		}
		return
	}
	s.Active, s.Oneshot, s.Detail = true, false, row.active+" ("+row.sub+")"
	switch {
	case row.job == "stop" || row.active == "deactivating" || row.active == "maintenance":
		s.State = driver.Stopping
	case row.pausing():
		s.State = driver.Failed
	case row.down() || row.active == "activating":
		s.State = driver.Starting
	case row.sub == "exited" || row.sub == "elapsed":
		s.State, s.Oneshot = driver.Idle, o.oneshot
	default:
		s.State = driver.Running
	}
}

// readProperties asks for what each unit's state leaves open.
func (r *request) readProperties(ctx context.Context, loaded []*observed, depth driver.Depth) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.readMainPIDs(ctx, loaded) })
	group.Go(func() error { return r.manager.get(ctx, r.openQuestions(loaded, depth)) })
	return group.Wait()
}

func (r *request) openQuestions(loaded []*observed, depth driver.Depth) []query {
	var queries []query
	for _, o := range loaded {
		ask := func(property string, into any) { queries = append(queries, query{o.row.path, property, into}) }
		s := o.status
		if depth == driver.Full && s.Active && !o.row.pausing() && !o.row.down() && !r.readInvocation(o) {
			ask("Unit.InvocationID", &o.invocation)
			ask("Unit.InactiveExitTimestamp", &o.startedAt)
		}
		if s.State != driver.Running {
			ask("Unit.TriggeredBy", &o.triggeredBy)
		} else if o.reloads {
			ask("Unit.CanReload", &o.canReload)
		}
		if !isService(o.id) {
			continue
		}
		// The manager may go by older files, so these only spare a large batch its calls.
		if o.respawns || !o.known() || len(loaded) < minShortcut {
			ask("Service.NRestarts", &o.restarts)
		}
		if s.State != driver.Running {
			ask("Service.Result", &o.result)
			ask("Service.ExecMainCode", &o.exitCode)
			ask("Service.ExecMainStatus", &o.exitStatus)
		}
	}
	return queries
}

func (r *request) findTriggers(ctx context.Context, loaded []*observed) error {
	var ids []string
	for _, o := range loaded {
		ids = append(ids, o.triggeredBy...)
	}
	rows, err := r.manager.loaded(ctx, ids)
	for _, o := range loaded {
		for _, id := range o.triggeredBy {
			if row := rows[id]; row != nil && !row.down() {
				o.status.Triggers = append(o.status.Triggers, id)
			}
		}
		slices.Sort(o.status.Triggers)
	}
	return err
}

// The values of ExecMainCode, from waitid(2).
const (
	neverRan = 0
	exited   = 1
)

// complete moves the properties into the status.
func (o *observed) complete() {
	s := o.status
	s.PID, s.Restarts = int(o.pid), int(o.restarts)
	s.NoReload = o.reloads && s.State == driver.Running && !o.canReload
	if len(o.invocation) > 0 {
		s.RunID, s.Since = hex.EncodeToString(o.invocation), time.UnixMicro(int64(o.startedAt))
	}
	if o.exitCode == exited {
		s.Exit = &driver.Exit{Code: int(o.exitStatus)}
	} else if o.exitCode != neverRan {
		s.Exit = &driver.Exit{Signal: int(o.exitStatus)}
	}
	if o.row.active == "failed" && s.State == driver.Failed && o.result != "" {
		s.Detail = "failed (" + o.result + ")"
	}
	if s.State != driver.Stopped || s.Masked {
		return
	}
	endedWell := o.exitCode == exited && o.result == "success"
	scheduled := slices.ContainsFunc(s.Triggers, func(id string) bool { return parseName(id).suffix != ".socket" })
	if s.Oneshot && (endedWell || scheduled) || endedWell && o.exitStatus == 0 && len(s.Triggers) > 0 {
		s.State = driver.Idle
	}
}

func (r *request) findSelf(ctx context.Context, loaded []*observed) error {
	if !slices.ContainsFunc(loaded, func(o *observed) bool { return o.status.Active }) {
		return nil
	}
	const caller = uint32(0)
	body, err := r.manager.call(ctx, "GetUnitByPID", caller)
	if isRefusal(err) {
		return nil // the caller is in none of this manager's units
	}
	var object dbus.ObjectPath
	if err = cmp.Or(err, dbus.Store(body, &object)); err != nil {
		return err
	}
	for _, o := range loaded {
		o.status.Self = o.row.path == object
	}
	return nil
}
