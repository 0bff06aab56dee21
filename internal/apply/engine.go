// Package apply observes a host, has it planned, and takes the steps.
package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// Engine runs requests against one backend. It holds no state of its own.
type Engine struct {
	Backend     driver.Backend
	Traits      driver.Traits // with a complete Host
	StateDir    string
	Timeout     time.Duration
	LockTimeout time.Duration // zero waits for as long as it takes
	Progress    func(step string, services []string)
}

// Mode is how far a run goes.
type Mode int

// The modes.
const (
	Apply   Mode = iota
	DryRun       // plan only
	Observe      // status and pending restarts only
	Probe        // Observe, and try the probes of what runs
	Examine      // Observe, with all that the manager knows
)

// Outcome is what a run did. It is complete even when Run gives an error.
type Outcome struct {
	Jobs      map[*plan.Set][]*Job
	Unmanaged []string
	Notes     []string
}

// SetError is a request that is refused because of one Set.
type SetError struct {
	Set *plan.Set
	Err error
}

func (e *SetError) Error() string { return e.Set.Spec + ": " + e.Err.Error() }
func (e *SetError) Unwrap() error { return e.Err }

// run is one request on its way through the engine.
type run struct {
	*Engine
	driver.Host
	Outcome

	mode      Mode
	sets      []*plan.Set
	waves     [][]*plan.Set
	wanted    map[string]bool   // paths that the request writes
	resolved  map[string]string // watched paths, with their links followed
	store     *state.Store
	locked    bool
	acted     bool               // the host may differ from what was observed
	installed bool               // a prerequisite may have brought definitions and links
	failed    map[*plan.Set]bool // or skipped for another's failure
	queued    []*Job             // restarts of the caller's own service
}

// Run takes sets from wanted to done. Its error is about the run as a whole: a
// service's own failure is in its Job.
func (e *Engine) Run(ctx context.Context, mode Mode, sets []*plan.Set) (Outcome, error) {
	r := &run{Engine: e, Host: e.Traits.Host, mode: mode, sets: sets, failed: map[*plan.Set]bool{}}
	r.Jobs = map[*plan.Set][]*Job{}
	err := r.converge(ctx)
	if err != nil {
		r.abandon(interruption(err))
	}
	return r.Outcome, err
}

func (r *run) converge(ctx context.Context) error {
	facts, err := r.survey(ctx, r.firstDepth())
	if err != nil {
		return err
	}
	changes := r.planAll(facts)
	if r.mode == Probe {
		return r.probeAll(ctx, facts)
	}
	if r.mode >= Observe {
		return nil
	}
	if slices.ContainsFunc(slices.Concat(changes...), (*plan.Change).Pending) {
		if r.mode == Apply {
			unlock, err := r.lock(ctx)
			if err != nil {
				return err
			}
			defer unlock()
		}
		// Another run may have done the work meanwhile, and acting needs run ids.
		if facts, err = r.survey(ctx, driver.Full); err != nil {
			return err
		}
		changes = r.planAll(facts)
	}
	if r.mode == DryRun {
		r.foresee(changes)
		return nil
	}
	if err := r.recordBaselines(facts, changes); err != nil {
		return err
	}
	for _, planned := range changes {
		if err := r.applyWave(ctx, facts, planned); err != nil {
			return err
		}
	}
	return r.queueRestarts(ctx)
}

func (r *run) firstDepth() driver.Depth {
	if r.mode == Examine {
		return driver.Full
	}
	// What another run has just started may not last, and only Full tells its age.
	if r.mode == Apply {
		if lock, _ := r.FS.Read([]string{r.lockPath()}); lock[0].Type == driver.Regular {
			return driver.Full
		}
	}
	return driver.Brief
}

func (e *Engine) lockPath() string { return filepath.Join(e.StateDir, "lock") }

func (r *run) lock(ctx context.Context) (unlock func(), err error) {
	r.announce("lock", nil)
	if r.LockTimeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, r.LockTimeout)
		defer cancel()
	}
	release, err := r.FS.Lock(ctx, r.lockPath())
	switch {
	case errors.Is(err, driver.ErrPermission):
		return nil, fmt.Errorf("%w; changing system services needs root", err)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, driver.Errorf(err, "timed out waiting for another run, which holds %s", r.lockPath())
	case err != nil:
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	r.locked = true
	return func() {
		if r.store != nil {
			r.store.Tidy()
		}
		release()
	}, nil
}

// planAll plans every wave from one observation. A path that one wave will
// write counts as changing for the later ones that watch it.
func (r *run) planAll(facts *plan.Facts) [][]*plan.Change {
	ahead := *facts
	ahead.Content = maps.Clone(facts.Content)
	var changes [][]*plan.Change
	for i, wave := range r.waves {
		planned := plan.Make(&ahead, wave)
		changes = append(changes, planned)
		r.assign(planned)
		r.foreseeEffects(&ahead, planned, r.waves[i+1:])
	}
	return changes
}

// foreseeEffects adjusts facts for what changes will do to later sets.
func (r *run) foreseeEffects(facts *plan.Facts, changes []*plan.Change, later [][]*plan.Set) {
	if len(later) == 0 {
		return
	}
	written := ancestry{}
	for _, change := range changes {
		for _, write := range change.Writes {
			if write.Rewrites() {
				written.add(write.New.Path)
			}
		}
	}
	if len(written) == 0 {
		return
	}
	for _, set := range slices.Concat(later...) {
		for _, unit := range set.Units {
			for _, path := range unit.Watched {
				if written[r.resolved[path]] {
					facts.Content[path] = plan.Seen[state.Content]{Value: state.Changing}
				}
			}
		}
	}
}

// ancestry is a set of paths and of the directories above them.
type ancestry map[string]bool

func (a ancestry) add(path string) {
	for ; !a[path]; path = filepath.Dir(path) {
		a[path] = true
	}
}

// assign gives each planned unit a job, in place of any from an earlier plan.
func (r *run) assign(changes []*plan.Change) {
	for _, change := range changes {
		installed := map[*plan.Unit]bool{}
		for _, job := range r.Jobs[change.Set] {
			installed[job.Unit] = job.did(plan.Install)
		}
		jobs := make([]*Job, len(change.Work))
		for i, work := range change.Work {
			jobs[i] = newJob(work)
			if installed[work.Unit] {
				jobs[i].Done = []plan.Step{plan.Install}
			}
		}
		r.Jobs[change.Set] = jobs
	}
}

// foresee fills in the jobs of a dry run as a real run would.
func (r *run) foresee(changes [][]*plan.Change) {
	for _, change := range slices.Concat(changes...) {
		if r.skipAfterFailure(change.Set) {
			continue
		}
		jobs := map[*plan.Work]*Job{}
		for _, job := range r.Jobs[change.Set] {
			job.Done, jobs[job.Work] = job.Steps, job
			r.failed[change.Set] = r.failed[change.Set] || job.Err != nil
		}
		for _, write := range change.Writes {
			first := jobs[write.Users[0]]
			first.Written = append(first.Written, write)
		}
	}
}

// skipAfterFailure skips a set that comes after one that failed.
func (r *run) skipAfterFailure(set *plan.Set) bool {
	i := slices.IndexFunc(set.After, func(earlier *plan.Set) bool { return r.failed[earlier] })
	if i < 0 || set.Goal == plan.Undone {
		return false
	}
	for _, job := range r.Jobs[set] {
		job.Err, job.Skipped = nil, fmt.Sprintf("it comes after %s, which is not as asked", set.After[i].Spec)
	}
	r.failed[set] = true
	return true
}

func (r *run) recordBaselines(facts *plan.Facts, changes [][]*plan.Change) error {
	if !r.locked || len(changes) < 2 {
		return nil
	}
	for _, change := range slices.Concat(changes[1:]...) {
		for _, work := range change.Work {
			if work.Admitted() {
				r.store.Put(work.ID, work.Baseline(facts))
			}
		}
	}
	return r.store.SaveRecords()
}

// abandon says of each job that the run did not finish what was left undone.
func (r *run) abandon(cause error) {
	for _, jobs := range r.Jobs {
		for _, job := range jobs {
			if !job.Admitted() || r.mode != Apply {
				continue
			}
			left := slices.IndexFunc(job.Steps, func(step plan.Step) bool { return !job.did(step) })
			switch {
			case left >= 0:
				job.Err = fmt.Errorf("%s not done: %w", ActionName(job.Steps[left]), cause)
			case job.Verify && !job.verified && (job.Run != "" || job.Ready != nil || job.Window > 0):
				job.Err = fmt.Errorf("not verified: %w", cause)
			}
		}
	}
}

func (r *run) announce(step string, jobs []*Job) {
	if r.Progress == nil {
		return
	}
	names := make([]string, len(jobs))
	for i, job := range jobs {
		names[i] = job.String()
	}
	r.Progress(step, names)
}
