// Package state keeps what svckit must remember between runs. The files and
// their format are described in docs/state.md.
package state

import (
	"maps"
	"slices"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// Service is the record of one service. Records are values: replace a map or a
// slice instead of changing it.
type Service struct {
	Name     string `json:"name"`
	Instance string `json:"instance,omitempty"`
	Owner    string `json:"owner,omitempty"`

	// Inputs is what its process started with, by path or prerequisite.
	Inputs map[string]Digest `json:"inputs,omitempty"`

	// Definition and Files are the paths that a backend and a Spec asked for.
	Definition []string `json:"definition,omitempty"`
	Files      []string `json:"files,omitempty"`

	// Dropped are Files that its Spec no longer names, as they were left.
	Dropped map[string]Digest `json:"dropped,omitempty"`

	Owned    bool    `json:"owned,omitempty"`    // the whole definition is ours
	Adopted  bool    `json:"adopted,omitempty"`  // it was in use before us
	Masked   bool    `json:"masked,omitempty"`   // by us
	Finished string  `json:"finished,omitempty"` // the boot in which a oneshot ended well
	Trouble  Trouble `json:"trouble,omitempty"`
	Queued   Queued  `json:"queued,omitzero"`
}

// Trouble is why an instance last failed.
type Trouble string

const (
	// Suspect ran until a change restarted it. It goes first the next time.
	Suspect Trouble = "suspect"
	// Broken failed with no change to blame. It does not hold up a rollout.
	Broken Trouble = "broken"
)

// Queued is a restart that was asked for and not waited for.
type Queued struct {
	RunID string    `json:"run_id"` // the run that it should end
	At    time.Time `json:"at"`
}

// needed reports whether s says anything that a later run could use.
func (s Service) needed() bool {
	return s.Instance != "" && s.Owner != "" || s.Masked || s.Finished != "" ||
		len(s.Inputs)+len(s.Definition)+len(s.Files)+len(s.Dropped) > 0
}

// Same reports whether storing one record in place of the other changes nothing.
func (s Service) Same(o Service) bool {
	if !s.needed() || !o.needed() {
		return s.needed() == o.needed()
	}
	return s.Name == o.Name && s.Instance == o.Instance && s.Owner == o.Owner &&
		maps.Equal(s.Inputs, o.Inputs) && maps.Equal(s.Dropped, o.Dropped) &&
		slices.Equal(s.Definition, o.Definition) && slices.Equal(s.Files, o.Files) &&
		s.Owned == o.Owned && s.Adopted == o.Adopted && s.Masked == o.Masked &&
		s.Finished == o.Finished && s.Trouble == o.Trouble &&
		s.Queued.RunID == o.Queued.RunID && s.Queued.At.Equal(o.Queued.At)
}

// Journal is a change to one set's files that has begun and not ended.
type Journal struct {
	// Earlier are the files to go back to.
	Earlier []driver.File `json:"earlier,omitempty"`

	// Runs are the units, by ID, that were active when the change began or that
	// it has touched since.
	Runs map[string]Run `json:"runs,omitempty"`

	// Refresh is whether the change includes files that the manager caches.
	Refresh bool `json:"refresh,omitempty"`
}

// Run is a unit's process from before a change.
type Run struct {
	ID     string            `json:"id,omitempty"`
	Inputs map[string]Digest `json:"inputs,omitempty"`

	// Touched is set before the unit is started, restarted or reloaded.
	Touched bool `json:"touched,omitempty"`
}

// Kept gives a unit's run if it has seen nothing of the change. j may be nil.
func (j *Journal) Kept(id string, status driver.Status) (Run, bool) {
	if j == nil {
		return Run{}, false
	}
	run, ok := j.Runs[id]
	return run, ok && !run.Touched && status.Active && run.ID == status.RunID
}

// Originals is the host as it was before svckit first wrote to it.
type Originals struct {
	Files map[string]driver.File `json:"files,omitempty"` // Absent for a file that we created
	Dirs  []string               `json:"dirs,omitempty"`  // those that we created
}
