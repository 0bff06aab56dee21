// Package plan turns what is wanted and what was observed into steps. It does
// no I/O, so a dry run and a real run share every decision.
package plan

import (
	"context"
	"io/fs"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// Goal is what should become of a set's units.
type Goal string

// The goals.
const (
	Running Goal = "running"
	Stopped Goal = "stopped"
	Masked  Goal = "masked"
	Keep    Goal = "keep"
	Absent  Goal = "absent"

	// Undone takes back what svckit did: it is Absent for a service that svckit
	// created, and gives any other its earlier files.
	Undone Goal = "undone"
)

// Prune is which unlisted instances go.
type Prune int

// The choices for Prune.
const (
	PruneNone Prune = iota
	PruneOwned
	PruneAll
)

// DefaultOwner is the owner of a Spec that names none.
const DefaultOwner = "default"

// Set is one validated Spec: a service, or the instances of a template.
type Set struct {
	Spec string // the Spec's name, for reports
	Name string // of its journal; unique in the request

	Units []*Unit

	// Template is what the instances have in common. It is nil for one service.
	Template *driver.Unit

	// Owner is empty when the Spec only names a service and says nothing of its
	// definition, so that what other Specs wrote and recorded must stay.
	Owner string

	Goal  Goal
	Prune Prune

	// Boot is Enable, Disable or empty. BootAsked is set unless it only follows
	// from the Goal.
	Boot      driver.Op
	BootAsked bool

	// Force is Start, Restart or Reload when that is due whatever the state.
	Force driver.Op

	// HandsOff forbids the restart that a change would cause.
	HandsOff bool

	IfInstalled    bool
	Unmask         bool
	ReloadOnChange bool

	// Supervised is set when the caller keeps watching and probing, so that a run
	// need wait only for what it changes.
	Supervised bool

	Settle                   time.Duration
	BatchCount, BatchPercent int

	Requires []Requirement

	// After are dealt with first, and their failure skips this set. Behind only
	// come first: they write what it watches.
	After, Behind []*Set
}

// Unit is one service of a Set.
type Unit struct {
	driver.Unit

	Files   []*File  // instances share the ones without a placeholder
	Watched []string // paths that others write
	Check   []string
	Ready   *driver.Probe

	// Generated and Missing come from the backend's Render.
	Generated []driver.File
	Missing   error

	// Pruned is set on an instance that its Spec no longer lists.
	Pruned bool

	// New is set once this run has installed the service's package.
	New bool

	// What a supervisor knows: it has seen the unit before, has had to start it
	// again and again, or wants nothing done to it just now.
	Known, Ailing bool
	Held          error

	// AsItIs is set by LeaveDefinition.
	AsItIs bool
}

// LeaveDefinition has the unit run on the definition that is on disk. It keeps
// only what its check and its probe are run with.
func (u *Unit) LeaveDefinition() {
	u.Definition = driver.Definition{User: u.User, Group: u.Group, Dir: u.Dir, Env: u.Env, EnvFile: u.EnvFile}
	u.AsItIs = true
}

// File is a file that a Spec asks for.
type File struct {
	Asked string // the path as given
	Path  string // with its links followed
	Err   error  // why they could not be
	Data  []byte

	Unread error // why there is no Data

	Mode         fs.FileMode // zero keeps an existing file's
	NewMode      fs.FileMode // for a file that does not exist
	Owner, Group string
	GroupOfDir   bool
	Secret       bool // never shown, whatever its mode
}

// Requirement is a prerequisite of a Set.
type Requirement struct {
	Name  string
	Check func(ctx context.Context, installed bool) (Finding, error)
	Meet  func(ctx context.Context) error
}

// Finding is the state of a Requirement.
type Finding struct {
	Met     bool
	Version string
	Note    string
}

// Input is the key of the requirement in a record. It cannot be a path.
func (r Requirement) Input() string { return requirementPrefix + r.Name }

const requirementPrefix = "requires:"

// Removes reports whether the goal is for the units to go.
func (g Goal) Removes() bool { return g == Absent || g == Undone }
