// Package rcdsim simulates OpenBSD's rc.d on any Unix, for tests.
//
// Its files are real, under a directory. Its processes and its clock are not:
// nothing is executed and no time is spent. Its rcctl follows recordings of the
// real one, faults included.
//
// It reads a script's variables, and functions that are a single command. It
// knows the shell's quoting, but not its loops, pipes or file name patterns.
package rcdsim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/rcd"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// Sim is a simulated host. It is a [driver.Runner] and a [driver.Clock], and is
// safe for concurrent use.
type Sim struct {
	root              string
	spawned, rewrites atomic.Int64

	mu           sync.Mutex
	now          time.Time
	programs     map[string]Program
	users        []string
	processes    []*process
	lastPID      int
	callerParent int
	unprivileged bool
	queue        []queued
}

// queued is a command that a detached shell runs later.
type queued struct {
	at   time.Time
	argv []string
}

const daemonLog = "/var/log/daemon"

// New lays out a host without daemons in root, an empty directory.
func New(root string) (*Sim, error) {
	s := &Sim{
		root:         root,
		now:          time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC),
		programs:     map[string]Program{},
		users:        []string{"root", "daemon", "nobody"},
		lastPID:      firstPID,
		callerParent: 1,
	}
	const defaults = "accounting=NO\ncheck_quotas=YES\nipsec=NO\nlibrary_aslr=YES\nmulticast=NO\npf=YES\nspamd_black=NO\npkg_scripts=\n"
	return s, errors.Join(
		s.write(rcconf.Defaults, defaults, 0o644),
		s.write(rcconf.Subr, "# Simulated.\n", 0o644),
		s.write(daemonLog, "", 0o644),
		os.MkdirAll(s.Path(rcconf.RunDir), 0o755),
		os.MkdirAll(s.Path("/tmp"), 0o755),
	)
}

// Backend gives a backend that works on this host. Probes and checks that are
// commands run its programs.
func (s *Sim) Backend() *rcd.Backend {
	return rcd.New(rcd.Options{
		Root: s.root, Runner: s, Clock: s,
		FS:     countingFS{host.FS{Root: s.root}, s},
		Lookup: lookup{host.Lookup{Root: s.root}, s},
		Prober: prober{s},
	})
}

// Path gives the place of one of the host's files.
func (s *Sim) Path(path string) string { return filepath.Join(s.root, path) }

// ReadFile reads one of the host's files, following links within the host. A
// [Program] may call it.
func (s *Sim) ReadFile(path string) ([]byte, error) {
	target, err := host.FS{Root: s.root}.Resolve(path)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(s.Path(target))
}

// WriteFile replaces one of the host's files, and makes its directories.
func (s *Sim) WriteFile(path string, content []byte, mode fs.FileMode) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.write(path, string(content), mode)
}

// text is ReadFile for a file that may be missing.
func (s *Sim) text(path string) string {
	content, _ := s.ReadFile(path)
	return string(content)
}

func (s *Sim) write(path, content string, mode fs.FileMode) error {
	path = s.Path(path)
	temp := filepath.Join(filepath.Dir(path), ".rcdsim")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(temp, []byte(content), mode), os.Chmod(temp, mode), os.Rename(temp, path))
}

// Spawned counts the commands that were run, not those that they ran in turn.
func (s *Sim) Spawned() int { return int(s.spawned.Load()) }

// Rewrites counts how often rcctl or a Backend replaced or removed rc.conf.local.
func (s *Sim) Rewrites() int { return int(s.rewrites.Load()) }

// AddUser adds an account with a group of the same name. The host begins with
// root, daemon and nobody. Files given to any of them belong to the test's user.
func (s *Sim) AddUser(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users = append(s.users, name)
}

// SetPrivileged says whether commands run as root, as they do at first.
func (s *Sim) SetPrivileged(root bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unprivileged = !root
}

// Now implements [driver.Clock].
func (s *Sim) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// Sleep implements [driver.Clock]. It moves the clock on and returns at once.
func (s *Sim) Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.now.Add(d)
	for len(s.queue) > 0 && !s.queue[0].at.After(end) {
		next := s.queue[0]
		s.queue = s.queue[1:]
		s.pass(next.at.Sub(s.now))
		_, _ = s.run(next.argv) // nobody reads what a detached command says
	}
	s.pass(end.Sub(s.now))
	return nil
}

// Run implements [driver.Runner] for rcctl, the scripts in /etc/rc.d, and the
// ps, kill and sh commands of package rcd.
func (s *Sim) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	if ctx.Err() != nil {
		return driver.Output{}, ctx.Err()
	}
	s.spawned.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.run(argv)
}

// Rcctl runs rcctl as an administrator would.
func (s *Sim) Rcctl(args ...string) driver.Output {
	out, err := s.Run(context.Background(), append([]string{"rcctl"}, args...)...)
	if err != nil {
		return driver.Output{Stderr: err.Error(), Code: 1}
	}
	return out
}

func (s *Sim) run(argv []string) (driver.Output, error) {
	c := &call{Sim: s}
	if c.booting = len(argv) > 2 && argv[0] == "/usr/bin/env" && argv[1] == "INRC=1"; c.booting {
		argv = argv[2:]
	}
	line := strings.Join(argv, " ")
	var code int
	switch {
	case len(argv) > 0 && filepath.Base(argv[0]) == "rcctl":
		code = c.rcctl(argv[1:])
	case len(argv) == 2 && filepath.Dir(argv[0]) == rcconf.ScriptDir:
		code = c.runScript(filepath.Base(argv[0]), argv[1], false)
	case strings.HasSuffix(line, " ps -Aww -o ucomm=,pid=,ppid=,pgid=,rtable=,lstart=,command="):
		c.ps()
	case strings.HasPrefix(line, "/bin/kill -s "):
		code = c.kill(argv[2], argv[3:])
	case len(argv) > 4 && argv[0] == "/bin/sh" && strings.HasSuffix(argv[2], `(sleep 1; exec "$@") &`):
		s.queue = append(s.queue, queued{s.now.Add(time.Second), argv[4:]})
	default:
		return driver.Output{}, fmt.Errorf("rcdsim does not simulate %q", argv)
	}
	return driver.Output{Stdout: c.stdout.String(), Stderr: c.stderr.String(), Code: code}, c.err
}

// call is one command under way.
type call struct {
	*Sim
	stdout, stderr strings.Builder
	booting        bool  // INRC is set, so a start does not look for a running daemon
	err            error // a fault of the real file system
}

func (c *call) println(text string) { c.stdout.WriteString(text + "\n") }

// fail complains, and gives the exit status 1.
func (c *call) fail(format string, args ...any) int {
	fmt.Fprintf(&c.stderr, format+"\n", args...)
	return 1
}

func (c *call) conf() rcconf.Values {
	return rcconf.Parse(c.text(rcconf.Defaults), c.text(rcconf.Local))
}

type countingFS struct {
	host.FS
	sim *Sim
}

func (f countingFS) Write(files []driver.File) []error {
	for _, file := range files {
		if file.Path == rcconf.Local {
			f.sim.rewrites.Add(1)
		}
	}
	return f.FS.Write(files)
}

type lookup struct {
	host.Lookup
	sim *Sim
}

func (l lookup) User(name string) (int, error)  { return os.Getuid(), l.find("user", name) }
func (l lookup) Group(name string) (int, error) { return os.Getgid(), l.find("group", name) }

func (l lookup) find(kind, name string) error {
	l.sim.mu.Lock()
	defer l.sim.mu.Unlock()
	if !slices.Contains(l.sim.users, name) && (kind != "group" || name != "wheel") {
		return fmt.Errorf("no such %s: %q", kind, name)
	}
	return nil
}

type prober struct{ sim *Sim }

func (p prober) Ready(ctx context.Context, unit driver.Unit, probe driver.Probe) error {
	if len(probe.Exec) == 0 {
		return host.Prober{}.Ready(ctx, unit, probe)
	}
	return p.Check(ctx, unit, probe.Exec)
}

func (p prober) Check(_ context.Context, _ driver.Unit, command []string) error {
	p.sim.mu.Lock()
	defer p.sim.mu.Unlock()
	switch behavior := p.sim.behavior(Process{Argv: command}); {
	case !behavior.Exits:
		return fmt.Errorf("%s does not exit", command[0])
	case behavior.Code != 0:
		return fmt.Errorf("%s: exit status %d: %s", command[0], behavior.Code, behavior.Log)
	}
	return nil
}
