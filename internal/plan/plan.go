package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// Step is a change to the host: a [driver.Op], or one of these.
type Step = driver.Op

// Steps that are not the manager's.
const (
	Install  Step = "install"
	Write    Step = "write"
	Rollback Step = "rollback"
)

// Change is the plan for one Set.
type Change struct {
	Set    *Set
	Work   []*Work
	Writes []*FileWrite

	// Journal is the set's journal with this plan added. It is nil when no file
	// is to be written and none was left half done.
	Journal *state.Journal
}

// Work is the plan for one Unit.
type Work struct {
	*Unit
	Set    *Set
	Status driver.Status

	// Err is a failure that is known beforehand. With it, or with Skipped, the
	// unit and its record are left alone.
	Err     error
	Skipped string
	Notes   []string

	// Steps are in the order in which they are taken. Run is the one among them
	// that gives the process new inputs, if there is one.
	Steps []Step
	Run   driver.Op

	// Verify says that the unit must be seen to run, for at least Window.
	Verify bool
	Window time.Duration
	Ready  *driver.Probe
	Hasty  bool // passing says little about its health

	// Stale is set when it is active on other inputs than it should be.
	Stale bool

	// InChange is set when it reads something that is changing, so that its
	// failure speaks against the change.
	InChange bool

	// Broken is set when it was failing before the change.
	Broken bool

	Leaving bool // it is stopped and its record goes
	Undoing bool // only our changes to it go
	Passive bool // its files and record belong to another Spec

	Writes   []*FileWrite
	Released []string // paths that stop being ours

	// Record is what must be stored before the first step.
	Record state.Service

	expected bool // to be installed by another's prerequisite
	stored   state.Service
	final    state.Service           // the lists and flags once all is done
	inputs   map[string]input        // what it should run with
	before   map[string]state.Digest // what it runs with
	changed  []string                // where those two differ
}

// Has reports whether step is planned.
func (w *Work) Has(step Step) bool { return slices.Contains(w.Steps, step) }

// Admitted reports whether anything may be done to the unit.
func (w *Work) Admitted() bool { return w.Err == nil && w.Skipped == "" }

// planner holds what the sets of one plan must agree on.
type planner struct {
	*Facts
	replanned map[string]bool       // IDs whose records this plan replaces
	holders   map[string]bool       // the paths in all other records
	files     map[string]*FileWrite // by path; nil for one that is as wanted
	content   map[string]state.Content
	order     []Step
}

// Make plans sets that do not depend on each other.
func Make(facts *Facts, sets []*Set) []*Change {
	p := &planner{
		Facts:     facts,
		replanned: map[string]bool{},
		files:     map[string]*FileWrite{},
		content:   map[string]state.Content{},
		order:     Order(facts.Traits),
	}
	changes := make([]*Change, len(sets))
	for i, set := range sets {
		changes[i] = &Change{Set: set}
		for _, unit := range set.Units {
			w := p.admit(set, unit)
			p.replanned[w.ID] = w.Admitted() && !w.Passive && (w.Leaving || w.Undoing || w.Owned() || !w.stored.Owned)
			changes[i].Work = append(changes[i].Work, w)
		}
	}
	for _, change := range changes {
		p.plan(change)
	}
	return changes
}

func (p *planner) plan(c *Change) {
	open := p.Journals[c.Set.Name]
	var admitted []*Work
	for _, w := range c.Work {
		if !w.Admitted() {
			continue
		}
		p.planFiles(w)
		p.compareInputs(w, open)
		p.planSteps(w)
		if w.Admitted() {
			admitted = append(admitted, w)
		} else {
			w.Steps, w.Run, w.Writes, w.Verify = nil, "", nil, false
		}
	}
	for _, w := range admitted {
		c.claimWrites(w)
	}
	if len(c.Writes) > 0 || open != nil && slices.ContainsFunc(admitted, func(w *Work) bool { return !w.Passive }) {
		c.Journal = p.journal(open, c.Writes, admitted)
	}
	if open != nil && open.Refresh && c.Journal != nil && len(admitted) > 0 {
		// The run that wrote the files may have ended before it told the manager.
		admitted[0].add(driver.Refresh)
	}
	markChange(c.Journal, admitted)
	for _, w := range admitted {
		w.leaveToSupervisor()
		p.recordAhead(w)
		p.orderSteps(w)
	}
}

// journal adds a plan to what an earlier run left open. What that run saw stays
// the state to go back to.
func (p *planner) journal(open *state.Journal, writes []*FileWrite, admitted []*Work) *state.Journal {
	journal := &state.Journal{Runs: map[string]state.Run{}}
	known := map[string]bool{}
	if open != nil {
		journal.Earlier, journal.Refresh = slices.Clone(open.Earlier), open.Refresh
		maps.Copy(journal.Runs, open.Runs)
		for _, file := range open.Earlier {
			known[file.Path] = true
		}
	}
	for _, write := range writes {
		journal.Refresh = journal.Refresh || p.cached(write.New.Path)
		if write.Undo && !known[write.Old.Path] {
			journal.Earlier = append(journal.Earlier, write.Old)
		}
	}
	// A rollback must not bring back the files of an instance that has gone.
	gone := map[string]bool{}
	for _, w := range admitted {
		for _, path := range w.Released {
			gone[path] = gone[path] || w.Leaving
		}
	}
	journal.Earlier = slices.DeleteFunc(journal.Earlier, func(file driver.File) bool { return gone[file.Path] })
	for _, w := range admitted {
		_, kept := open.Kept(w.ID, w.Status)
		if kept || w.Status.Active && !w.Leaving && (open == nil || len(open.Earlier) == 0) {
			journal.Runs[w.ID] = state.Run{ID: w.Status.RunID, Inputs: w.before}
		}
	}
	return journal
}

// markChange sets InChange on the units that read anything that is changing for
// one of them.
func markChange(journal *state.Journal, admitted []*Work) {
	changing := map[string]bool{}
	if journal != nil {
		for _, file := range journal.Earlier {
			changing[file.Path] = true
		}
	}
	for _, w := range admitted {
		for _, key := range w.changed {
			changing[key] = true
		}
	}
	for _, w := range admitted {
		w.InChange = w.Set.Force != "" || len(w.changed) > 0
		for key := range w.inputs {
			w.InChange = w.InChange || changing[key]
		}
	}
}

// Pending reports whether the change needs the lock.
func (c *Change) Pending() bool {
	return c.Journal != nil || slices.ContainsFunc(c.Work, func(w *Work) bool {
		if !w.Admitted() || len(w.Steps) > 0 || w.Passive {
			return w.Admitted() && len(w.Steps) > 0
		}
		record := w.Record
		if !w.Stale {
			record = w.Planned(record)
		}
		return !w.Final(record).Same(w.stored)
	})
}
