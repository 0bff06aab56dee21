package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// wave is sets that do not depend on each other. They go through each phase
// together, so that the manager gets batches and they share a settle window.
type wave struct {
	*run
	facts    *plan.Facts
	sets     []*plan.Set
	rollouts []*rollout
	jobs     []*Job
	jobOf    map[*plan.Work]*Job
}

// rollout is one set's change as it goes.
type rollout struct {
	*plan.Change
	facts      *plan.Facts
	jobs       []*Job
	cause      *Job // whose failure halted it
	rolledBack bool
}

func (ro *rollout) halt(cause *Job) {
	if ro.cause == nil {
		ro.cause = cause
	}
}

func (r *run) applyWave(ctx context.Context, facts *plan.Facts, planned []*plan.Change) error {
	planned = slices.DeleteFunc(planned, func(change *plan.Change) bool { return r.skipAfterFailure(change.Set) })
	w := &wave{run: r, facts: facts}
	for _, change := range planned {
		w.sets = append(w.sets, change.Set)
	}
	w.adopt(planned)
	// The first plan may have counted on a package that only another wave installs.
	if len(planned) > 0 && (r.acted || facts.Installing && len(due(w.jobs, plan.Install)) == 0) {
		if err := w.replan(ctx, true); err != nil {
			return err
		}
	}
	var err error
	for _, phase := range []func(context.Context) error{
		w.install, w.sound, w.begin, w.takeDown, w.writeFiles, w.check, w.roll, w.layToRest, w.confirm,
	} {
		if err == nil {
			err = phase(ctx)
		}
	}
	// A change that is known to be bad is taken back even when the run must end.
	w.rollBack(ctx)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := w.finish(); err != nil {
		return err
	}
	for _, ro := range w.rollouts {
		r.failed[ro.Set] = slices.ContainsFunc(ro.jobs, func(job *Job) bool { return job.Err != nil })
	}
	return nil
}

func (w *wave) adopt(changes []*plan.Change) {
	w.rollouts, w.jobs, w.jobOf = nil, nil, map[*plan.Work]*Job{}
	for _, change := range changes {
		ro := &rollout{Change: change, facts: w.facts, jobs: w.Jobs[change.Set]}
		for _, job := range ro.jobs {
			job.rollout, w.jobOf[job.Work] = ro, job
		}
		w.rollouts, w.jobs = append(w.rollouts, ro), append(w.jobs, ro.jobs...)
	}
}

// replan observes again, after steps that may have had effects on these sets.
// Unless more is to be installed, what is missing now stays so.
func (w *wave) replan(ctx context.Context, installing bool) (err error) {
	if err := w.renderAgain(); err != nil {
		return err
	}
	if w.facts, err = w.observe(ctx, w.sets, driver.Full); err != nil {
		return err
	}
	w.facts.Installing = w.facts.Installing && installing
	changes := plan.Make(w.facts, w.sets)
	w.assign(changes)
	w.adopt(changes)
	return nil
}

// takeDown stops and unmasks, before any file changes.
func (w *wave) takeDown(ctx context.Context) error {
	for _, op := range []driver.Op{driver.Stop, driver.Unmask, driver.Forget} {
		if err := w.do(ctx, op, due(w.jobs, op), failAlone); err != nil {
			return err
		}
	}
	return nil
}

// layToRest stops a service that only ever ran because of svckit, and does not
// run on its original files.
func (w *wave) layToRest(ctx context.Context) error {
	jobs := where(w.jobs, func(job *Job) bool {
		return job.Undoing && !job.record.Adopted && errors.Is(job.Err, driver.ErrNotRunning)
	})
	for _, job := range jobs {
		job.Notes = []string{"stopped: it did not run before svckit came, and does not on its original files"}
		job.Err, job.Log, job.rollout.cause = nil, nil, nil
	}
	if err := w.do(ctx, driver.Stop, jobs, failAlone); err != nil {
		return err
	}
	return w.do(ctx, driver.Disable, where(jobs, func(job *Job) bool { return job.Latest.Enabled && !job.Latest.Static }), failAlone)
}

// confirm reads back every step whose result has not been seen.
func (w *wave) confirm(ctx context.Context) error {
	if err := w.refresh(ctx, where(w.jobs, func(job *Job) bool { return job.unseen })); err != nil {
		return err
	}
	for _, job := range where(w.jobs, (*Job).Admitted) {
		status := job.Latest
		switch {
		case job.did(driver.Stop) && status.Active:
			job.Err = fmt.Errorf("still active after it was stopped: %s", status.Detail)
		case job.did(driver.Mask) && !status.Masked:
			job.Err = errors.New("not masked after it was masked")
		case status.Static || status.Masked || !status.Installed || job.rollout.cause != nil:
		case job.did(driver.Enable) && !status.Enabled:
			job.Err = errors.New("not enabled after it was enabled")
		case job.did(driver.Disable) && status.Enabled:
			job.Err = errors.New("still enabled after it was disabled")
		}
	}
	return nil
}

// finish stores how things stand and closes the journals.
func (w *wave) finish() error {
	if !w.locked {
		return nil
	}
	if err := w.forgetOriginals(); err != nil {
		return err
	}
	for _, job := range where(w.jobs, func(job *Job) bool { return job.began }) {
		if job.Run == driver.QueueRestart && job.live() {
			w.queued = append(w.queued, job)
		}
		w.store.Put(job.ID, w.finalRecord(job))
	}
	if err := w.store.SaveRecords(); err != nil {
		return err
	}
	open := len(w.store.Journals)
	for _, ro := range w.rollouts {
		// A change that could be neither finished nor taken back stays open.
		if ro.Journal != nil && (ro.cause == nil || ro.rolledBack || len(ro.Journal.Earlier) == 0) {
			delete(w.store.Journals, ro.Set.Name)
		}
	}
	if len(w.store.Journals) == open {
		return nil
	}
	return w.store.SaveJournals()
}

func (w *wave) finalRecord(job *Job) state.Service {
	if job.did(driver.Unmask) && !job.Latest.Masked {
		job.record.Masked = false
	}
	if job.rollout.rolledBack && !job.Leaving {
		return job.record
	}
	switch down := !job.Latest.Active; {
	case job.Passive, job.recorded:
	case job.Run != "" && job.Status.Oneshot:
		// It is still due to run on the new inputs.
	case down && job.did(plan.Write):
		job.record = w.facts.Fresh(job.record)
	case down || !job.Changing():
		job.record = job.Planned(job.record)
	}
	if job.Err != nil && job.Leaving || job.Has(plan.Write) && !job.did(plan.Write) || job.Undoing && !job.live() {
		return job.record // the next run must still find its files
	}
	job.record = job.Final(job.record)
	return job.record
}

// queueRestarts comes last, since the caller may not outlive it by long. The
// record follows the request: a kill in between costs one restart too many.
func (r *run) queueRestarts(ctx context.Context) error {
	if err := r.do(ctx, driver.QueueRestart, r.queued, failAlone); err != nil {
		return err
	}
	for _, job := range where(r.queued, (*Job).Admitted) {
		record := job.Final(job.rollout.facts.Fresh(job.record))
		record.Queued = state.Queued{RunID: job.Latest.RunID, At: r.Clock.Now()}
		r.store.Put(job.ID, record)
	}
	return r.store.SaveRecords()
}
