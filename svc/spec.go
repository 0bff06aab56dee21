package svc

import (
	"context"
	"io/fs"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// MaxServices is the most services, counting each instance, in one request.
const MaxServices = 100_000

// MaxFileSize is the size of the largest [File], in bytes.
const MaxFileSize = 64 << 20

// Spec says what one service, or one set of instances, should be. With only a
// Name it means running and enabled, and leaves alone whatever another Spec
// wrote for that service.
//
// In a Spec with instances, "{instance}" stands for the id in the Definition,
// Files, RestartOn, Check and Ready.
type Spec struct {
	// Name is the manager's own name for the service, or "template@instance".
	Name string

	// Names replaces Name on the backends that it lists.
	Names map[string]string

	// State is Running (the default), Stopped, Masked, Absent, Keep or Ignore.
	State State

	// Enabled says whether it starts at boot. By default it follows State.
	Enabled Toggle

	// IfInstalled skips a service that is not installed, instead of failing it.
	IfInstalled bool

	// Unmask allows a mask on the service to be lifted.
	Unmask bool

	// Definition says how it runs. Leave it empty for a service that someone
	// else installed.
	Definition

	// Definitions replaces Definition on the backends that it lists.
	Definitions map[string]Definition

	// Instances makes Name a template, with one service for each id. An empty
	// list that is not nil is a set without instances.
	Instances []string

	// Prune says which instances to remove when they are not in Instances.
	Prune Prune

	// Owner keeps programs from pruning each other's instances. Empty is the
	// same owner as "default".
	Owner string

	// After names the Specs of the same request that are dealt with first. If
	// one of them fails, this one is skipped.
	After []string

	// Requires must hold before anything else is done to the service.
	Requires []Prerequisite

	// Files are kept as given. A change to one restarts the service.
	Files []File

	// RestartOn lists files and directories that others write. A change to one
	// restarts the service.
	RestartOn []string

	// ReloadOnChange reloads instead of restarting when only Files and RestartOn
	// have changed.
	ReloadOnChange bool

	// Check is a command that must pass, once Files are written, before the
	// service is started, restarted or reloaded.
	Check []string

	// Ready must pass before the service counts as running.
	Ready *Probe

	// Settle is how long the service must stay up. Nil means the Manager's.
	Settle *time.Duration

	// Batch is how many instances restart at once, after the first.
	Batch Batch
}

// Toggle is a setting that can also be left alone.
type Toggle int

// The values of a Toggle. The zero value is its field's default.
const (
	On Toggle = iota + 1
	Off
	AsIs
)

// Prune selects instances to remove. The zero value selects none.
type Prune int

const (
	// PruneOwned removes the instances recorded under the Spec's Owner.
	PruneOwned Prune = iota + 1
	// PruneAll also removes those that nobody recorded.
	PruneAll
)

// Batch is a count or a percentage of a set. The zero value is 25 percent.
type Batch struct {
	Count   int
	Percent int
}

// File is a file that a service reads. It is written atomically, and through a
// symlink at its path. What was there first is kept for [Manager.Remove].
type File struct {
	Path    string
	Content string

	// Source is a file to copy, instead of Content.
	Source string

	// Mode, Owner and Group default to those of the file that is there. A new
	// file belongs to the caller and has mode 0644, or the mode of Source, or
	// 0600 if it is the EnvFile.
	Mode  fs.FileMode
	Owner string
	Group string

	// GroupOfDir gives the file the group of its directory, instead of Group.
	GroupOfDir bool

	// Instance, if set, is the only instance that the file is for.
	Instance string
}

// Prerequisite is something that a service needs, such as its package. It is
// never rolled back. When Meet has run, or Version has changed, the service
// restarts.
type Prerequisite interface {
	// String identifies it in records and reports, such as "package nginx".
	String() string

	// Check changes nothing. A Spec's first Prerequisite, which is taken to bring
	// the service, is told whether that is installed. An error fails the service, or refuses the request if it is ErrInvalid.
	Check(ctx context.Context, host driver.Host, installed bool) (Finding, error)

	// Meet makes it hold.
	Meet(ctx context.Context, host driver.Host) error
}

// Finding is the result of checking a [Prerequisite].
type Finding struct {
	Met     bool
	Version string // what is there now; may be empty
	Note    string // something for the report
}

// Types that backends share with their users.
type (
	// Definition says how a service runs; see [driver.Definition].
	Definition = driver.Definition
	// Native holds settings that only one manager has; see [driver.Native].
	Native = driver.Native
	// Probe asks a service whether it works; see [driver.Probe].
	Probe = driver.Probe
	// Status is what a manager knows about a service; see [driver.Status].
	Status = driver.Status
	// State is what a service is doing, or should be.
	State = driver.State
	// LogOptions selects log lines; see [driver.LogOptions].
	LogOptions = driver.LogOptions
)

// States that a Spec can ask for and a Status can report.
const (
	Running = driver.Running
	Stopped = driver.Stopped
)

// States that only a Spec has.
const (
	Masked State = "masked" // stopped, and forbidden to start
	Absent State = "absent" // stopped, with all that svckit wrote for it removed
	Keep   State = "keep"   // neither started nor stopped
	Ignore State = "ignore" // not even restarted: only Requires and Files are seen to
)

// States that only a Status has.
const (
	Starting     = driver.Starting
	Stopping     = driver.Stopping
	Failed       = driver.Failed
	Idle         = driver.Idle // a finished oneshot, or a job that waits for its trigger
	NotInstalled = driver.NotInstalled
)

// The values of Definition.Restart.
const (
	RestartOnFailure = driver.RestartOnFailure
	RestartAlways    = driver.RestartAlways
	RestartNever     = driver.RestartNever
)
