// Package driver is what a service manager's backend implements. Programs that
// only manage services import package svc instead.
//
// A backend holds what is particular to its manager and no policy: whether to
// act, in which order, and whether it worked are decided by package svc. Every
// method takes a batch and must be safe for concurrent use. Package svctest
// checks an implementation against this contract.
package driver

import (
	"context"
	"iter"
	"time"
)

// Backend speaks to one service manager. If it is also an [io.Closer], closing
// the Manager closes it.
type Backend interface {
	// Name is the backend's short name, such as "systemd".
	Name() string

	// Traits describes the manager. It is called once.
	Traits() Traits

	// Render names each unit and gives the files that define it, one result per
	// unit. It may read what is installed, but changes nothing and asks the
	// manager nothing.
	Render(units []Unit) []Rendering

	// Inspect gives the status of each unit, in order. A unit that does not
	// exist has the state NotInstalled and is no error. Inspect changes
	// nothing, needs no privilege, and accepts units without a Definition.
	Inspect(ctx context.Context, units []Unit, depth Depth) ([]Status, error)

	// Do applies op to each unit and waits for it, one result per unit. One
	// unit's failure does not hold up the others. Each unit gets its own
	// Timeout, counted from when work on it begins. An op that is already
	// true succeeds, and one that the manager lacks gives ErrUnsupported.
	// Units may come without a Definition: the installed one counts.
	Do(ctx context.Context, op Op, units []Unit) []error
}

// Rendering is a unit in its manager's terms.
type Rendering struct {
	// ID is the manager's name for the unit. It is the same with and without a
	// Definition, once that is installed, and two spellings of one service give
	// one ID. It is set even when Err is ErrNotInstalled.
	ID string

	// Files are regular files that carry the [Mark], links and settings. The
	// instances of a template may share a file, with the same content. A unit
	// that needs nothing written has none.
	Files []File

	// Err is ErrNotInstalled when the files derive from something that is
	// missing. Any other error refuses the request: ErrUnsupported for a
	// setting that the manager cannot honour, ErrInvalid for text that it
	// cannot carry or a name that collides with another in the batch.
	Err error
}

// Traits are the facts about a manager that policy depends on.
type Traits struct {
	// StateDir is where records go unless the user says otherwise.
	StateDir string

	// Note is a standing limit that every report repeats.
	Note string

	// Suffix is an ending that users may add to a full name, such as ".service".
	Suffix string

	// DefinitionDirs hold files that the manager reads only on [Refresh].
	DefinitionDirs []string

	// Boots is whether the manager can start services at boot.
	Boots bool

	// Masks is whether it implements [Mask] and [Unmask].
	Masks bool

	// StartFirst asks for units to be started before they are enabled.
	StartFirst bool

	// Poll is how often Inspect may be repeated while services settle. Zero
	// means that it is costly, and one look at the end must do.
	Poll time.Duration

	// BootID changes with every boot. Backends that set [Status.Oneshot] give it.
	BootID string

	// Host is the machine around the manager. Nil fields mean this machine.
	Host Host
}

// Depth is how much Inspect must find out.
type Depth int

const (
	// Brief may leave out the fields of Status that say they need Full.
	Brief Depth = iota
	// Full fills in everything that the manager knows.
	Full
)

// Op is a request to the manager.
type Op string

const (
	// Start starts a unit, enabled or not, and leaves its enablement as it is.
	// It waits out a stop, joins a start that is under way, and clears an
	// earlier failure that would block it. For a oneshot it waits for the end.
	Start Op = "start"
	// Stop ends a unit's processes so that the manager does not bring them back.
	Stop Op = "stop"
	// Restart gives a unit a new process on the definition that is on disk. It
	// starts a stopped unit and cuts short a pause between respawns.
	Restart Op = "restart"
	// QueueRestart arranges a Restart from outside the unit, about a second
	// later, and returns at once. The caller is running inside the unit.
	QueueRestart Op = "queue-restart"
	// Reload asks a running unit to read its configuration again.
	Reload Op = "reload"
	// Enable makes a unit start at boot, and does not start it now.
	Enable Op = "enable"
	// Disable keeps a unit from starting at boot, and does not stop it now.
	Disable Op = "disable"
	// Mask forbids a unit, installed or not, to be started by anyone.
	Mask Op = "mask"
	// Unmask lifts every mask on a unit.
	Unmask Op = "unmask"
	// Refresh tells the manager that files under [Traits.DefinitionDirs] were
	// written or removed for these units.
	Refresh Op = "refresh"
	// Forget drops what the manager keeps about a stopped unit that is going
	// away: its place at boot, failed state, run files and logs of the backend's
	// own. The unit's Files, if they still exist, are removed afterwards.
	Forget Op = "forget"
)

// Lister is a Backend that can find the instances of a template.
type Lister interface {
	// Instances gives the ids, as users write them, of the instances of the
	// named template that are active, enabled or have a definition of their own.
	Instances(ctx context.Context, template string) ([]string, error)
}

// LogReader is a Backend that can read what a service wrote.
type LogReader interface {
	// Logs yields a unit's lines, oldest first and without their newline. It
	// yields ErrUnsupported where the unit's output is not kept. Following ends
	// without an error when ctx does.
	Logs(ctx context.Context, unit Unit, opts LogOptions) iter.Seq2[string, error]
}

// LogOptions selects log lines.
type LogOptions struct {
	Lines  int  // how many of the most recent lines to give
	Follow bool // then give new lines as they come

	// Since leaves out older lines, where the log has times. It does not go with
	// Follow.
	Since time.Time
}

// Notifier is a Backend that learns of changes without polling.
type Notifier interface {
	// Notify calls changed with the ID of each unit whose run state may have
	// changed, until ctx ends. It calls it with "" once it is listening, and
	// whenever it may have missed something. The callback does not block.
	Notify(ctx context.Context, changed func(id string)) error
}

// BootRenderer is a Backend that can show enablement as files.
type BootRenderer interface {
	// RenderBoot gives the files that make the enabled units start at boot on a
	// host that has no other services, with the settings of all units in them.
	RenderBoot(enabled []Unit, settings []File) ([]File, error)
}
