// Package launchdsim is a stand-in for launchd and launchctl, so that code which
// manages macOS services can be tested on any Unix.
//
// It keeps jobs and overrides in memory and reads real plists under a root
// directory. No program is run: a test says how each would behave. Time is
// virtual, and passes when the backend sleeps or the test calls [Sim.Advance].
//
// Its answers follow Apple's manuals and published launchctl output. It is not
// macOS: [Quirks] covers the points on which those sources leave doubt.
package launchdsim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"sync"
	"time"

	"howett.net/plist"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/svc/driver"
)

// Dialect is a generation of launchctl's output and exit statuses.
type Dialect int

const (
	// Modern is macOS 14.3 and later, where every failed bootstrap is error 5.
	Modern Dialect = iota
	// Ventura is macOS 13, which tells root why a bootstrap failed.
	Ventura
	// Legacy is macOS 10.14 and 10.15, which print overrides as true and false,
	// and answer a bootout that is under way with 36.
	Legacy
)

// Dialects lists every Dialect.
func Dialects() []Dialect { return []Dialect{Modern, Ventura, Legacy} }

func (d Dialect) String() string { return [...]string{"modern", "ventura", "legacy"}[d] }

// Quirks are behaviours that some reports show, or that no source rules out.
type Quirks struct {
	LazyStart        bool // RunAtLoad and KeepAlive jobs wait for a kickstart
	KickstartHangs   bool // kickstart takes effect, but never returns
	BootoutWaits     bool // bootout returns only when the job has gone
	LabelLingers     bool // a label cannot be loaded for a second after it has gone
	BatchHidesErrors bool // a bootstrap of several plists exits 0 although some fail
	BatchStopsEarly  bool // a bootstrap of several plists ends at the first failure
	DisabledIsInert  bool // a loaded job that is disabled is not respawned, started or signalled
	LogsOpenAsUser   bool // a job with a UserName cannot create its log
	PrintChanged     bool // "print system" has a format that nobody has seen yet
}

// Options describe the simulated Mac and who is calling.
type Options struct {
	Dialect Dialect
	Quirks  Quirks

	User         bool // the caller is the user UID, and manages agents
	NoGUI        bool // that user is not logged in at the screen
	Unprivileged bool // the caller is that user, and manages daemons
}

// The account of the simulated user.
const (
	UID  = 501
	Home = "/Users/tester"
)

// Sim is one simulated Mac. It is a [driver.Runner] and a [driver.Clock], and is
// safe for concurrent use.
type Sim struct {
	opts  Options
	files host.FS

	mu          sync.Mutex
	now         time.Time
	events      []event
	jobs        map[address]*job
	overrides   map[address]bool // true is disabled
	goneAt      map[address]time.Time
	programs    map[string]func(Process) Behavior
	quarantined map[string]bool
	lastPID     int
	callerIn    int // the pid that the caller descends from
	calls       [][]string
}

// New gives a Mac with nothing loaded, whose files lie under root.
func New(root string, opts Options) *Sim {
	return &Sim{
		opts: opts, files: host.FS{Root: root}, now: time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC),
		jobs: map[address]*job{}, overrides: map[address]bool{}, goneAt: map[address]time.Time{},
		programs: map[string]func(Process) Behavior{}, quarantined: map[string]bool{}, lastPID: firstPID,
	}
}

// Backend gives a new backend that manages this Mac.
func (s *Sim) Backend() *launchd.Backend { return launchd.New(s.BackendOptions()) }

// BackendOptions are those of [Sim.Backend], for a test that wraps the Runner.
func (s *Sim) BackendOptions() launchd.Options {
	caller := &launchd.Caller{UID: UID, Home: Home}
	if s.privileged() {
		caller = &launchd.Caller{Home: "/var/root"}
	}
	return launchd.Options{User: s.opts.User, Root: s.files.Root, Runner: s, Clock: s, Caller: caller}
}

func (s *Sim) privileged() bool { return !s.opts.User && !s.opts.Unprivileged }

// Path gives the real name of a path on the simulated Mac.
func (s *Sim) Path(name string) string { return path.Join(s.files.Root, name) }

// ReadFile reads a file on the simulated Mac.
func (s *Sim) ReadFile(name string) ([]byte, error) { return os.ReadFile(s.Path(name)) }

// WriteFile writes a file on the simulated Mac, and the directories above it.
func (s *Sim) WriteFile(name string, data []byte, mode os.FileMode) error {
	return s.files.Write([]driver.File{{Path: name, Data: data, Mode: mode}})[0]
}

// Program installs an executable. Each time that a job runs it, behave says what
// it does; nil means that it stays up. behave may use ReadFile, WriteFile and
// Path, but no other method. A job whose program is missing exits with 78.
func (s *Sim) Program(name string, behave func(Process) Behavior) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[name] = behave
	if _, err := os.Stat(s.Path(name)); err == nil {
		return nil
	}
	return s.WriteFile(name, nil, 0o755)
}

// Install writes a plist as a package would, without loading it, and gives its
// path. keys are those of launchd.plist(5) besides Label.
func (s *Sim) Install(label string, keys map[string]any) (string, error) {
	all := map[string]any{"Label": label}
	maps.Copy(all, keys)
	data, err := plist.MarshalIndent(all, plist.XMLFormat, "\t")
	if err != nil {
		return "", err
	}
	name := s.plistDir() + "/" + label + ".plist"
	return name, s.WriteFile(name, data, 0o644)
}

func (s *Sim) plistDir() string {
	if s.opts.User {
		return Home + "/Library/LaunchAgents"
	}
	return "/Library/LaunchDaemons"
}

// Disable sets a label's override, as "launchctl disable" does.
func (s *Sim) Disable(label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.overrides[address{s.domains()[0], label}.override()] = true
}

// Quarantine gives a file the com.apple.quarantine attribute.
func (s *Sim) Quarantine(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quarantined[name] = true
}

// Job is what launchd holds under a label.
type Job struct {
	Loaded   bool
	Domain   string
	Disabled bool // by an override
	Runs     int  // since it was loaded
	Hangups  int  // how many SIGHUPs its process has survived
	Process       // zero unless it is running
}

// Job describes a label in the caller's scope.
func (s *Sim) Job(label string) Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := Job{Disabled: s.overrides[address{s.domains()[0], label}.override()]}
	if j := s.find(label); j != nil {
		view.Loaded, view.Domain, view.Runs = true, j.domain, j.runs
		if j.run != nil {
			view.Process, view.Hangups = j.run.Process, j.run.hangups
		}
	}
	return view
}

func (s *Sim) find(label string) *job {
	for _, domain := range s.domains() {
		if j := s.jobs[address{domain, label}]; j != nil {
			return j
		}
	}
	return nil
}

// Process gives the arguments and environment of a running process.
func (s *Sim) Process(pid int) (argv, env []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.owner(pid); j != nil {
		return slices.Clone(j.run.Argv), slices.Clone(j.run.Env)
	}
	return nil, nil
}

// Kill ends a process with SIGKILL.
func (s *Sim) Kill(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.owner(pid); j != nil {
		s.signal(j, sigKill)
	}
}

func (s *Sim) owner(pid int) *job {
	for _, j := range s.jobs {
		if j.run != nil && j.run.PID == pid {
			return j
		}
	}
	return nil
}

// RunInside makes the calling process a descendant of pid, as it is when a
// service runs svckit.
func (s *Sim) RunInside(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callerIn = pid
}

// Reboot ends every process, and loads the plists of the caller's scope that are
// not disabled. Pids begin again.
func (s *Sim) Reboot() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.jobs)
	s.events, s.lastPID, s.callerIn, s.now = nil, firstPID, 0, s.now.Add(time.Minute)
	entries, err := os.ReadDir(s.Path(s.plistDir()))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		for _, domain := range s.domains() {
			if s.exists(domain) && s.load(domain, s.plistDir()+"/"+entry.Name()) == 0 {
				break
			}
		}
	}
	s.advance(time.Second)
	return nil
}

// Calls gives the arguments of each launchctl call since the last ResetCalls.
func (s *Sim) Calls() [][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// ResetCalls forgets the calls so far.
func (s *Sim) ResetCalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = nil
}

// Run implements [driver.Runner]. It knows launchctl, the backend's uses of ps
// and xattr, and "sh -c" scripts whose commands are launchctl and sleep. A call
// that would block beyond the deadline of ctx fails at once.
func (s *Sim) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	if ctx.Err() != nil {
		return driver.Output{}, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name := path.Base(argv[0]); {
	case name == "launchctl":
		return s.launchctl(ctx, argv[1:])
	case name == "ps", name == "env" && slices.Contains(argv, "ps"):
		return driver.Output{Stdout: s.processTable()}, nil
	case name == "xattr" && s.quarantined[argv[len(argv)-1]]:
		return driver.Output{Stdout: "0081;00000000;;\n"}, nil
	case name == "xattr":
		return failure(1, "xattr: No such xattr"), nil
	case name == "sh" && len(argv) > 2 && argv[1] == "-c":
		return s.script(ctx, argv[2], argv[3:])
	}
	return driver.Output{}, fmt.Errorf("launchdsim: %s: %w", argv[0], exec.ErrNotFound)
}
