package apply

import (
	"context"
	"fmt"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// install meets prerequisites, which are never rolled back, and plans again.
func (w *wave) install(ctx context.Context) error {
	jobs := due(w.jobs, plan.Install)
	if len(jobs) == 0 {
		return nil
	}
	// Sets may share a package, so all are owed their restart before any is met.
	for _, job := range jobs {
		for _, requirement := range w.unmet(job.Set) {
			w.store.Put(job.ID, job.Owing(w.store.Services[job.ID], requirement))
		}
	}
	if err := w.store.SaveRecords(); err != nil {
		return err
	}
	failures, err := w.meet(ctx)
	if err != nil {
		return err
	}
	if err := w.stopStrays(ctx, jobs); err != nil {
		return err
	}
	if err := w.replan(ctx, false); err != nil {
		return err
	}
	for _, job := range w.jobs {
		if err := failures[job.Set]; err != nil && job.did(plan.Install) {
			job.Err, job.Void = err, []plan.Step{plan.Install}
		} else if job.live() && job.Has(plan.Install) {
			job.Err = fmt.Errorf("%s is still not as asked", w.unmet(job.Set)[0].Name)
		}
	}
	return nil
}

func (w *wave) unmet(set *plan.Set) []plan.Requirement {
	var unmet []plan.Requirement
	for i, finding := range w.facts.Findings[set] {
		if !finding.Value.Met {
			unmet = append(unmet, set.Requires[i])
		}
	}
	return unmet
}

// meet tries each distinct requirement once, and gives each set's first failure.
func (w *wave) meet(ctx context.Context) (map[*plan.Set]error, error) {
	failures, tried := map[*plan.Set]error{}, map[string]error{}
	for _, ro := range w.rollouts {
		jobs := due(ro.jobs, plan.Install)
		for _, requirement := range w.unmet(ro.Set) {
			if len(jobs) == 0 || failures[ro.Set] != nil || ctx.Err() != nil {
				break
			}
			for _, job := range jobs {
				job.Done, job.New = []plan.Step{plan.Install}, !job.Status.Installed
			}
			if _, done := tried[requirement.Name]; !done {
				w.announce(string(plan.Install), jobs)
				w.acted, w.installed = true, true
				tried[requirement.Name] = requirement.Meet(ctx)
			}
			if err := tried[requirement.Name]; err != nil {
				failures[ro.Set] = fmt.Errorf("%s: %w", requirement.Name, err)
			}
		}
	}
	return failures, ctx.Err()
}

// stopStrays stops the services that a package's own script has started. They
// are not configured yet, and must not become the state to roll back to.
func (w *wave) stopStrays(ctx context.Context, jobs []*Job) error {
	jobs = where(jobs, func(job *Job) bool { return !job.Status.Active && job.Set.Goal == plan.Running })
	if err := w.refresh(ctx, jobs); err != nil {
		return err
	}
	if strays := where(jobs, func(job *Job) bool { return job.Latest.Active }); len(strays) > 0 {
		// One that will not stop is still owed its restart.
		w.Backend.Do(ctx, driver.Stop, units(strays))
	}
	return ctx.Err()
}
