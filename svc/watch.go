package svc

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"time"

	"github.com/svckit/svckit/internal/apply"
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
	w := &watcher{Manager: m, load: load, log: log, patience: patience{}, said: map[string]string{}}
	specs, err := load()
	if err != nil {
		return err
	}
	w.loaded, w.loadedAt = specs, time.Now()
	monitor := m.monitor(ctx)
	defer monitor.close()
	if err := w.reconcile(ctx, specs); err != nil && ctx.Err() == nil {
		return err
	}
	for ctx.Err() == nil {
		asked := monitor.wait(ctx, w.units, w.seen, time.After(time.Until(w.due)))
		if edited := w.reload(); edited && w.tryEdit(ctx) {
			continue
		}
		if w.disturbed(ctx, asked) || !time.Now().Before(w.due) {
			w.complain(ctx, "run", "cannot keep the services as asked", w.reconcile(ctx, w.good))
		}
	}
	return nil
}

type watcher struct {
	*Manager
	load func() ([]Spec, error)
	log  *slog.Logger

	good     []Spec // in force
	loaded   []Spec // the last that load gave, good or not
	loadedAt time.Time
	refused  bool // loaded is not in force

	units []driver.Unit
	seen  []Status
	due   time.Time // of the next run, if nothing happens

	patience patience
	said     map[string]string // the last complaint on each subject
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
		delete(w.said, "load")
	}
	// What was refused may be fine by now, as when a source file has appeared.
	return edited || w.refused && !time.Now().Before(w.due)
}

// tryEdit reports whether the loaded specs have come into force.
func (w *watcher) tryEdit(ctx context.Context) bool {
	err := w.reconcile(ctx, w.loaded)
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

// reconcile is one Ensure, less what must wait. Its error is the run's own.
func (w *watcher) reconcile(ctx context.Context, specs []Spec) error {
	began := time.Now()
	w.due = began.Add(shortestRest)
	sets, err := w.expand(specs)
	if err != nil {
		return err
	}
	inputsOf := w.patience.restrain(sets, w.engine.Traits.Host.FS, began)
	outcome, err := w.engine.Run(ctx, apply.Apply, sets)
	report := w.report(apply.Apply, sets, outcome)
	w.tell(ctx, report, err)
	if err != nil {
		return refusal(err)
	}

	w.good, w.units, w.seen = specs, nil, nil
	now := time.Now()
	if !report.Changed() {
		w.due = now.Add(min(max(restFactor*now.Sub(began), shortestRest), longestRest))
	}
	for _, set := range sets {
		for _, job := range outcome.Jobs[set] {
			if !job.Leaving && set.Goal != plan.Absent {
				w.units, w.seen = append(w.units, job.Unit.Unit), append(w.seen, job.Latest)
			}
		}
	}
	if retry, ok := w.patience.learn(sets, outcome, inputsOf, now); ok && retry.Before(w.due) {
		w.due = retry
	}
	return nil
}

// tell logs every change, and each failure once for as long as it lasts.
func (w *watcher) tell(ctx context.Context, report Report, ended error) {
	for _, note := range report.Notes {
		if w.said[note] == "" {
			w.log.InfoContext(ctx, note)
			w.said[note] = note
		}
	}
	for _, result := range report.Services {
		if errors.Is(result.Err, errHeld) || result.Err != nil && errors.Is(result.Err, ended) {
			continue
		}
		subject := "service " + result.Name
		if result.Changed() {
			delete(w.said, subject)
		}
		if result.Err != nil || !result.Changed() {
			w.complain(ctx, subject, "service failed", result.Err, "service", result.Name, "actions", result.Actions, "log", result.Log)
			continue
		}
		w.log.InfoContext(ctx, "service changed",
			"service", result.Name, "actions", result.Actions, "state", result.Status.State, "pid", result.Status.PID)
	}
}

// complain logs err unless it repeats the last one on its subject.
func (w *watcher) complain(ctx context.Context, subject, message string, err error, args ...any) {
	switch {
	case err == nil:
		delete(w.said, subject)
	case ctx.Err() == nil && w.said[subject] != err.Error():
		w.said[subject] = err.Error()
		w.log.ErrorContext(ctx, message, append(args, "error", err)...)
	}
}
