package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

const (
	defaultProbeTimeout = 30 * time.Second

	// probePatience is how long a probe is retried on a service that this run
	// did not start, and that has had its time to get ready.
	probePatience = 3 * time.Second

	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
)

// vigil is the watch over one job.
type vigil struct {
	*Job
	run      driver.Status // the run that must last
	settled  time.Time     // when it will have lasted long enough
	giveUp   time.Time     // when to stop waiting for it to start, or to be ready
	looked   bool          // since the vigil began
	ready    bool
	notReady error // from the last try of its probe
}

// verify watches jobs until each has stayed up and passed its probe, or has
// failed. The earlier jobs must only still be up when that is done.
func (w *wave) verify(ctx context.Context, jobs, earlier []*Job) error {
	if err := w.refresh(ctx, where(jobs, func(job *Job) bool { return job.unseen })); err != nil {
		return err
	}
	vigils := w.beginVigils(jobs)
	if len(vigils) > 0 {
		w.announce("settle", jobsOf(vigils))
	}
	waited, look := false, time.Duration(0)
	for retry := firstRetry; len(vigils) > 0; waited = true {
		pause, retrying := w.nextLook(vigils, look)
		if retrying && waited {
			pause, retry = retry, min(2*retry, lastRetry)
		}
		if err := w.Clock.Sleep(ctx, pause); err != nil {
			return err
		}
		now := w.Clock.Now()
		w.probe(ctx, vigils, now)
		// Where nothing was started and the probe passes, there is no more to see.
		vigils = slices.DeleteFunc(vigils, func(v *vigil) bool {
			v.verified = v.ready && v.Run == "" && v.Window <= 0
			return v.verified
		})
		began := w.Clock.Now()
		if err := w.refresh(ctx, jobsOf(vigils)); err != nil {
			return err
		}
		look = w.Clock.Now().Sub(began)
		vigils = slices.DeleteFunc(vigils, func(v *vigil) bool {
			v.looked = true
			return w.decide(v, now)
		})
	}
	if err := w.recheck(ctx, earlier); err != nil {
		return err
	}
	w.explain(ctx, slices.Concat(jobs, earlier))
	return ctx.Err()
}

// beginVigils judges each job on how its step left it, and gives those that need
// more time.
func (w *wave) beginVigils(jobs []*Job) []*vigil {
	now := w.Clock.Now()
	var vigils []*vigil
	for _, job := range jobs {
		if job.Err != nil {
			if exit := job.Latest.Exit; exit != nil && errors.Is(job.Err, driver.ErrNotRunning) && !strings.Contains(job.Err.Error(), exit.String()) {
				job.Err = fmt.Errorf("%w; %s", job.Err, exit)
			}
			continue
		}
		if job.Run == driver.Restart && job.Latest.RunID != "" && job.Latest.RunID == job.Status.RunID {
			job.fail(errors.New("the restart left the old process running"))
			continue
		}
		v := &vigil{Job: job, run: job.Latest, ready: job.Ready == nil}
		v.restartClock(now, w.Timeout)
		if job.Run == "" {
			v.settled = w.facts.Now.Add(job.Window) // it has been ageing since it was observed
		}
		if !w.decide(v, now) {
			vigils = append(vigils, v)
		}
	}
	return vigils
}

func (v *vigil) restartClock(now time.Time, timeout time.Duration) {
	v.settled, v.giveUp = now.Add(v.Window), now.Add(v.Timeout)
	if v.Ready == nil || v.run.State == driver.Starting {
		return
	}
	v.giveUp = now.Add(v.probeTimeout(timeout))
	if v.Run == "" {
		v.giveUp = now.Add(min(probePatience, v.probeTimeout(timeout)))
	}
}

func (j *Job) probeTimeout(timeout time.Duration) time.Duration {
	return cmp.Or(j.Ready.Timeout, min(defaultProbeTimeout, timeout))
}

// nextLook is the time until the next vigil can end, or less where looking is
// cheap: an early look catches an exit status before a respawn hides it.
func (w *wave) nextLook(vigils []*vigil, cost time.Duration) (pause time.Duration, retrying bool) {
	now := w.Clock.Now()
	pause = vigils[0].settled.Sub(now)
	for _, v := range vigils {
		pause = min(pause, v.settled.Sub(now))
		retrying = retrying || v.run.State == driver.Starting || v.notReady != nil
	}
	if w.Traits.Poll > 0 {
		pause = min(pause, max(w.Traits.Poll, 4*cost))
	}
	return max(pause, 0), retrying
}

// probe tries the probes of the jobs that have settled.
func (w *wave) probe(ctx context.Context, vigils []*vigil, now time.Time) {
	due := slices.DeleteFunc(slices.Clone(vigils), func(v *vigil) bool {
		return v.ready || v.run.State == driver.Starting || now.Before(v.settled)
	})
	errs := w.tryProbes(ctx, jobsOf(due), w.Timeout)
	for i, v := range due {
		v.ready, v.notReady = errs[i] == nil, errs[i]
	}
}

// probeAll is the whole of a run in the mode Probe. It leaves only their verdicts.
func (r *run) probeAll(ctx context.Context, facts *plan.Facts) error {
	w := &wave{run: r, facts: facts}
	for _, set := range r.sets {
		for _, job := range r.Jobs[set] {
			if job.Err = nil; job.Ready != nil && job.Latest.State == driver.Running {
				w.jobs = append(w.jobs, job)
			}
		}
	}
	for i, err := range w.tryProbes(ctx, w.jobs, w.Timeout) {
		if job := w.jobs[i]; err != nil {
			job.Err = fmt.Errorf("%w: %w", driver.ErrNotReady, w.censor(job, err))
		}
	}
	return ctx.Err()
}

// tryProbes tries each job's probe once.
func (w *wave) tryProbes(ctx context.Context, jobs []*Job, timeout time.Duration) []error {
	bounded := units(jobs)
	for i, job := range jobs {
		bounded[i].Timeout = job.probeTimeout(timeout)
	}
	return batch.Each(ctx, bounded, testers, func(ctx context.Context, i int) error {
		return w.Prober.Ready(ctx, bounded[i], *jobs[i].Ready)
	})
}

// decide reports whether a vigil is over, given what was seen from now on.
func (w *wave) decide(v *vigil, now time.Time) bool {
	status := v.Latest
	if v.run.State == driver.Starting && status.State == driver.Running {
		v.run = status
		v.restartClock(now, w.Timeout)
	}
	switch {
	case v.run.State == driver.Starting && status.State == driver.Starting:
		if now.Before(v.giveUp) {
			return false
		}
		v.fail(driver.Errorf(driver.ErrNotRunning, "still starting: %w", batch.TimedOut(v.Unit.Unit)))
	case !lasted(v.run, status):
		v.fail(crash(status))
	case status.State != driver.Idle && now.Before(v.settled):
		return false
	case v.Run == "" && v.Window > 0 && !v.looked:
		return false // its status is from before the window
	case v.ready:
		v.verified = true
	case v.notReady == nil || w.Clock.Now().Before(v.giveUp):
		return false
	default:
		v.fail(fmt.Errorf("%w: %w", driver.ErrNotReady, w.censor(v.Job, v.notReady)))
	}
	return true
}

// lasted reports whether a service is well, and on the same run as before.
func lasted(before, now driver.Status) bool {
	switch {
	case now.State == driver.Idle:
		return true
	case now.State != driver.Running:
		return false
	case before.State != driver.Running:
		return true // its trigger has started it
	case before.RunID != "" && now.RunID != "":
		return before.RunID == now.RunID
	}
	return before.PID == now.PID
}

func crash(status driver.Status) error {
	if status.State == driver.Running || status.State == driver.Starting {
		status.Detail = "it was started again"
	}
	return fmt.Errorf("%w: %s", driver.ErrNotRunning, describe(status))
}

// recheck fails the jobs that have gone down since they were verified.
func (w *wave) recheck(ctx context.Context, jobs []*Job) error {
	before := make([]driver.Status, len(jobs))
	for i, job := range jobs {
		before[i] = job.Latest
	}
	if err := w.refresh(ctx, jobs); err != nil {
		return err
	}
	for i, job := range jobs {
		if before[i].State == driver.Running && !lasted(before[i], job.Latest) {
			job.verified = false
			job.fail(crash(job.Latest))
		}
	}
	return nil
}

func jobsOf(vigils []*vigil) []*Job {
	jobs := make([]*Job, len(vigils))
	for i, v := range vigils {
		jobs[i] = v.Job
	}
	return jobs
}
