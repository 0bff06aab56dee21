package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"

	"github.com/svckit/svckit/svc"
)

// operation is a method of Manager that gives a Report.
type operation func(*svc.Manager, context.Context, ...svc.Spec) (svc.Report, error)

func (o *options) ensureOp() operation {
	if o.dryRun {
		return (*svc.Manager).Plan
	}
	return (*svc.Manager).Ensure
}

func (o *options) removeOp() operation {
	if o.dryRun {
		return (*svc.Manager).PlanRemove
	}
	return (*svc.Manager).Remove
}

// outcome is all that there is to tell about a run.
type outcome struct {
	svc.Report
	err        error // a failure that is not one service's
	statusOnly bool
}

func (o outcome) failed() bool { return o.err != nil || o.Failed() }

// perform runs op. It gives an error when there is no report to show.
func (a *app) perform(req request, op operation) (outcome, error) {
	ctx := interruptible()
	progress := newProgressLine(a.stderr, !a.json)
	defer progress.clear()

	result := outcome{Report: a.emptyReport()}
	err := a.withManager(ctx, func(m *svc.Manager) (err error) {
		result.Report, err = op(m, ctx, req.specs...)
		return err
	}, svc.WithProgress(progress.show))
	switch {
	case err == nil:
	case ctx.Err() != nil:
		result.err = errors.New("interrupted; run it again to finish")
	case len(result.Services) == 0 || errors.Is(err, svc.ErrInvalid) && !result.Changed():
		return result, req.locate(err)
	case !result.Failed():
		result.err = err
	}
	return result, nil
}

func (a *app) change(req request, op operation) error {
	result, err := a.perform(req, op)
	if err != nil {
		return err
	}
	if a.detailedExit && result.Changed() {
		a.exit = exitChanged
	}
	a.print(result)
	return nil
}

func (a *app) status(req request) error {
	result, err := a.perform(req, (*svc.Manager).Status)
	if err != nil {
		return err
	}
	optional := map[string]bool{}
	for _, spec := range req.specs {
		optional[spec.Name] = spec.IfInstalled
	}
	for i, r := range result.Services {
		if r.Status.State == svc.NotInstalled && optional[r.Spec] {
			result.Services[i].Skipped = "not installed"
		} else if down(r) {
			a.exit = exitNotRunning
		}
	}
	result.statusOnly = true
	a.print(result)
	return nil
}

// down reports whether a service makes status exit 3.
func down(r svc.Result) bool {
	return r.Skipped == "" && r.Status.State != svc.Running && r.Status.State != svc.Idle
}

func (a *app) print(result outcome) {
	var err error
	if a.json {
		err = writeJSON(a.stdout, newJSONReport(result))
	} else {
		report := textReport{outcome: result, verbose: a.verbose, diffs: a.verbose || a.dryRun, color: wantsColor(a.stdout)}
		_, err = fmt.Fprint(a.stdout, report.String())
	}
	// A reader that has seen enough is no failure. A full disk is.
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		result.err = errors.Join(result.err, fmt.Errorf("print the report: %w", err))
	}
	if result.err != nil {
		a.complain(result.err)
	}
	if result.failed() {
		a.exit = exitFailed
	}
}

// logs changes nothing, so any signal may simply end it.
func (a *app) logs(name string, options svc.LogOptions) error {
	if options.Lines < 0 {
		return usagef("-n takes a number of lines from 0")
	}
	ctx := context.Background()
	return a.withManager(ctx, func(m *svc.Manager) error {
		silent := true
		for line, err := range m.Logs(ctx, name, options) {
			if err != nil {
				return err
			}
			silent = false
			if a.json {
				err = writeJSON(a.stdout, jsonLogLine{Name: name, Line: line})
			} else {
				_, err = fmt.Fprintln(a.stdout, line)
			}
			if err != nil {
				return err
			}
		}
		// A service that was removed may still have a log. A mistyped name has none.
		if silent && isMissing(ctx, m, name) {
			return fmt.Errorf("%s: %w", name, svc.ErrNotInstalled)
		}
		return nil
	})
}

func (a *app) watch(req request) error {
	if a.dryRun {
		return usagef("watch has no dry run; use 'ensure-running apply --dry-run'")
	}
	var hangup []os.Signal
	if isTerminal(a.stderr) {
		hangup = append(hangup, syscall.SIGHUP) // do not outlive the terminal
	}
	ctx := interruptible(hangup...)

	var handler slog.Handler = slog.NewTextHandler(a.stderr, nil)
	if a.json {
		handler = slog.NewJSONHandler(jsonEscaper{a.stderr}, nil)
	}
	load := func() ([]svc.Spec, error) {
		if !req.file {
			return req.specs, nil
		}
		next, err := req.manifest.Reload()
		if err != nil {
			return nil, err
		}
		req.manifest = next
		return a.override(next.Specs), nil
	}
	return a.withManager(ctx, func(m *svc.Manager) error {
		err := m.Watch(ctx, load, slog.New(handler))
		return req.locate(err)
	})
}
