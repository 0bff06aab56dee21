package launchd

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/svc/driver"
)

const (
	workers        = 16              // how many launchctl commands run at once
	defaultTimeout = 2 * time.Minute // for a unit that has none
)

// task is one unit on its way through Inspect or Do.
type task struct {
	unit driver.Unit
	job  job

	target   target
	loaded   bool
	row      row
	disabled bool

	err error
}

// survey finds each unit's plist and its place in launchd.
func (b *Backend) survey(ctx context.Context, units []driver.Unit) []*task {
	tasks := make([]*task, len(units))
	plists, now := catalog{Backend: b}, b.look()
	for i, unit := range units {
		t := &task{unit: unit}
		if t.job, t.err = plists.find(unit); t.err == nil {
			t.err = t.observe(ctx, now)
		}
		if t.err == nil {
			t.disabled, t.err = now.disabled(ctx, t.target.domain, t.job)
		}
		tasks[i] = t
	}
	strays := where(tasks, func(t *task) bool { return t.loaded && !t.job.installed() })
	each(ctx, strays, b.trace)
	return tasks
}

func (t *task) timeout() time.Duration { return cmp.Or(max(t.unit.Timeout, 0), defaultTimeout) }

// inPlace reports whether the job must stay loaded, since it could not be loaded
// again: it is one of Apple's, or has no plist.
func (t *task) inPlace() bool {
	return t.loaded && (!t.job.installed() || strings.HasPrefix(t.job.path, appleDir))
}

func (t *task) observe(ctx context.Context, now *view) (err error) {
	t.target, t.row, t.loaded, err = now.locate(ctx, t.job)
	return err
}

// examine adds what only a query for the one job gives.
func (b *Backend) examine(ctx context.Context, t *task) error {
	r, loaded, err := b.describe(ctx, t.target)
	// In a format that is not known, it would hide what the domain's row said.
	if err == nil && (!loaded || r.state != "") {
		t.row, t.loaded = r, loaded
	}
	return err
}

// trace finds the plist of a job that was loaded from outside the usual
// directories.
func (b *Backend) trace(ctx context.Context, t *task) error {
	if err := b.examine(ctx, t); err != nil || !plistName(t.row.path) {
		return err
	}
	if j := b.read(t.row.path)[0].parse(); j.label == t.job.label {
		t.job = j
	}
	return nil
}

// where selects among the tasks that have not failed.
func where(tasks []*task, keep func(*task) bool) []*task {
	return slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.err != nil || !keep(t) })
}

func unfailed(tasks []*task) []*task { return where(tasks, func(*task) bool { return true }) }

// each runs do for the tasks in parallel, and keeps each one's first error.
func each(ctx context.Context, tasks []*task, do func(context.Context, *task) error) {
	units := make([]driver.Unit, len(tasks))
	for i, t := range tasks {
		units[i] = t.unit
	}
	errs := batch.Each(ctx, units, workers, func(ctx context.Context, i int) error { return do(ctx, tasks[i]) })
	for i, t := range tasks {
		t.fail(errs[i])
	}
}

func (t *task) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}
