package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// queueGrace is how long a queued restart may take before it counts as lost.
const queueGrace = 2 * time.Minute

// input is something that a process reads when it starts.
type input struct {
	state.Content
	reloadable bool // a reload is enough for a change to it
}

func (w *Work) reloadable(path string) bool {
	return w.Set.ReloadOnChange && path != w.Expand(w.EnvFile) && (!w.Owned() || path != w.Expand(w.Exec[0]))
}

// compareInputs finds where a unit's process differs from what it should be.
func (p *planner) compareInputs(w *Work, open *state.Journal) {
	if w.Leaving {
		return
	}
	p.addWatched(w)

	w.before = w.stored.Inputs
	run, kept := open.Kept(w.ID, w.Status)
	if kept && !w.Passive {
		w.before = run.Inputs
	}
	if len(w.Writes) > 0 {
		w.before = clone(w.before)
	}
	for _, write := range w.Writes {
		path, old := write.Old.Path, p.Key.File(write.Old)
		switch recorded, ok := w.before[path]; {
		case !write.Rewrites():
		case !w.Status.Active && write.Old.Type == driver.Absent:
			delete(w.before, path) // a first install changes nothing that ran
		case !ok:
			w.before[path] = old.Digest()
		case !kept && !old.Matches(recorded):
			// Someone changed the file, and may have restarted the service on it.
			w.before[path] = state.Unknown
		}
	}

	if w.Set.HandsOff && w.Undoing {
		return
	}
	for key, input := range w.inputs {
		if recorded, ok := w.before[key]; ok && !input.Matches(recorded) || input.Content == state.Changing {
			w.changed = append(w.changed, key)
		}
	}
	for key, recorded := range w.stored.Inputs {
		// A restart stays owed for an input that the Spec has stopped naming.
		if _, named := w.inputs[key]; !named && recorded == state.Unknown {
			w.changed = append(w.changed, key)
		}
	}
	if queued := w.stored.Queued; queued.RunID != "" && queued.RunID == w.Status.RunID && p.Now.Sub(queued.At) > queueGrace {
		w.changed = append(w.changed, "queued restart")
	}
	w.Stale = len(w.changed) > 0 && w.Status.Active && w.Status.State != driver.Stopping
}

// addWatched adds the inputs that svckit does not write.
func (p *planner) addWatched(w *Work) {
	watched := w.Watched
	switch {
	case w.Undoing:
		return
	case w.Passive:
		watched = slices.Collect(maps.Keys(w.stored.Inputs))
	}
	for _, path := range watched {
		if _, written := w.inputs[path]; written {
			continue
		}
		seen, ok := p.Content[path]
		if !ok || seen.Err != nil {
			seen.Value = state.Unreadable
		}
		w.inputs[path] = input{seen.Value, w.reloadable(path) && !p.cached(path)}
	}
	for i, finding := range p.Findings[w.Set] {
		content := state.Version(finding.Value.Version)
		switch {
		case finding.Err != nil:
			content = state.Unreadable
		case !finding.Value.Met:
			content = state.Changing
		case finding.Value.Version == "":
			continue
		}
		w.inputs[w.Set.Requires[i].Input()] = input{Content: content}
	}
}

func clone(digests map[string]state.Digest) map[string]state.Digest {
	copied := make(map[string]state.Digest, len(digests))
	maps.Copy(copied, digests)
	return copied
}

// recordAhead makes the record that holds whenever the run ends: it claims each
// path before it is written, and owes a restart for each input that will change.
func (p *planner) recordAhead(w *Work) {
	record := w.stored
	if record.Name == "" || !w.Passive && !w.Leaving && !w.Undoing {
		record.Name, record.Instance = w.Name, w.Instance
	}
	record.Masked = record.Masked || w.Has(driver.Mask)
	if w.Passive || w.Leaving {
		w.Record = record
		return
	}
	if !w.Undoing {
		if record.Owner == "" {
			record.Adopted = w.Status.Installed && (w.Status.Active || w.Status.Enabled && w.Generated == nil)
		}
		named := record.Owner != "" && record.Owner != DefaultOwner
		if w.Instance != "" && named && w.Set.Owner != "" && record.Owner != w.Set.Owner && w.Set.Prune != PruneAll {
			w.Notes = append(w.Notes, fmt.Sprintf("it belongs to the owner %q; one run with prune: all takes it over", record.Owner))
		} else {
			record.Owner = cmp.Or(w.Set.Owner, record.Owner)
		}
		record.Owned = record.Owned || w.Owned()
	}
	for _, path := range w.final.Definition {
		record.Definition = with(record.Definition, path)
	}
	for _, path := range w.final.Files {
		record.Files = with(record.Files, path)
	}
	record.Inputs = clone(record.Inputs)
	for key, input := range w.inputs {
		if _, ok := record.Inputs[key]; !ok && input.Content != state.Unreadable {
			record.Inputs[key] = input.Digest()
		}
	}
	for _, write := range w.Writes {
		if path := write.New.Path; write.Rewrites() && (write.Undo || write.Release) {
			record.Inputs[path] = state.Unknown
		} else if write.Rewrites() {
			record.Inputs[path] = w.inputs[path].Digest()
		}
	}
	w.Record = record
}

// Baseline gives the stored record with a digest for each watched path that has
// none, so that a write by an earlier Spec of the same run counts as a change.
func (w *Work) Baseline(facts *Facts) state.Service {
	if w.Passive || w.Leaving || w.Undoing || len(w.Watched) == 0 {
		return w.stored
	}
	record := w.stored
	record.Name, record.Instance, record.Inputs = w.Name, w.Instance, clone(record.Inputs)
	for _, path := range w.Watched {
		if _, ok := record.Inputs[path]; !ok && facts.Content[path].Err == nil {
			record.Inputs[path] = facts.Content[path].Value.Digest()
		}
	}
	return record
}

// runningOn gives record with each input that content knows brought up to date.
// No restart stays owed for one that it does not know.
func runningOn(record state.Service, content func(key string) (state.Content, bool)) state.Service {
	inputs := make(map[string]state.Digest, len(record.Inputs))
	for key, digest := range record.Inputs {
		now, known := content(key)
		if known && !now.Matches(digest) {
			digest = now.Digest()
		}
		if known || digest != state.Unknown {
			inputs[key] = digest
		}
	}
	record.Inputs = inputs
	return record
}

// Planned gives record as it is for a process that runs on what the plan saw.
// A file that has changed since then must still count as changed.
func (w *Work) Planned(record state.Service) state.Service {
	return runningOn(record, func(key string) (state.Content, bool) {
		input, named := w.inputs[key]
		return input.Content, named
	})
}

// Final gives record without what was only needed while the change was under way.
func (w *Work) Final(record state.Service) state.Service {
	switch {
	case w.Passive:
		return record
	case w.Leaving:
		return state.Service{}
	}
	inputs := clone(record.Inputs)
	maps.DeleteFunc(inputs, func(key string, digest state.Digest) bool {
		_, named := w.inputs[key]
		return digest != state.Unknown && (!named || slices.Contains(w.Released, key))
	})
	if w.Undoing {
		return state.Service{Name: w.Name, Instance: w.Instance, Inputs: inputs}
	}
	record.Inputs = inputs
	record.Definition, record.Files, record.Dropped = w.final.Definition, w.final.Files, w.final.Dropped
	return record
}

// Changing reports whether any of the unit's inputs differ from its record.
func (w *Work) Changing() bool { return len(w.changed) > 0 }

// Owing gives record with a restart owed for a requirement about to be met.
func (w *Work) Owing(record state.Service, requirement Requirement) state.Service {
	record.Name, record.Instance, record.Inputs = w.Name, w.Instance, clone(record.Inputs)
	record.Inputs[requirement.Input()] = state.Unknown
	return record
}

// Reads reports whether path is one of the unit's inputs.
func (w *Work) Reads(path string) bool {
	_, ok := w.inputs[path]
	return ok || w.stored.Inputs[path] != ""
}

// Restored gives record for a unit that kept its run through a rollback.
func Restored(record state.Service, run state.Run) state.Service {
	record.Inputs = clone(record.Inputs)
	maps.Copy(record.Inputs, run.Inputs)
	return record
}
