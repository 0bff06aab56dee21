// Package backends opens a Manager on this host's service manager, or on one
// chosen by name.
package backends

import (
	"context"
	"os"
	"runtime"
	"strings"

	"github.com/svckit/svckit/backends/portable"
	"github.com/svckit/svckit/backends/process"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/suggest"
	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/rcd"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// Names lists the backends that [Named] accepts.
func Names() []string { return []string{"systemd", "launchd", "rcd", "process", "portable"} }

// Option adjusts [Open] and [Renderer].
type Option func(*config)

type config struct {
	name     string
	user     bool
	stateDir string
	manager  []svc.Option
}

// Named chooses one of [Names], whatever the host runs. The empty name leaves
// the choice to [Open].
func Named(name string) Option { return func(c *config) { c.name = name } }

// User manages the caller's own services instead of the system's. rcd and
// portable have none.
func User() Option { return func(c *config) { c.user = true } }

// StateDir sets where records are kept, and the process backend's definitions
// and logs. The empty name means the backend's default.
func StateDir(dir string) Option { return func(c *config) { c.stateDir = dir } }

// With passes options on to [svc.New].
func With(opts ...svc.Option) Option {
	return func(c *config) { c.manager = append(c.manager, opts...) }
}

// Open gives a Manager for this host. The caller closes it.
//
// The choice rests on files alone, so a manager that does not answer is an
// error of the first call, and no reason to choose another. The process backend
// is chosen only where no manager runs, and never in a chroot. Where Open cannot
// tell, or does not know the manager, it gives [svc.ErrNoManager].
func Open(ctx context.Context, opts ...Option) (*svc.Manager, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return Renderer(opts...)
}

// Renderer gives a Manager for [svc.Manager.Render]. With [Named], it looks at
// nothing on this host, and so gives the files of any backend on any system.
func Renderer(opts ...Option) (*svc.Manager, error) {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	chosen := choice{backend: c.name}
	if c.name == "" {
		var err error
		if chosen, err = detect(environment{runtime.GOOS, os.DirFS("/"), systemdHost}); err != nil {
			return nil, err
		}
	}
	backend, err := c.construct(chosen)
	if err != nil {
		return nil, err
	}
	if c.stateDir != "" {
		c.manager = append(c.manager, svc.WithStateDir(c.stateDir))
	}
	return svc.New(backend, c.manager...), nil
}

func (c config) construct(chosen choice) (driver.Backend, error) {
	if c.user && (chosen.backend == "rcd" || chosen.backend == "portable") {
		return nil, driver.Errorf(driver.ErrUnsupported,
			"the %s backend has no user services; run as root, or choose the process backend", chosen.backend)
	}
	switch chosen.backend {
	case "systemd":
		return newSystemd(c.user)
	case "launchd":
		return launchd.New(launchd.Options{User: c.user}), nil
	case "rcd":
		return rcd.New(rcd.Options{}), nil
	case "portable":
		return portable.New(portable.Options{System: chosen.system}), nil
	case "process":
		dir, err := c.stateDir, error(nil)
		if dir == "" {
			dir, err = host.StateDir(c.user || os.Geteuid() != 0)
		}
		return process.New(process.Options{StateDir: dir}), err
	}
	if near := suggest.Nearest(chosen.backend, Names()); near != "" {
		return nil, driver.Errorf(driver.ErrInvalid, "unknown backend %q; did you mean %q?", chosen.backend, near)
	}
	return nil, driver.Errorf(driver.ErrInvalid, "unknown backend %q; choose one of %s", chosen.backend, strings.Join(Names(), ", "))
}
