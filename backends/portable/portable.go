// Package portable is the backend for the managers that have none of their own:
// OpenRC, System V init, FreeBSD's rc.d, Solaris SMF, AIX's resource controller
// and Windows.
//
// It does less than the other backends and asks about one service at a time. A
// setting that a manager cannot honour is refused as [driver.ErrUnsupported].
// Only OpenRC and System V scripts have been run for real.
//
// Windows services are installed through github.com/kardianos/service. On Unix
// the script or manifest is an ordinary rendered file, since that library's
// templates lose quoting, and its Install neither replaces a file nor leaves a
// service disabled.
package portable

import (
	"context"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

// System is a service manager.
type System string

// The managers.
const (
	OpenRC  System = "OpenRC"
	SysV    System = "SysV"
	FreeBSD System = "FreeBSD"
	Solaris System = "Solaris"
	AIX     System = "AIX"
	Windows System = "Windows"
)

// Options configure a [Backend].
type Options struct {
	// System defaults to this operating system's manager. On Linux that is
	// OpenRC where it is installed, and SysV otherwise.
	System System

	// Root is the directory under which the host's files lie. The default is "/".
	Root string

	// Runner runs the manager's commands. The default runs them on this machine.
	Runner driver.Runner
}

// manager is what differs between systems. Services are named by their ID.
type manager interface {
	// dir holds the definitions that svckit writes.
	dir() string
	// features lists what an owned definition may set.
	features() []feature
	define(id string, def driver.Definition) (driver.File, error)
	inspect(ctx context.Context, id string) (driver.Status, error)
	// do is never asked to restart a stopped service or for what is already so.
	do(ctx context.Context, op driver.Op, status driver.Status) error
	// refresh makes the manager read the definitions of these services.
	refresh(ctx context.Context, units []driver.Unit) []error
	// queueRestart gives a command that restarts the service after a second.
	queueRestart(status driver.Status) []string
}

// Backend manages services on one [System].
type Backend struct {
	machine
	system  System
	manager manager // nil for an unknown system
}

// workers is how many of the manager's commands run at once.
const workers = 8

// New gives a backend. It asks the manager nothing.
func New(opts Options) *Backend {
	m := machine{root: opts.Root, runner: opts.Runner, boot: sync.OnceValues(proc.Boot)}
	if m.runner == nil {
		m.runner = host.Runner{}
	}
	system := opts.System
	if system == "" {
		system = m.nativeSystem()
	}
	managers := map[System]manager{
		OpenRC: openrc{m}, SysV: sysv{m}, FreeBSD: freebsd{m}, Solaris: solaris{m}, AIX: aix{m}, Windows: scm{m},
	}
	return &Backend{m, system, managers[system]}
}

func (m machine) nativeSystem() System {
	switch runtime.GOOS {
	case "freebsd":
		return FreeBSD
	case "solaris", "illumos":
		return Solaris
	case "aix":
		return AIX
	case "windows":
		return Windows
	}
	if m.exists("/sbin/openrc-run") {
		return OpenRC
	}
	return SysV
}

// Name implements [driver.Backend].
func (*Backend) Name() string { return "portable" }

// Traits implements [driver.Backend].
func (b *Backend) Traits() driver.Traits {
	stateDir, _ := host.StateDir(false) // only a user's can be unknown
	traits := driver.Traits{StateDir: stateDir, Boots: true, Host: host.Local(b.root)}
	if b.manager != nil {
		traits.DefinitionDirs = []string{b.manager.dir()}
	}
	return traits
}

func (b *Backend) errUnknownSystem() error {
	return driver.Errorf(driver.ErrInvalid, "the portable backend knows no system %q", b.system)
}

// Inspect implements [driver.Backend].
func (b *Backend) Inspect(ctx context.Context, units []driver.Unit, _ driver.Depth) ([]driver.Status, error) {
	statuses := make([]driver.Status, len(units))
	for _, err := range batch.Each(ctx, units, workers, func(ctx context.Context, i int) (err error) {
		statuses[i], err = b.status(ctx, units[i])
		return err
	}) {
		if err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

func (b *Backend) status(ctx context.Context, unit driver.Unit) (driver.Status, error) {
	id, err := b.id(unit)
	if err != nil {
		return driver.Status{}, err
	}
	status, err := b.manager.inspect(ctx, id)
	status.ID = id
	status.Active = status.Active || status.State == driver.Running || changing(status)
	status.Self = status.PID > 1 && (status.PID == os.Getpid() || status.PID == os.Getppid() || status.PID == proc.OwnGroup())
	if !status.Installed && !status.Active {
		status.State, status.Detail = driver.NotInstalled, string(b.system)+" has no service "+id
	}
	return status, err
}

func changing(status driver.Status) bool {
	return status.State == driver.Starting || status.State == driver.Stopping
}

// Do implements [driver.Backend].
func (b *Backend) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	limit := workers
	switch {
	case b.manager == nil:
		return batch.All(units, b.errUnknownSystem())
	case op == driver.Mask || op == driver.Unmask:
		return batch.All(units, driver.Errorf(driver.ErrUnsupported, "%s has no masks", b.system))
	case b.root == "" && os.Geteuid() > 0:
		return batch.All(units, driver.Errorf(driver.ErrPermission, "only root can %s a service of %s", op, b.system))
	case op == driver.Refresh:
		return b.manager.refresh(ctx, units)
	case op == driver.Enable || op == driver.Disable || op == driver.Forget:
		limit = 1 // the tools rewrite shared files without a lock
	}
	return batch.Each(ctx, units, limit, func(ctx context.Context, i int) error { return b.do(ctx, op, units[i]) })
}

// do makes op succeed where it is already true, which few of these tools do.
func (b *Backend) do(ctx context.Context, op driver.Op, unit driver.Unit) error {
	if op == driver.QueueRestart {
		return b.queueRestart(ctx, unit)
	}
	status, err := b.status(ctx, unit)
	if err == nil && (op == driver.Start || op == driver.Reload || status.State == driver.Stopping) {
		status, err = b.steady(ctx, unit)
	}
	switch {
	case err != nil:
		return err
	case op == driver.Start && status.State == driver.Running,
		op == driver.Stop && !status.Active && status.State != driver.Failed,
		op == driver.Enable && status.Enabled,
		op == driver.Disable && !status.Enabled:
		return nil
	case op == driver.Forget:
		return b.forget(ctx, status)
	case !status.Installed && op != driver.Stop && op != driver.Disable:
		return driver.ErrNotInstalled
	case op == driver.Start || op == driver.Restart:
		return b.startAnew(ctx, unit)
	case op == driver.Reload && b.owns(status) && !b.declares(status, reloadableLine):
		return driver.Errorf(driver.ErrUnsupported, "it is not declared reloadable; restart it instead")
	}
	if err := b.manager.do(ctx, op, status); err != nil || op != driver.Stop {
		return err
	}
	_, err = b.steady(ctx, unit)
	return err
}

// startAnew stops first, which also clears a crash that would block the start.
func (b *Backend) startAnew(ctx context.Context, unit driver.Unit) error {
	if err := b.do(ctx, driver.Stop, unit); err != nil {
		return err
	}
	status, err := b.status(ctx, unit)
	if err != nil {
		return err
	}
	if err := b.manager.do(ctx, driver.Start, status); err != nil {
		return err
	}
	_, err = b.steady(ctx, unit)
	return err
}

// steady waits until the service is neither starting nor stopping.
func (b *Backend) steady(ctx context.Context, unit driver.Unit) (driver.Status, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		status, err := b.status(ctx, unit)
		if err != nil || !changing(status) {
			return status, err
		}
		if err := (host.Clock{}).Sleep(ctx, pause); err != nil {
			return status, err
		}
	}
}

func (b *Backend) forget(ctx context.Context, status driver.Status) error {
	if status.Enabled {
		if err := b.manager.do(ctx, driver.Disable, status); err != nil {
			return err
		}
	}
	if !b.owns(status) {
		return nil
	}
	if err := b.manager.do(ctx, driver.Forget, status); err != nil {
		return err
	}
	return b.remove(logPath(status.ID))
}

func (b *Backend) queueRestart(ctx context.Context, unit driver.Unit) error {
	status, err := b.status(ctx, unit)
	if err != nil {
		return err
	}
	return b.run(ctx, b.manager.queueRestart(status)...)
}
