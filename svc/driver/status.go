package driver

import (
	"fmt"
	"time"
)

// State is what a service is doing.
type State string

// The states that a manager reports.
const (
	Running      State = "running"
	Starting     State = "starting"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	Failed       State = "failed" // it ended badly, or waits to be respawned
	Idle         State = "idle"   // a finished oneshot, or a job that waits for its trigger
	NotInstalled State = "not-installed"
)

// Status is what a manager knows about a service. Installed, running and
// enabled are separate facts.
type Status struct {
	// ID is the manager's name for it. For an alias it is the real name.
	ID    string
	State State

	// Installed is whether a definition exists, even under a mask. A service
	// can go on running without one.
	Installed bool

	// Source is the file that defines it, where there is one. Backends may
	// leave it out unless the Unit has Exec.
	Source string

	// Active is whether a stop would change anything: it has a process, is about
	// to be respawned, or is held ready by the manager. Failed and Active
	// together are a crash loop.
	Active bool

	// Enabled is whether it starts at boot. For a service that is not installed,
	// a backend gives what would hold once its Files were written.
	Enabled bool

	// PartlyEnabled is neither enabled nor disabled: enabled until the next
	// boot only, say, or for only some of the targets that its definition names.
	PartlyEnabled bool

	// Static is set when enabling and disabling have no effect on it.
	Static bool

	Masked bool

	// Oneshot is set on a stopped or idle service that is meant to run to an end.
	// Managers forget that such a service has run, so svckit records it.
	Oneshot bool

	// NoReload is set when the manager knows that it cannot be reloaded. It needs
	// [Full] and [Unit.Reloads].
	NoReload bool

	// Triggers are the active sockets, timers and the like that can start it.
	// Backends may leave them out while it runs.
	Triggers []string

	PID int

	// Restarts counts the manager's own respawns since the last deliberate start.
	Restarts int

	// RunID changes with every new process, and is not reused after a boot. It is
	// empty when there is none. It needs [Full].
	RunID string

	// Since is when this run began, if known. It needs [Full].
	Since time.Time

	// Exit is how the last run ended, if known. It needs [Full].
	Exit *Exit

	// Self is set when the calling process runs inside it. It needs [Full].
	Self bool

	// Detail is the manager's own words, such as "active (running)". For a
	// service that is not installed it may say where the backend looked.
	Detail string
}

// Exit is how a process ended.
type Exit struct {
	Code   int // the exit status, unless a signal ended it
	Signal int
}

func (e Exit) String() string {
	if e.Signal != 0 {
		return fmt.Sprintf("signal %d", e.Signal)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}
