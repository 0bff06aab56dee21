package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/svckit/svckit/backends"
	"github.com/svckit/svckit/svc"
)

// options are the flags.
type options struct {
	backend  string
	user     bool
	stateDir string
	settle   *time.Duration
	timeout  *time.Duration

	dryRun, json, verbose, detailedExit bool

	// For services given by name.
	ifInstalled, stopped bool
}

// addHostFlags adds the flags that say where and how patiently to act.
func (o *options) addHostFlags(flags *pflag.FlagSet) {
	names := strings.Join(backends.Names(), ", ")
	flags.Func("backend", "service manager by `NAME`: "+names+" (default: this host's)", func(name string) error {
		if !slices.Contains(backends.Names(), name) {
			return fmt.Errorf("the backends are %s", names)
		}
		o.backend = name
		return nil
	})
	flags.BoolVar(&o.user, "user", false, "manage your own services instead of the system's")
	flags.Func("state-dir", "keep records in `DIR`", func(dir string) (err error) {
		if dir == "" {
			return errors.New("name a directory")
		}
		o.stateDir, err = filepath.Abs(dir)
		return err
	})
	flags.Func("settle", "a started service must stay up for `DURATION`, whatever the manifest says (default 1s)",
		durationFlag(&o.settle, 0))
	flags.Func("timeout", "give up on one step of one service after `DURATION` (default 2m)",
		durationFlag(&o.timeout, time.Millisecond))
}

func durationFlag(target **time.Duration, least time.Duration) func(string) error {
	return func(text string) error {
		duration, err := time.ParseDuration(text)
		if err != nil || duration < least {
			return fmt.Errorf("expected a duration with its unit, such as 30s, of at least %s", least)
		}
		*target = &duration
		return nil
	}
}

func (o *options) backendOptions() []backends.Option {
	list := []backends.Option{backends.Named(o.backend), backends.StateDir(o.stateDir)}
	if o.user {
		list = append(list, backends.User())
	}
	if o.timeout != nil {
		list = append(list, backends.With(svc.WithTimeout(*o.timeout)))
	}
	return list
}

// withManager calls use with the chosen backend's Manager.
func (a *app) withManager(ctx context.Context, use func(*svc.Manager) error, more ...svc.Option) error {
	m, err := backends.Open(ctx, append(a.backendOptions(), backends.With(more...))...)
	if errors.Is(err, svc.ErrUnsupported) {
		return usagef("%w", err) // flags that do not go together
	} else if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	a.opened = m.Backend()
	return use(m)
}

// override applies the flags that count for more than a manifest.
func (o *options) override(specs []svc.Spec) []svc.Spec {
	if o.settle != nil {
		for i := range specs {
			specs[i].Settle = o.settle
		}
	}
	return specs
}

// emptyReport stands in for the report of a run that did not get that far.
func (a *app) emptyReport() svc.Report {
	return svc.Report{Backend: cmp.Or(a.opened, a.backend), DryRun: a.dryRun}
}
