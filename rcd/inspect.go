package rcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

const (
	rcctl = "rcctl"

	// workers is how many rcctl run at once. More only compete for the processor.
	workers = 8
)

// names gives the rc.d name of each unit.
func (t *tree) names(units []driver.Unit) []string {
	names := make([]string, len(units))
	for i, unit := range units {
		if names[i] = unit.ID; !rcconf.Legal(unit.ID) {
			names[i] = t.name(unit)
		}
	}
	return names
}

// installed says why a unit has no script, if it has none.
func (t *tree) installed(unit driver.Unit, name string) error {
	entry := t.entry(name)
	var why string
	switch {
	case entry.err != nil:
		return entry.err
	case t.taken(unit, name):
		why = "belongs to another service"
	case entry.script != nil:
		return nil
	case entry.Type == driver.Absent:
		why = "does not exist"
	case entry.Type == driver.Link:
		why = "leads to no executable"
	default:
		why = "is not executable"
	}
	return driver.Errorf(driver.ErrNotInstalled, "not installed: %s %s", entry.Path, why)
}

// Inspect implements [driver.Backend]. It runs ps once, and `rcctl check` only
// for a script whose processes cannot be told from its text or its run file.
// Both depths cost the same.
func (b *Backend) Inspect(ctx context.Context, units []driver.Unit, _ driver.Depth) ([]driver.Status, error) {
	t, err := b.openTree()
	if err != nil {
		return nil, err
	}
	names := t.names(units)
	c, err := b.takeCensus(ctx, t, names)
	if err != nil {
		return nil, err
	}
	callers := c.lineage(os.Getpid())
	statuses, unsure := make([]driver.Status, len(units)), make([]bool, len(units))
	for i, name := range names {
		if err := t.entry(name).err; err != nil {
			return nil, err
		}
		statuses[i], unsure[i] = c.status(units[i], name, callers)
	}
	if slices.Contains(unsure, true) {
		err = firstError(batch.Each(ctx, units, workers, func(ctx context.Context, i int) error {
			if !unsure[i] {
				return nil
			}
			return b.check(ctx, c, &statuses[i])
		}))
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	return statuses, nil
}

func (c *census) status(unit driver.Unit, name string, callers map[int]bool) (status driver.Status, unsure bool) {
	status = driver.Status{ID: name, State: driver.Stopped, Enabled: c.enabled(name), Detail: "not running"}
	if rcconf.Special(name) {
		status.State, status.Installed = driver.Idle, true
		status.Detail = fmt.Sprintf("%s=%s, which rc reads at boot", name, c.values[name])
		return status, false
	}
	if c.local.borrowed(name) {
		status.Enabled, status.PartlyEnabled = false, true
	}
	if err := c.installed(unit, name); err != nil {
		status.State, status.Detail = driver.NotInstalled, strings.TrimPrefix(err.Error(), "not installed: ")
	} else {
		status.Installed, status.Source = true, scriptPath(name)
	}
	if c.taken(unit, name) {
		status.Enabled = false
		return status, false
	}
	s := c.sight(name)
	if len(s.own) == 0 {
		if status.Installed && s.run != nil {
			status.State, status.Detail = driver.Failed, crashed
		}
		return status, s.ask
	}
	main := s.own[0]
	status.State, status.Active, status.Detail = driver.Running, true, "running"
	status.PID, status.Since = main.pid, main.started
	status.RunID = fmt.Sprintf("%d@%d", main.pid, main.started.Unix())
	status.Self = slices.ContainsFunc(s.own, func(p process) bool { return callers[p.pid] })
	if s.direct && !s.ask {
		status.Detail = "running, but rcctl cannot single out its process"
	}
	return status, s.ask
}

const crashed = "started, but no process matches its pattern"

var checkedOK = lazy.Regexp(`(?m)^(\w+)\(ok\)$`)

// check corrects a status by the script's own verdict.
func (b *Backend) check(ctx context.Context, c *census, status *driver.Status) error {
	out, err := b.runner.Run(ctx, rcctl, "check", status.ID)
	if err != nil {
		return fmt.Errorf("rcctl check %s: %w", status.ID, err)
	}
	started := c.runs[status.ID] != nil
	running, detail := out.Code == 0, "running"
	if !running && strings.Contains(out.Stderr, "need root") {
		running, detail = started || status.Active, "started; only root can check that it still runs"
	}
	if !running {
		status.State, status.Detail = driver.Stopped, "not running"
		if started {
			status.State, status.Detail = driver.Failed, "started, but its check fails"
		}
		status.Active, status.PID, status.RunID, status.Self = false, 0, "", false
		return nil
	}
	status.State, status.Active, status.Detail = driver.Running, true, detail
	if status.RunID == "" {
		// Each start writes a run file. A meta script names those of its members.
		status.RunID = "run"
		for _, match := range checkedOK().FindAllStringSubmatch(out.Stdout, -1) {
			if info, err := os.Stat(c.real(runPath(match[1]))); err == nil {
				status.RunID += fmt.Sprintf("@%d", info.ModTime().UnixNano())
			}
		}
	}
	return nil
}
