// Package launchd is the backend for macOS: daemons in the system domain, or a
// user's agents.
//
// A service's name is its job's Label. A job that someone else installed is
// loaded, unloaded, enabled and disabled, but its plist is never written.
// launchd has no templates, so each instance gets a plist of its own, with the
// label "TEMPLATE.ID".
//
// The package compiles and renders on every OS. Package launchdsim stands in
// for launchctl in tests.
package launchd

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

// Options configure a Backend. The zero value manages this Mac's daemons.
type Options struct {
	// User selects the caller's agents instead of the system's daemons.
	User bool

	// Root is a directory under which every file is read and written. Commands
	// are given paths without it, so it goes with a Runner, or with rendering.
	Root string

	// Runner, Clock and Caller replace this machine's. Simulators set them.
	Runner driver.Runner
	Clock  driver.Clock
	Caller *Caller
}

// Caller is the account that the Runner's commands run as.
type Caller struct {
	UID  int
	Home string
}

// Backend implements [driver.Backend], [driver.Lister] and [driver.LogReader].
// It remembers nothing between calls.
type Backend struct {
	user     bool
	root     string
	stateDir string
	caller   Caller
	runner   driver.Runner
	host     driver.Host
}

var (
	_ driver.Backend   = (*Backend)(nil)
	_ driver.Lister    = (*Backend)(nil)
	_ driver.LogReader = (*Backend)(nil)
)

// New gives a backend. It runs no command and reads no file.
func New(opts Options) *Backend {
	b := &Backend{user: opts.User, root: opts.Root, runner: opts.Runner, host: host.Local(opts.Root)}
	if b.runner == nil {
		b.runner = host.Runner{}
	}
	if opts.Clock != nil {
		b.host.Clock = opts.Clock
	}
	if opts.Caller != nil {
		b.caller = *opts.Caller
		b.stateDir = path.Join(b.caller.Home, ".local/state/svckit")
	} else {
		// Without a home directory, usable refuses each request for an agent.
		home, _ := os.UserHomeDir()
		b.caller = Caller{UID: os.Geteuid(), Home: filepath.ToSlash(home)}
		b.stateDir, _ = host.StateDir(true)
	}
	if !b.user {
		b.stateDir = "/var/db/svckit"
	}
	return b
}

// Name implements [driver.Backend].
func (*Backend) Name() string { return "launchd" }

// Traits implements [driver.Backend].
func (b *Backend) Traits() driver.Traits {
	return driver.Traits{StateDir: b.stateDir, Boots: true, Host: b.host}
}

// Do implements [driver.Backend]. launchctl's exit status says little, so each
// result comes from a fresh query.
func (b *Backend) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	var do func(context.Context, []*task)
	switch op {
	case driver.Start:
		do = b.start
	case driver.Restart:
		do = b.restart
	case driver.Stop:
		do = b.stop
	case driver.QueueRestart:
		do = b.queueRestart
	case driver.Reload:
		do = b.reload
	case driver.Enable:
		do = b.enable
	case driver.Disable:
		do = b.disable
	case driver.Forget:
		do = b.forget
	case driver.Refresh:
		return batch.All(units, nil) // launchd reads a plist whenever it loads the job
	default:
		return batch.All(units, driver.Errorf(driver.ErrUnsupported, "launchd cannot %s a job", op))
	}
	tasks := b.survey(ctx, units)
	do(ctx, unfailed(tasks))
	errs := make([]error, len(tasks))
	for i, t := range tasks {
		errs[i] = t.err
	}
	return errs
}

// usable reports why the backend can do nothing, if that is so.
func (b *Backend) usable() error {
	if b.user && b.caller.Home == "" {
		return driver.Errorf(driver.ErrInvalid, "cannot find the user's agents: set HOME")
	}
	return nil
}

func (b *Backend) lacksRoot() bool { return !b.user && b.caller.UID != 0 }

// appleDir holds the plists that macOS seals. Their jobs cannot be unloaded.
const appleDir = "/System/"

// dirs hold the plists of the scope. Those that svckit writes go in the first.
func (b *Backend) dirs() []string {
	if b.user {
		return []string{path.Join(b.caller.Home, "Library/LaunchAgents"), "/Library/LaunchAgents", appleDir + "Library/LaunchAgents"}
	}
	return []string{"/Library/LaunchDaemons", appleDir + "Library/LaunchDaemons"}
}

func (b *Backend) plistPath(label string) string { return b.dirs()[0] + "/" + label + ".plist" }

// logPath lies in a directory that macOS itself keeps: a job whose log
// directory has been cleaned away may fail to start.
func (b *Backend) logPath(label string) string {
	dir := "/var/log"
	if b.user {
		dir = path.Join(b.caller.Home, "Library/Logs")
	}
	return fmt.Sprintf("%s/svckit-%s.log", dir, label)
}

// onDisk gives the name under which this process finds a path of the host.
func (b *Backend) onDisk(name string) string { return filepath.Join(b.root, name) }
