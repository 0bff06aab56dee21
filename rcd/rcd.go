// Package rcd is the backend for OpenBSD's rc.d(8). It compiles and renders on
// every OS, and package rcdsim simulates the rest.
//
// It reads status from rc.conf, rc.conf.local, the run files and one process
// listing, edits rc.conf.local itself, and starts and stops through rcctl(8).
// An instance of an installed script is a link to it with flags of its own, or a
// generated script where a link would be unsafe.
package rcd

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

// Options says which host a Backend works on. The zero value is this one.
type Options struct {
	// Root is a directory to take for "/" when reading and writing files. It
	// does not affect commands.
	Root string

	Runner driver.Runner // runs OpenBSD's rcctl, ps, kill and sh
	Clock  driver.Clock

	// These are for simulators. FS must show the files under Root.
	FS     driver.FS
	Lookup driver.Lookup
	Prober driver.Prober
}

// Backend manages rc.d services. It keeps no state between calls.
type Backend struct {
	root   string
	files  driver.FS
	runner driver.Runner
	ps     dialect
	host   driver.Host
}

var _ interface {
	driver.Backend
	driver.Lister
	driver.LogReader
	driver.BootRenderer
} = (*Backend)(nil)

// New gives a Backend. It touches nothing.
func New(opts Options) *Backend {
	local := host.Local(opts.Root)
	b := &Backend{root: opts.Root, files: cmp.Or(opts.FS, local.FS), runner: opts.Runner, ps: openBSD()}
	if b.runner == nil {
		b.runner = host.Runner{}
		if runtime.GOOS != "openbsd" {
			b.ps = elsewhere()
		}
	}
	b.host = driver.Host{
		FS:     settingsFS{b.files, b},
		Clock:  cmp.Or(opts.Clock, local.Clock),
		Lookup: cmp.Or(opts.Lookup, local.Lookup),
		Prober: cmp.Or(opts.Prober, local.Prober),
		Runner: local.Runner,
	}
	return b
}

// Name gives "rcd".
func (*Backend) Name() string { return "rcd" }

// Traits implements [driver.Backend].
func (b *Backend) Traits() driver.Traits {
	return driver.Traits{
		StateDir: "/var/db/svckit",
		Boots:    true,
		// Every script parses pkg_scripts, in a time that is quadratic in its length.
		StartFirst: true,
		Host:       b.host,
	}
}

// lock makes backends take turns at one kind of work, even those whose managers
// have different state directories. rcctl has no lock of its own.
func (b *Backend) lock(ctx context.Context, work string) (unlock func(), err error) {
	unlock, err = b.files.Lock(ctx, "/var/run/svckit-"+work+".lock")
	if err != nil {
		return nil, fmt.Errorf("take the lock on rc.d, which needs root: %w", err)
	}
	return unlock, nil
}
