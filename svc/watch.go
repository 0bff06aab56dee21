package svc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

const (
	// Files and probes send no events, so Watch repeats the whole run. It rests
	// restFactor times as long as a run without changes takes, within these bounds.
	restFactor   = 300
	shortestRest = 2 * time.Second
	longestRest  = time.Minute
)

// Watch keeps services as load says, until ctx ends. It calls load about once a
// second and applies what has changed. It starts again what dies, pausing longer
// each time, up to a minute. A change that was rolled back is not tried again
// until its inputs change.
//
// An error from load, or a request that is refused, ends Watch only the first
// time. Later ones are logged, and the last good specs stay in force. A nil log
// means [slog.Default].
func (m *Manager) Watch(ctx context.Context, load func() ([]Spec, error), log *slog.Logger) error {
	if log == nil {
		log = slog.Default()
	}
	w := &watcher{Manager: m, load: load, log: log, patience: patience{}}
	specs, err := load()
	if err != nil {
		return err
	}
	w.loaded, w.loadedAt = specs, time.Now()
	monitor := m.monitor(ctx)
	defer monitor.close()
	if err := w.reconcile(ctx, specs, nil); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	var prober sync.WaitGroup
	defer prober.Wait()
	prober.Go(func() { w.keepProbing(ctx) })
	for ctx.Err() == nil {
		asked := monitor.wait(ctx, w.units, w.seen, time.After(time.Until(w.due)))
		due := !time.Now().Before(w.due)
		if edited := w.reload(); edited && w.tryEdit(ctx) {
			continue
		}
		if due || w.disturbed(ctx, asked) {
			w.keep(ctx)
		}
	}
	return nil
}

type watcher struct {
	*Manager
	load func() ([]Spec, error)
	log  *slog.Logger

	good     atomic.Pointer[[]Spec] // in force
	loaded   []Spec                 // the last that load gave, good or not
	loadedAt time.Time
	refused  bool // loaded is not in force

	units []driver.Unit
	seen  []Status
	due   time.Time // of the next run, if nothing happens

	// awaited are the sets that must pass in full before another can first start.
	awaited map[string]bool

	patience patience
	said     sync.Map // the last complaint on each subject
}

// reload reports whether load has given specs that are worth a try.
func (w *watcher) reload() bool {
	if time.Since(w.loadedAt) < pollEvery/2 {
		return false
	}
	w.loadedAt = time.Now()
	specs, err := w.load()
	if err != nil {
		w.complain(context.Background(), "load", "keeping the last good specs", err)
		w.refused = false
		return false
	}
	edited := !reflect.DeepEqual(specs, w.loaded)
	if w.loaded = specs; !edited && !w.refused {
		w.said.Delete("load")
	}
	// What was refused may be fine by now, as when a source file has appeared.
	return edited || w.refused && !time.Now().Before(w.due)
}

// tryEdit reports whether the loaded specs have come into force.
func (w *watcher) tryEdit(ctx context.Context) bool {
	err := w.reconcile(ctx, w.loaded, nil)
	if w.refused = err != nil; w.refused && !errors.Is(err, ErrInvalid) {
		w.complain(ctx, "run", "cannot keep the services as asked", err)
	} else {
		w.complain(ctx, "load", "keeping the last good specs", err)
	}
	return err == nil
}

// disturbed reports whether any of the asked units is not as the last run left it.
func (w *watcher) disturbed(ctx context.Context, asked []int) bool {
	statuses, err := w.engine.Inspect(ctx, pick(w.units, asked), driver.Brief)
	for n, status := range statuses {
		// The manager does not remember a finished oneshot for long.
		if before := w.seen[asked[n]]; !sameRun(before, status) && (!before.Oneshot || status.State != Stopped) {
			return true
		}
	}
	return err != nil
}

// keep applies the specs in force. One that the host now refuses, as when its
// source file has gone, is kept up as it is and does not hold up the others.
func (w *watcher) keep(ctx context.Context) {
	frozen := map[string]bool{}
	var first error
	for {
		err := w.reconcile(ctx, *w.good.Load(), frozen)
		first = cmp.Or(first, err)
		refused, ok := errors.AsType[*SpecError](err)
		if !ok || frozen[refused.Name] {
			break
		}
		frozen[refused.Name] = true
	}
	w.complain(ctx, "run", "cannot keep the services as asked", first)
}

// reconcile is one Ensure, less what must wait. Its error is the run's own.
func (w *watcher) reconcile(ctx context.Context, specs []Spec, frozen map[string]bool) error {
	began := time.Now()
	w.due = began.Add(shortestRest)
	known := make(map[string]bool, len(w.units))
	for _, unit := range w.units {
		known[unit.String()] = true
	}
	sets, err := w.expand(specs, apply.Apply, func(set *plan.Set) {
		set.Supervised = true
		for _, unit := range set.Units {
			unit.Known = known[unit.String()] && !w.awaited[set.Name]
		}
		if frozen[set.Spec] {
			keepAsItIs(set)
		}
	})
	if err != nil {
		return err
	}
	inputsOf := w.patience.restrain(sets, w.engine.Traits.Host.FS, began)
	outcome, err := w.engine.Run(ctx, apply.Apply, sets)
	w.tell(ctx, sets, outcome, err)
	if err != nil {
		w.due = time.Now().Add(shortestRest)
		return refusal(err)
	}

	w.good.Store(&specs)
	w.units, w.seen, w.awaited = nil, nil, map[string]bool{}
	acted := false
	for _, set := range sets {
		for _, job := range outcome.Jobs[set] {
			acted = acted || len(job.Done) > 0
			if job.Skipped != "" && job.Verify && !job.Latest.Active {
				for _, earlier := range set.After {
					w.awaited[earlier.Name] = true
				}
			}
			if !job.Leaving && set.Goal != plan.Absent {
				w.units, w.seen = append(w.units, job.Unit.Unit), append(w.seen, job.Latest)
			}
		}
	}
	now := time.Now()
	if w.due = now.Add(shortestRest); !acted {
		w.due = now.Add(restAfter(now.Sub(began)))
	}
	if retry := w.patience.learn(sets, outcome, inputsOf, began); !retry.IsZero() && retry.Before(w.due) {
		w.due = retry
	}
	return nil
}

func restAfter(work time.Duration) time.Duration {
	return min(max(restFactor*work, shortestRest), longestRest)
}

// keepProbing runs beside the main loop, so that a slow probe delays no restart.
func (w *watcher) keepProbing(ctx context.Context) {
	for rest := shortestRest; (host.Clock{}).Sleep(ctx, rest) == nil; {
		specs := slices.DeleteFunc(slices.Clone(*w.good.Load()), func(spec Spec) bool { return spec.Ready == nil })
		for i := range specs {
			specs[i].After = nil
		}
		began := time.Now()
		if len(specs) > 0 {
			report, _ := w.run(ctx, apply.Probe, specs, nil)
			for _, result := range report.Services {
				w.complain(ctx, "probe "+result.Name, "service is not ready", result.Err, "service", result.Name)
			}
		}
		rest = restAfter(time.Since(began))
	}
}

// tell logs every change, and each failure once for as long as it lasts.
func (w *watcher) tell(ctx context.Context, sets []*plan.Set, outcome apply.Outcome, ended error) {
	if note := w.engine.Traits.Note; note != "" && w.good.Load() == nil {
		w.log.InfoContext(ctx, note)
	}
	for _, set := range sets {
		for _, job := range outcome.Jobs[set] {
			if errors.Is(job.Err, errHeld) || job.Err != nil && errors.Is(job.Err, ended) {
				continue
			}
			result := resultOf(job)
			subject := "service " + result.Name
			// Merely being kept up does not show that its trouble is over.
			if result.Changed() || result.Err == nil && result.Skipped == "" && !job.Passive {
				w.said.Delete(subject)
			}
			switch attrs := []any{"service", result.Name, "actions", result.Actions}; {
			case result.Err != nil:
				w.complain(ctx, subject, "service failed", result.Err, append(attrs, "log", result.Log)...)
			case result.Skipped != "" && !job.Passive && !job.Latest.Active:
				if last, _ := w.said.Swap(subject, result.Skipped); last != result.Skipped {
					w.log.WarnContext(ctx, "service skipped", "service", result.Name, "reason", result.Skipped)
				}
			case result.Changed():
				if exit := job.Status.Exit; exit != nil && job.Status.State != Running {
					attrs = append(attrs, "after", exit.String())
				}
				w.log.InfoContext(ctx, "service changed", append(attrs, "state", result.Status.State, "pid", result.Status.PID)...)
			}
		}
	}
}

// complain logs err unless it repeats the last one on its subject.
func (w *watcher) complain(ctx context.Context, subject, message string, err error, args ...any) {
	if err == nil {
		w.said.Delete(subject)
	} else if last, _ := w.said.Swap(subject, err.Error()); ctx.Err() == nil && last != err.Error() {
		w.log.ErrorContext(ctx, message, append(args, "error", err)...)
	}
}
