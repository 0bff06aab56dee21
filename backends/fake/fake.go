// Package fake is a service manager in memory, for testing programs that use
// svckit. It keeps state and fails as a real one does, touches no disk, and waits
// for no real time.
//
//	b := fake.New()
//	b.Add("salt-minion")
//	b.Inject("salt-minion", fake.Fault{CrashAfter: 300 * time.Millisecond})
//	_, err := svc.New(b).Ensure(ctx, svc.Spec{Name: "salt-minion"}) // svc.ErrNotRunning
package fake

import (
	"slices"
	"sync"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// Backend is a host and its service manager. It is safe for concurrent use.
type Backend struct {
	mu       sync.Mutex
	now      time.Time
	lastPID  int
	added    map[string][]string // what someone else installed, with its command
	loaded   map[string]driver.Definition
	services map[string]*service
	faults   map[string]Fault
	programs map[string]func(argv []string) Fault
	missing  map[string]bool
	calls    []Call
	disk     *disk
}

// New gives a host with no services and no files.
func New() *Backend {
	return &Backend{
		now:      time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC),
		lastPID:  100,
		added:    map[string][]string{},
		loaded:   map[string]driver.Definition{},
		services: map[string]*service{},
		faults:   map[string]Fault{},
		programs: map[string]func([]string) Fault{},
		missing:  map[string]bool{},
		disk:     newDisk(),
	}
}

// Add installs a service as a package would: stopped, disabled, and not
// svckit's. It also serves as the template for name@instance. The command is
// optional.
func (b *Backend) Add(name string, command ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.added[name] = command
	b.disk.Write([]driver.File{{Path: vendorDir + "/" + name, Data: []byte(name), Mode: 0o644}})
}

// Fault is a way for a service to go wrong. The zero value is a healthy service.
type Fault struct {
	StartFails bool          // the start itself fails
	CrashAfter time.Duration // it exits this long after each start
	ExitCode   int           // of a failed start or a crash; the default is 1
	Log        string        // a line that it writes at each start
	Hangs      bool          // starting and stopping use up their time limit
	Denied     bool          // every change is refused with ErrPermission
	NotReady   bool          // it runs, but fails its probe
	CheckFails bool          // its Spec's Check fails

	// With IfFile, the fault applies only when that file holds the text Contains
	// at the moment of the start, reload or check. "{instance}" is filled in.
	IfFile   string
	Contains string
}

// Inject gives a service, or every instance of a template, a fault from its next
// start on. It replaces any earlier one.
func (b *Backend) Inject(name string, fault Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults[name] = fault
}

// Program decides by its arguments how each run of the program at path goes.
// The function may call ReadFile, and no other method.
func (b *Backend) Program(path string, behave func(argv []string) Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.programs[path] = behave
}

// Without makes the host lack some users, groups or programs. It has all others.
func (b *Backend) Without(names ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		b.missing[name] = true
	}
}

// Kill ends a service's process as SIGKILL would.
func (b *Backend) Kill(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.services[name]; s != nil && s.state == driver.Running {
		s.exit(b.now, driver.Exit{Signal: 9})
	}
}

// Advance lets time pass, in which services crash and are respawned.
func (b *Backend) Advance(d time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(d)
}

// Process is a running service.
type Process struct {
	Name string
	PID  int
	Argv []string
	Env  map[string]string
}

// Processes lists what is running, by name.
func (b *Backend) Processes() []Process {
	b.mu.Lock()
	defer b.mu.Unlock()
	var running []Process
	for _, s := range b.sorted() {
		if s.state == driver.Running {
			running = append(running, s.process)
		}
	}
	return running
}

// Call is a changing request that the manager received.
type Call struct {
	Op   driver.Op
	Name string
}

// String gives text such as "start salt-minion".
func (c Call) String() string { return string(c.Op) + " " + c.Name }

// Calls lists the changing requests so far, in order.
func (b *Backend) Calls() []Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls)
}

// WriteFile writes a file as someone other than svckit would, with mode 0644.
func (b *Backend) WriteFile(path, content string) {
	b.disk.Write([]driver.File{{Path: path, Data: []byte(content), Mode: 0o644}})
}

// ReadFile gives a file's content, or [io/fs.ErrNotExist].
func (b *Backend) ReadFile(path string) (string, error) { return b.disk.content(path) }

// Files lists every file and directory, sorted.
func (b *Backend) Files() []string { return b.disk.paths() }
