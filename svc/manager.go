package svc

import (
	"context"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"time"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc/driver"
)

const (
	defaultSettle  = time.Second
	defaultTimeout = 2 * time.Minute
)

// Manager manages the services of one backend. It is safe for concurrent use.
type Manager struct {
	engine       apply.Engine
	settle       time.Duration
	timeoutAsked bool
}

// Option adjusts a Manager.
type Option func(*Manager)

// WithStateDir sets where the lock, records and journal are kept. Runs that
// manage the same services must use the same directory.
func WithStateDir(dir string) Option {
	return func(m *Manager) {
		if dir == "" {
			return
		}
		if absolute, err := filepath.Abs(dir); err == nil {
			dir = absolute
		}
		m.engine.StateDir = dir
	}
}

// WithSettle sets how long a service must stay up where its Spec does not say.
// The default is one second.
func WithSettle(d time.Duration) Option { return func(m *Manager) { m.settle = d } }

// WithTimeout limits each step, such as one service's start or the wait for
// another run. By default a step gets two minutes plus the service's StopTimeout,
// and that wait has no limit. To limit a whole run, use its context.
func WithTimeout(d time.Duration) Option {
	return func(m *Manager) {
		if d > 0 {
			m.engine.Timeout, m.engine.LockTimeout, m.timeoutAsked = d, d, true
		}
	}
}

// WithProgress has report called before each step, on the goroutine of the run.
func WithProgress(report func(Progress)) Option {
	return func(m *Manager) {
		m.engine.Progress = func(step string, services []string) { report(Progress{step, services}) }
	}
}

// New gives a Manager for a backend. For this host's own, use backends.Open.
func New(backend driver.Backend, options ...Option) *Manager {
	traits := backend.Traits()
	traits.Host = host.Complete(traits.Host)
	m := &Manager{
		engine: apply.Engine{Backend: backend, Traits: traits, StateDir: traits.StateDir, Timeout: defaultTimeout},
		settle: defaultSettle,
	}
	for _, option := range options {
		option(m)
	}
	return m
}

// Backend is the backend's name, such as "systemd".
func (m *Manager) Backend() string { return m.engine.Backend.Name() }

// Close releases the connection to the service manager. Services keep running.
func (m *Manager) Close() error {
	if closer, ok := m.engine.Backend.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// Ensure makes services be as specs say.
//
// The error is [ErrInvalid] for a request that was refused whole. Otherwise it
// joins the failures, and the Report is complete. When ctx ends, Ensure stops at
// a point from which the next run can go on, and reports what was left undone.
func (m *Manager) Ensure(ctx context.Context, specs ...Spec) (Report, error) {
	return m.run(ctx, apply.Apply, specs, nil)
}

// Plan reports the steps that Ensure would take, and the failures that can be
// known beforehand. It changes nothing and needs no privilege.
func (m *Manager) Plan(ctx context.Context, specs ...Spec) (Report, error) {
	return m.run(ctx, apply.DryRun, specs, nil)
}

// Remove takes back what Ensure did for specs. Services and instances that it
// created are stopped and removed. Others get their original files back, are
// restarted on them, and stay.
func (m *Manager) Remove(ctx context.Context, specs ...Spec) (Report, error) {
	return m.run(ctx, apply.Apply, specs, undo)
}

// PlanRemove is the dry run of Remove.
func (m *Manager) PlanRemove(ctx context.Context, specs ...Spec) (Report, error) {
	return m.run(ctx, apply.DryRun, specs, undo)
}

func undo(set *plan.Set) {
	set.Goal, set.Boot, set.Requires = plan.Undone, "", nil
	for _, unit := range set.Units {
		unit.Check, unit.Ready = nil, nil // they speak of the files that are going
	}
}

// Restart is Ensure with a restart due for every service that runs. Instances
// restart in batches, and a failure stops the rest. With the state [Keep], those
// that are stopped stay so.
func (m *Manager) Restart(ctx context.Context, specs ...Spec) (Report, error) {
	return m.run(ctx, apply.Apply, specs, func(set *plan.Set) {
		if set.Goal == plan.Running || set.Goal == plan.Keep {
			set.Force = driver.Restart
		}
	})
}

// Status reports the state of the services that specs name, and their pending
// restarts. It changes nothing and needs no privilege. A service that is down or
// not installed is no error.
func (m *Manager) Status(ctx context.Context, specs ...Spec) (Report, error) {
	return m.run(ctx, apply.Observe, specs, nil)
}

// Render gives the files that specs come to on a host that has none of them yet.
// It does not ask the service manager, so it works on any OS.
func (m *Manager) Render(specs ...Spec) ([]driver.File, error) {
	sets, err := m.expand(specs, apply.Apply, nil)
	if err != nil {
		return nil, err
	}
	files, err := m.engine.Files(sets)
	return files, refusal(err)
}

// Logs yields a service's log lines, oldest first, with control characters
// escaped. It yields [ErrUnsupported] where the service's output is not kept.
func (m *Manager) Logs(ctx context.Context, name string, options LogOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		reader, ok := m.engine.Backend.(driver.LogReader)
		units, err := m.units(name)
		if err == nil && !ok {
			err = driver.Errorf(ErrUnsupported, "the %s backend keeps no logs", m.Backend())
		}
		if err != nil {
			yield("", err)
			return
		}
		for line, err := range reader.Logs(ctx, units[0], options) {
			if !yield(text.Printable(line), err) {
				return
			}
		}
	}
}

// units gives the backend's view of some names.
func (m *Manager) units(names ...string) ([]driver.Unit, error) {
	specs := make([]Spec, len(names))
	for i, name := range names {
		specs[i].Name = name
	}
	sets, err := m.expand(specs, apply.Apply, nil)
	if err != nil {
		return nil, err
	}
	if err := m.engine.Render(sets); err != nil {
		return nil, refusal(err)
	}
	units := make([]driver.Unit, len(sets))
	for i, set := range sets {
		units[i] = set.Units[0].Unit
	}
	return units, nil
}

func (m *Manager) run(ctx context.Context, mode apply.Mode, specs []Spec, adjust func(*plan.Set)) (Report, error) {
	sets, err := m.expand(specs, mode, adjust)
	if err != nil {
		return m.report(mode, nil, apply.Outcome{}), err
	}
	outcome, err := m.engine.Run(ctx, mode, sets)
	report := m.report(mode, sets, outcome)
	if failures := report.err(err); failures != nil {
		return report, errors.Join(err, failures)
	}
	return report, refusal(err)
}

// refusal gives the engine's refusal of a request its public type.
func refusal(err error) error {
	if refused, ok := errors.AsType[*apply.SetError](err); ok {
		return &SpecError{refused.Set.Spec, refused.Err}
	}
	return err
}
