package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// rollBack takes back the change of each set that failed.
func (w *wave) rollBack(ctx context.Context) {
	for _, ro := range w.rollouts {
		if ro.cause == nil {
			continue
		}
		if ro.Journal != nil && len(ro.Journal.Earlier) > 0 {
			if err := w.takeBack(ctx, ro); err != nil {
				ro.cause.Err = fmt.Errorf("%w; the rollback is not finished, and the next run resumes it: %s", ro.cause.Err, err.Error())
			}
		}
		ro.excuseTheRest()
	}
}

func (w *wave) takeBack(ctx context.Context, ro *rollout) error {
	affected := where(ro.jobs, func(job *Job) bool {
		return job.began && !job.Leaving &&
			slices.ContainsFunc(ro.Journal.Earlier, func(file driver.File) bool { return job.Reads(file.Path) })
	})
	w.announce(string(plan.Rollback), affected)
	// Stopping here would leave instances down, so only the watching can be cut short.
	steady := context.WithoutCancel(ctx)
	if err := w.restoreFiles(steady, ro, affected); err != nil {
		return err
	}
	if err := w.refresh(steady, affected); err != nil {
		return err
	}

	var again []*Job
	for _, job := range affected {
		if run := ro.Journal.Runs[job.ID]; slices.Contains(job.Void, job.Run) && run.ID != "" {
			ro.Journal.Runs[job.ID] = state.Run{ID: run.ID, Inputs: run.Inputs} // the manager refused
		}
		run, kept := ro.Journal.Kept(job.ID, job.Latest)
		_, known := ro.Journal.Runs[job.ID]
		switch {
		case kept:
			job.record, job.Stale = plan.Restored(job.record, run), false
		case job.Latest.Self:
			// It keeps the restart that it is owed.
		case job.Latest.Active || known && job.Set.Goal != plan.Stopped && job.Set.Goal != plan.Masked:
			again = append(again, job)
		default:
			job.record = w.facts.Fresh(job.record)
		}
	}
	// Those that are down come first, and need not wait for each other.
	up := where(again, func(job *Job) bool { return job.Latest.State == driver.Running })
	down := where(again, func(job *Job) bool { return job.Latest.State != driver.Running })
	for _, round := range slices.AppendSeq([][]*Job{down}, slices.Chunk(up, ro.Set.BatchSize())) {
		if err := w.runOnEarlier(ctx, round); err != nil && ctx.Err() == nil {
			return err
		}
	}
	ro.rolledBack = ctx.Err() == nil
	return interruption(ctx.Err())
}

func (w *wave) restoreFiles(ctx context.Context, ro *rollout, affected []*Job) error {
	var paths []string
	for _, file := range ro.Journal.Earlier {
		paths = append(paths, file.Path)
	}
	present, errs := w.FS.Read(paths)
	var files []driver.File
	for i, file := range ro.Journal.Earlier {
		if errs[i] != nil || !plan.Satisfies(present[i], file) {
			files = append(files, file)
		}
	}
	err := errors.Join(w.FS.Write(files)...)
	w.observeFiles(w.facts, w.sets)
	if err != nil || !ro.Journal.Refresh {
		return err
	}
	return errors.Join(w.Backend.Do(ctx, driver.Refresh, units(affected))...)
}

// runOnEarlier restarts jobs on the files that came back, and watches them. It
// works on copies, so that each job keeps the failure that it had first.
func (w *wave) runOnEarlier(ctx context.Context, jobs []*Job) error {
	copies := make([]*Job, len(jobs))
	for i, job := range jobs {
		work := *job.Work
		work.Err, work.InChange, work.Status, work.Window = nil, false, job.Latest, job.Set.Settle
		if work.Run != driver.Reload || job.Latest.State != driver.Running {
			work.Run = driver.Restart
		}
		if !job.wasReady {
			work.Ready = nil // the probe may be as new as the files
		}
		work.Unit = new(*job.Unit)
		work.LeaveDefinition()
		copies[i] = newJob(&work)
		copies[i].record, copies[i].rollout = job.record, job.rollout
		job.Done = append(job.Done, plan.Rollback)
	}
	for _, op := range []driver.Op{driver.Restart, driver.Reload} {
		round := where(copies, func(job *Job) bool { return job.Run == op })
		if err := w.do(context.WithoutCancel(ctx), op, round, failAlone); err != nil {
			return err
		}
	}
	if err := w.verify(ctx, copies, nil); err != nil {
		return err
	}
	for i, job := range jobs {
		again := copies[i]
		if again.verified {
			w.recordRun(again)
			if job == job.rollout.cause && job.Instance != "" {
				again.record.Trouble = state.Suspect
			}
		} else {
			again.blame(job.wasRunning())
			job.Err = errors.Join(job.Err, fmt.Errorf("on the earlier files: %w", again.Err))
			job.Log = again.Log
		}
		job.Latest, job.record, job.Stale = again.Latest, again.record, again.Stale
		w.store.Put(job.ID, job.record)
	}
	return w.store.SaveRecords()
}

// excuseTheRest says why the other jobs of a halted rollout are not as asked.
func (ro *rollout) excuseTheRest() {
	reason := fmt.Sprintf("the change stopped when %s failed", ro.cause)
	if ro.rolledBack {
		reason = fmt.Sprintf("the change was rolled back when %s failed", ro.cause)
		ro.cause.Notes = append(ro.cause.Notes, "the earlier files are back")
		if ro.cause.Undoing {
			ro.cause.Notes = []string{"it does not run on its original files, so svckit's are back; stop it, then remove again"}
		}
	}
	for _, job := range ro.jobs {
		undone := ro.rolledBack && !job.Leaving && slices.ContainsFunc(job.Writes, func(write *plan.FileWrite) bool { return write.Undo })
		job.Written = slices.DeleteFunc(job.Written, func(write *plan.FileWrite) bool { return ro.rolledBack && write.Undo })
		unfinished := slices.ContainsFunc(job.Steps, func(step plan.Step) bool { return !job.did(step) })
		if job.Admitted() && (undone || unfinished || job.did(plan.Rollback)) {
			job.Skipped = reason
		}
		if undone && !job.did(plan.Rollback) && (!job.did(job.Run) || slices.Contains(job.Void, job.Run)) {
			// A write that was taken back before it was used changed nothing.
			job.Done = slices.DeleteFunc(job.Done, func(step plan.Step) bool { return step == plan.Write || step == driver.Refresh })
		}
	}
}
