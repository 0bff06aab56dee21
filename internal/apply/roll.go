package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// testers is how many checks, probes or log reads run at once.
const testers = 16

// soundTimeout keeps a service that hangs from delaying its own cure for long.
const soundTimeout = 10 * time.Second

// sound probes the units that are about to be restarted. One that fails while
// others pass was broken before the change, and says nothing about it.
func (w *wave) sound(ctx context.Context) error {
	for _, ro := range w.rollouts {
		open := w.facts.Journals[ro.Set.Name]
		jobs := where(ro.jobs, func(job *Job) bool {
			_, kept := open.Kept(job.ID, job.Status)
			return job.live() && job.Ready != nil && job.Run != "" && job.Status.State == driver.Running &&
				job.record.Trouble != state.Suspect && (open == nil || kept)
		})
		if len(jobs) < 2 && ro.Journal == nil {
			continue
		}
		if errs := w.tryProbes(ctx, jobs, min(soundTimeout, w.Timeout)); slices.Contains(errs, nil) {
			for i, job := range jobs {
				job.wasReady, job.Broken = errs[i] == nil, errs[i] != nil || job.Broken && job.Ailing
			}
		}
	}
	return ctx.Err()
}

// check runs the sets' own checks, once for each distinct command.
func (w *wave) check(ctx context.Context) error {
	checked := where(w.jobs, func(job *Job) bool { return job.live() && job.Run != "" && len(job.Check) > 0 })
	if len(checked) == 0 {
		return nil
	}
	w.announce("check", checked)
	index, answer := map[string]int{}, map[*Job]int{}
	var distinct []*Job
	for _, job := range checked {
		def := job.Expanded()
		key := fmt.Sprintf("%q %q %q %q %q %q", job.Check, def.User, def.Group, def.Dir, def.Env, def.EnvFile)
		if _, ok := index[key]; !ok {
			index[key], distinct = len(distinct), append(distinct, job)
		}
		answer[job] = index[key]
	}
	errs := batch.Each(ctx, units(distinct), testers, func(ctx context.Context, i int) error {
		return w.Prober.Check(ctx, distinct[i].Unit.Unit, distinct[i].Check)
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, job := range checked {
		if err := errs[answer[job]]; err != nil {
			job.fail(fmt.Errorf("check failed: %w", w.censor(job, err)))
		}
	}
	return nil
}

// roll starts and restarts in rounds. A set that fails takes no further part.
func (w *wave) roll(ctx context.Context) error {
	var rounds [][]*Job
	for _, ro := range w.rollouts {
		for i, round := range ro.Rounds() {
			if i == len(rounds) {
				rounds = append(rounds, nil)
			}
			for _, work := range round {
				rounds[i] = append(rounds[i], w.jobOf[work])
			}
		}
	}
	var earlier []*Job
	for i, round := range rounds {
		round = where(round, (*Job).live)
		if err := w.markTouched(round); err != nil {
			return err
		}
		for _, op := range plan.Order(w.Traits) {
			var err error
			switch op {
			case driver.Enable:
				if i == 0 {
					err = w.do(ctx, op, due(w.jobs, op), failAlone)
				}
			case driver.Start, driver.Restart, driver.Reload:
				err = w.do(ctx, op, due(round, op), (*Job).fail)
			}
			if err != nil {
				return err
			}
		}
		// Earlier rounds stay under watch: a slow failure must stop the later ones.
		watched := where(round, func(job *Job) bool { return job.Run == "" || job.did(job.Run) })
		if err := w.verify(ctx, watched, where(earlier, (*Job).live)); err != nil {
			return err
		}
		if err := w.recordRound(watched, earlier); err != nil {
			return err
		}
		earlier = append(earlier, where(watched, func(job *Job) bool { return job.Run != "" && job.InChange })...)
	}
	return nil
}

// markTouched journals the units that are about to see the new files. Run ids
// alone would not show a reload, or a start that failed.
func (w *wave) markTouched(round []*Job) error {
	touched := false
	for _, job := range round {
		journal := job.rollout.Journal
		if job.Run == "" || journal == nil || len(journal.Earlier) == 0 {
			continue
		}
		run := journal.Runs[job.ID]
		run.Touched, touched = true, true
		journal.Runs[job.ID] = run
	}
	if !touched {
		return nil
	}
	return w.store.SaveJournals()
}

// recordRound stores which units are now fresh, so that no later run restarts
// them again, and which have failed.
func (w *wave) recordRound(round, earlier []*Job) error {
	if !w.locked {
		return nil
	}
	for _, job := range round {
		// One that only fails its probe runs on the new inputs all the same.
		if job.Run != "" && (job.verified || errors.Is(job.Err, driver.ErrNotReady)) {
			w.recordRun(job)
		}
		if job.verified && !job.Passive && !job.Hasty {
			job.record.Trouble = ""
		}
	}
	for _, jobs := range [][]*Job{round, earlier} {
		for _, job := range jobs {
			if !job.verified && job.Err != nil {
				job.blame(job.InChange && !job.rollout.Excused(job.Work))
			}
			w.store.Put(job.ID, job.record)
		}
	}
	return w.store.SaveRecords()
}

// recordRun notes that job's process runs on the files as they are.
func (w *wave) recordRun(job *Job) {
	if job.Passive && job.Run == driver.Reload {
		return // nobody has said that a reload takes in all of its inputs
	}
	job.record, job.Stale, job.recorded = w.facts.Fresh(job.record), false, true
	job.record.Queued, job.record.Finished = state.Queued{}, ""
	if status := job.Latest; status.State == driver.Idle && status.Oneshot && !status.Active {
		job.record.Finished = w.Traits.BootID
	}
}

// blame records why an instance failed. One that a change brought down is never
// taken to be broken, or each new try would bring down one more.
func (j *Job) blame(change bool) {
	switch {
	case j.Instance == "" || j.Passive || j.record.Trouble == state.Suspect:
	case !change:
		j.record.Trouble = state.Broken
	case j.Status.State == driver.Running && j.Run != "" || j.wasRunning():
		j.record.Trouble = state.Suspect
	}
}

// wasRunning reports whether the unit had a process when the change began.
func (j *Job) wasRunning() bool {
	return j.rollout.Journal != nil && j.rollout.Journal.Runs[j.ID].ID != ""
}

// describe gives the manager's account of a service that is not running.
func describe(status driver.Status) string {
	var parts []string
	if status.Exit != nil {
		parts = append(parts, status.Exit.String())
	}
	if status.Detail != "" {
		parts = append(parts, status.Detail)
	} else if status.Exit == nil {
		parts = append(parts, string(status.State))
	}
	return strings.Join(parts, "; ")
}
