package rcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// Do implements [driver.Backend].
func (b *Backend) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	if op == driver.Refresh || len(units) == 0 {
		return batch.All(units, ctx.Err()) // scripts are read afresh at every call
	}
	t, err := b.openTree()
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return batch.All(units, err)
	}
	names := t.names(units)
	switch op {
	case driver.Disable:
		// These lose their flags, and with them their pattern.
		if err := b.pin(ctx, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !t.base(name) })); err != nil {
			return batch.All(units, err)
		}
		return b.switchBoot(ctx, op, units, names)
	case driver.Enable, driver.Forget:
		return b.switchBoot(ctx, op, units, names)
	case driver.Start, driver.Stop, driver.Restart, driver.QueueRestart, driver.Reload:
		return b.control(ctx, op, units, names)
	}
	return batch.All(units, unsupported("rc.d cannot %s a service; stop and disable it instead", op))
}

func (b *Backend) control(ctx context.Context, op driver.Op, units []driver.Unit, names []string) []error {
	// Two starts of one name at once can both find it stopped.
	unlock, err := b.lock(ctx, "rcctl")
	if err != nil {
		return batch.All(units, err)
	}
	defer unlock()
	c, err := b.takeCensus(ctx, b.readTree(), names)
	if err != nil {
		return batch.All(units, err)
	}
	jobs, first := make([]job, len(units)), map[string]int{}
	for i, name := range slices.Backward(names) {
		jobs[i], first[name] = c.plan(op, units[i], name), i
	}
	errs := batch.Each(ctx, units, c.pool(op), func(ctx context.Context, i int) error {
		if jobs[i].err != nil || first[names[i]] != i {
			return jobs[i].err
		}
		return b.perform(ctx, op, jobs[i])
	})
	for i, name := range names {
		errs[i] = cmp.Or(errs[i], errs[first[name]])
	}
	return errs
}

func (b *Backend) perform(ctx context.Context, op driver.Op, j job) error {
	running := len(j.own) > 0
	switch {
	case op == driver.Stop:
		return b.stop(ctx, j)
	case op == driver.Reload && j.byPID:
		return b.signal(ctx, j.recorded("rc_reload_signal", "HUP"), j.own)
	case op == driver.Reload:
		return b.rcctl(ctx, "reload", j)
	case op == driver.QueueRestart:
		return b.succeed(ctx, shell.Later(rcctl, "-f", "restart", j.name)...)
	case op == driver.Start && running:
		// If its own check fails, rcctl would start another beside it.
		if !j.ask || b.rcctl(ctx, "check", j) == nil {
			return nil
		}
		return driver.Errorf(driver.ErrNotRunning, "process %d runs but fails the check in %s; end it first", j.own[0].pid, scriptPath(j.name))
	case op == driver.Start && j.ask && j.run != nil && b.rcctl(ctx, "check", j) == nil:
		return nil // start ignores the run file, and might not know it with new flags
	case op == driver.Start, !running && !j.ask:
		return b.launch(ctx, "start", j)
	case j.byPID || j.crowded:
		if err := b.stop(ctx, j); err != nil {
			return err
		}
		return b.launch(ctx, "start", j)
	}
	return b.launch(ctx, "restart", j) // which tests the configuration before it stops anything
}

// recorded gives a value from the run file.
func (s sighting) recorded(key, fallback string) string {
	if s.run == nil {
		return fallback
	}
	return cmp.Or(s.run.values[key], fallback)
}

// launch starts or restarts a daemon. rcctl can force a disabled base daemon to
// start, but not with flags, so those are put in force for the moment.
func (b *Backend) launch(ctx context.Context, verb string, j job) error {
	if !j.borrow {
		return b.rcctl(ctx, verb, j)
	}
	err := b.edit(ctx, func(t *tree) {
		line, _ := t.local.get(parkedKey(j.name))
		line.Key, line.Comment = j.name+"_flags", borrowedNote
		t.local.put(line)
	})
	if err != nil {
		return err
	}
	err = b.rcctl(ctx, verb, j)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return errors.Join(err, b.edit(ctx, func(t *tree) { t.err = cmp.Or(t.err, t.bar(j.name)) }))
}

// rcctl goes by the exit status: standard error has noise even after a success.
func (b *Backend) rcctl(ctx context.Context, verb string, j job) error {
	argv := []string{rcctl, verb, j.name}
	if j.force {
		argv = slices.Insert(argv, 1, "-f")
	}
	hint := "`rcctl -d " + strings.Join(argv[1:], " ") + "` shows why"
	if j.crowded && verb == "start" {
		argv = slices.Insert(argv, 0, "/usr/bin/env", "INRC=1") // as at boot, without looking first
	}
	out, err := b.runner.Run(ctx, argv...)
	starts, complaint := verb == "start" || verb == "restart", strings.TrimSpace(out.Stderr)
	switch {
	case err != nil:
		return fmt.Errorf("rcctl %s: %w", verb, err)
	case out.Code == 0, starts && strings.Contains(out.Stdout, "(timeout)"):
		return nil // after a timeout the daemon runs on, in the foreground
	case out.Code == 2 && strings.Contains(complaint, "does not exist"):
		return driver.Errorf(driver.ErrNotInstalled, "%s", complaint)
	case strings.Contains(complaint, "root privileges"):
		return driver.Errorf(driver.ErrPermission, "%s", complaint)
	case strings.Contains(complaint, "is not supported"):
		return unsupported("%s", complaint)
	case verb == "restart" && out.Stdout == "(failed)\n":
		return fmt.Errorf("its configuration fails the script's test, so it was left running; `rcctl -d configtest %s` shows why", j.name)
	}
	if strings.Contains(out.Stdout, "(failed)") || complaint == "" {
		complaint = hint
	}
	if starts {
		return driver.Errorf(driver.ErrNotRunning, "rcctl %s failed: %s", verb, complaint)
	}
	return fmt.Errorf("rcctl %s failed: %s", verb, complaint)
}

func (b *Backend) succeed(ctx context.Context, argv ...string) error {
	out, err := b.runner.Run(ctx, argv...)
	if err == nil && out.Code != 0 && !strings.Contains(out.Stderr, "No such process") {
		return fmt.Errorf("%s: exit status %d: %s", argv[0], out.Code, strings.TrimSpace(out.Stderr))
	}
	return err
}

func (b *Backend) stop(ctx context.Context, j job) error {
	var err error
	switch {
	case j.ask, len(j.own) > 0 && !j.byPID:
		err = b.rcctl(ctx, "stop", j)
	case len(j.own) > 0:
		err = b.terminate(ctx, j)
	}
	if err != nil || j.run == nil {
		return err
	}
	// rcctl leaves the run file of a daemon that had crashed.
	return b.files.Write([]driver.File{{Path: runPath(j.name), Type: driver.Absent}})[0]
}

// terminate does what `rcctl stop` does, but by pid.
func (b *Backend) terminate(ctx context.Context, j job) error {
	seconds, _ := strconv.Atoi(j.recorded("daemon_timeout", "30"))
	deadline := b.host.Clock.Now().Add(time.Duration(seconds) * time.Second)
	left, signal := j.own, j.recorded("rc_stop_signal", "TERM")
	for pause := 50 * time.Millisecond; len(left) > 0; pause = min(2*pause, time.Second) {
		if signal != "" {
			if err := b.signal(ctx, signal, left); err != nil {
				return err
			}
		}
		if err := b.host.Clock.Sleep(ctx, pause); err != nil {
			return err
		}
		now, err := b.listProcesses(ctx)
		if err != nil {
			return err
		}
		left = slices.DeleteFunc(now, func(p process) bool {
			return !slices.ContainsFunc(left, func(old process) bool { return old.pid == p.pid && old.started.Equal(p.started) })
		})
		if signal = ""; !b.host.Clock.Now().Before(deadline) {
			signal = "KILL"
		}
	}
	return nil
}

func (b *Backend) signal(ctx context.Context, signal string, processes []process) error {
	argv := []string{"/bin/kill", "-s", signal}
	for _, p := range processes {
		argv = append(argv, strconv.Itoa(p.pid))
	}
	return b.succeed(ctx, argv...)
}
