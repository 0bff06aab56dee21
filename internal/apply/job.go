package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// Job is a unit's plan, and what came of it. The Work's Err, Skipped, Notes and
// Stale are kept up to date.
type Job struct {
	*plan.Work

	Latest  driver.Status
	Done    []plan.Step // tried
	Void    []plan.Step // among Done, those that failed and changed nothing
	Written []*plan.FileWrite
	Log     []string

	record   state.Service
	rollout  *rollout
	ranAt    time.Time // when its Run was sent
	began    bool      // its record was stored ahead of its steps
	recorded bool      // the record has the inputs of the process that this run started
	verified bool
	wasReady bool // it passed its probe before the change
	unseen   bool // Latest is older than its last step
}

func newJob(work *plan.Work) *Job {
	return &Job{Work: work, Latest: work.Status, record: work.Record}
}

// live reports whether the job's remaining steps may still be taken.
func (j *Job) live() bool { return j.Admitted() && (j.rollout == nil || j.rollout.cause == nil) }

// Halted reports whether the job's failure stopped a change to its set, and
// whether the change was then taken back.
func (j *Job) Halted() (halted, rolledBack bool) {
	halted = j.rollout != nil && j.rollout.cause == j
	return halted, halted && j.rollout.rolledBack
}

func (j *Job) did(step plan.Step) bool { return slices.Contains(j.Done, step) }

// fail ends the job, and the rollout too if the change may be to blame.
func (j *Job) fail(err error) {
	if j.Err == nil {
		j.Err = err
	}
	if j.InChange && !j.rollout.Excused(j.Work) {
		j.rollout.halt(j)
	}
}

// ActionName is what a report calls a step.
func ActionName(step plan.Step) string {
	if step == driver.Forget {
		return "remove"
	}
	return string(step)
}

func where(jobs []*Job, keep func(*Job) bool) []*Job {
	var kept []*Job
	for _, job := range jobs {
		if keep(job) {
			kept = append(kept, job)
		}
	}
	return kept
}

// due selects the live jobs that have step planned.
func due(jobs []*Job, step plan.Step) []*Job {
	return where(jobs, func(j *Job) bool { return j.live() && j.Has(step) })
}

func units(jobs []*Job) []driver.Unit {
	units := make([]driver.Unit, len(jobs))
	for i, job := range jobs {
		units[i] = job.Unit.Unit
	}
	return units
}

// do sends one op for jobs, and passes each failure to fail. It gives an error
// only when the run cannot go on.
func (r *run) do(ctx context.Context, op driver.Op, jobs []*Job, fail func(*Job, error)) error {
	if len(jobs) == 0 {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.announce(ActionName(op), jobs)
	r.acted = true
	began := r.Clock.Now()
	errs := r.Backend.Do(ctx, op, units(jobs))
	for i, job := range jobs {
		// A start may only have joined one that was under way.
		if op == job.Run && job.Status.State != driver.Starting {
			job.ranAt = began
		}
		job.Done, job.unseen = append(job.Done, op), true
		switch {
		case errs[i] == nil:
		case ctx.Err() != nil:
			// Being interrupted says nothing against the change.
			job.Err = fmt.Errorf("%s not finished: %w", ActionName(op), interruption(ctx.Err()))
		case refused(errs[i]):
			job.Void = append(job.Void, op)
			fail(job, fmt.Errorf("cannot %s: %w", ActionName(op), errs[i]))
		case op == driver.Start || op == driver.Restart:
			fail(job, driver.Errorf(driver.ErrNotRunning, "cannot %s: %w", op, errs[i]))
		default:
			if op != driver.Stop && op != driver.Reload {
				job.Void = append(job.Void, op)
			}
			fail(job, fmt.Errorf("cannot %s: %w", ActionName(op), errs[i]))
		}
	}
	return ctx.Err()
}

// failAlone is for steps whose failure says nothing about a change.
func failAlone(job *Job, err error) { job.Err = err }

// refused reports whether the manager did not even try.
func refused(err error) bool {
	return slices.ContainsFunc([]error{
		driver.ErrPermission, driver.ErrMasked, driver.ErrNotInstalled, driver.ErrUnsupported, driver.ErrNoManager,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// interruption words the end of a context for people.
func interruption(err error) error {
	if errors.Is(err, context.Canceled) {
		return driver.Errorf(err, "interrupted")
	}
	return err
}

// Inspect asks the manager, under a deadline that grows with the batch.
func (e *Engine) Inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	if len(units) == 0 {
		return nil, ctx.Err()
	}
	limit := e.Timeout + time.Duration(len(units))*5*time.Millisecond
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	statuses, err := e.Backend.Inspect(bounded, units, depth)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && bounded.Err() != nil:
		return nil, driver.Errorf(driver.ErrNoManager, "%s did not answer within %v: %w", e.Backend.Name(), limit, err)
	}
	return statuses, err
}

// refresh updates the jobs' Latest.
func (r *run) refresh(ctx context.Context, jobs []*Job) error {
	statuses, err := r.Inspect(ctx, units(jobs), driver.Full)
	if err != nil {
		return err
	}
	for i, job := range jobs {
		job.Latest, job.unseen = statuses[i], false
		// The manager forgets a oneshot as soon as it has ended well.
		finished := job.Run != "" && job.did(job.Run) && job.Err == nil || job.Status.State == driver.Idle && job.Run == ""
		if job.Latest.State == driver.Stopped && job.Latest.Oneshot && finished && !job.did(driver.Stop) {
			job.Latest.State = driver.Idle
		}
	}
	return nil
}
