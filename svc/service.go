package svc

import (
	"context"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// Service controls one installed service. Each method does one thing: starting
// does not enable, and disabling does not stop. A request that already holds
// succeeds. Start, Restart and Reload return once the service has stayed up.
type Service interface {
	// Name is the name that it was asked for by.
	Name() string

	// Status gives ErrNotInstalled, with the state NotInstalled, for a service
	// that does not exist.
	Status(ctx context.Context) (Status, error)

	Start(ctx context.Context) error
	Stop(ctx context.Context) error

	// Restart also starts a service that is stopped.
	Restart(ctx context.Context) error

	// Reload has a running service read its configuration again.
	Reload(ctx context.Context) error

	// Enable makes it start at boot.
	Enable(ctx context.Context) error
	Disable(ctx context.Context) error
}

// Service gives the service with the manager's own name, or "template@instance".
// It need not exist.
func (m *Manager) Service(name string) Service { return service{m, name} }

type service struct {
	manager *Manager
	name    string
}

func (s service) Name() string { return s.name }

func (s service) Status(ctx context.Context) (Status, error) {
	report, err := s.manager.run(ctx, apply.Examine, []Spec{{Name: s.name}}, nil)
	if err != nil {
		return Status{}, err
	}
	result := &report.Services[0]
	if result.Status.State == NotInstalled {
		result.Err = ErrNotInstalled
	}
	return result.Status, report.err(nil)
}

func (s service) Start(ctx context.Context) error { return s.ensure(ctx, Running, AsIs, driver.Start) }
func (s service) Stop(ctx context.Context) error  { return s.ensure(ctx, Stopped, AsIs, "") }
func (s service) Restart(ctx context.Context) error {
	return s.ensure(ctx, Running, AsIs, driver.Restart)
}
func (s service) Reload(ctx context.Context) error  { return s.ensure(ctx, Keep, AsIs, driver.Reload) }
func (s service) Enable(ctx context.Context) error  { return s.ensure(ctx, Keep, On, "") }
func (s service) Disable(ctx context.Context) error { return s.ensure(ctx, Keep, Off, "") }

func (s service) ensure(ctx context.Context, state State, enabled Toggle, force driver.Op) error {
	spec := Spec{Name: s.name, State: state, Enabled: enabled}
	_, err := s.manager.run(ctx, apply.Apply, []Spec{spec}, func(set *plan.Set) { set.Force = force })
	return err
}
