package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// admit decides whether a unit may be touched at all, and in what role.
func (p *planner) admit(set *Set, unit *Unit) *Work {
	w := &Work{Unit: unit, Set: set, Ready: unit.Ready, Status: p.Status[unit], stored: p.Records[unit.ID]}
	if w.Status.State == driver.Stopped && w.Status.Oneshot && w.stored.Finished != "" && w.stored.Finished == p.Traits.BootID {
		w.Status.State = driver.Idle
	}
	w.Broken = w.stored.Trouble == state.Broken || unit.Ailing && w.stored.Trouble == ""
	if unit.Pruned || set.Goal.Removes() {
		p.admitRemoval(w)
		return w
	}
	w.Passive = w.onlyNamed()
	w.Err = p.admitService(w)
	return w
}

// onlyNamed reports whether the unit's Spec says nothing of how it is defined,
// where some other Spec may have: what that one wrote must not be undone.
func (w *Work) onlyNamed() bool {
	set, owner := w.Set, w.stored.Owner
	switch {
	case len(w.Generated) > 0 && !w.Status.Installed:
		return false // naming an instance is enough to create it
	case set.Owner == "":
		return true
	case !w.Empty() || !w.Native.Empty() || len(w.Files)+len(w.Watched)+len(set.Requires) > 0:
		return false
	}
	return w.stored.Owned || set.Template == nil && owner != "" && owner != set.Owner
}

func (p *planner) admitService(w *Work) error {
	set, status := w.Set, w.Status
	for _, finding := range p.Findings[set] {
		if err := p.tolerate(w, finding.Err); err != nil {
			return err
		}
		if finding.Err == nil && !finding.Value.Met {
			w.add(Install)
		}
		if finding.Value.Note != "" && w.Unit == set.Units[0] {
			w.Notes = append(w.Notes, finding.Value.Note)
		}
	}

	wantsUp := set.Goal == Running || set.Boot == driver.Enable || set.Force != ""
	if status.Masked && (wantsUp || w.Owned()) && !set.Unmask {
		return driver.Errorf(driver.ErrMasked, "masked; set unmask to lift the mask")
	}
	switch {
	case p.willExist(w), set.Goal == Masked:
	case set.IfInstalled && (wantsUp || !status.Active):
		w.Skipped = "not installed"
	case wantsUp && p.Installing:
		w.expected = true
		w.Notes = append(w.Notes, "not installed yet: taken to come with a package of this run")
	case wantsUp:
		return notInstalled(w)
	}
	if w.Skipped != "" || w.Passive {
		return nil
	}
	return p.guard(w)
}

// willExist reports whether a unit is installed once its files are written. An
// instance may come to exist through a link or a copy, but not through a
// setting or a drop-in, which is what a manager with a cache gives it.
func (p *planner) willExist(w *Work) bool {
	if w.Has(Install) || w.expected || w.Missing == nil && (w.Status.Installed || w.Owned()) {
		return true
	}
	return slices.ContainsFunc(w.Generated, func(file driver.File) bool {
		return file.Type != driver.Setting && file.Type != driver.Absent && !p.cached(file.Path)
	})
}

func notInstalled(w *Work) error {
	if w.Missing != nil {
		return w.Missing
	}
	if w.Status.Detail == "" {
		return driver.ErrNotInstalled
	}
	return fmt.Errorf("%w (%s)", driver.ErrNotInstalled, w.Status.Detail)
}

// guard refuses to overwrite or shadow a definition that is not ours, or to go
// on where a file's state is not known.
func (p *planner) guard(w *Work) error {
	source := w.Status.Source
	for _, file := range w.Generated {
		old := p.Disk[file.Path]
		if err := p.tolerate(w, old.Err); err != nil {
			return err
		}
		if old.Err == nil && !p.ours(w, old.Value) && !w.underMask(old.Value) {
			return driver.Errorf(driver.ErrForeign, "%s was not written by svckit; move it away, or use another name", file.Path)
		}
		if file.Path == source {
			source = ""
		}
	}
	if old := p.Disk[source]; w.Owned() && source != "" && (old.Err != nil || !p.ours(w, old.Value)) {
		return driver.Errorf(driver.ErrForeign,
			"%s already defines it and would be shadowed; leave out exec to use that, or use another name", source)
	}
	for _, file := range w.Files {
		old := p.Disk[file.Path]
		if err := p.tolerate(w, errors.Join(file.Err, old.Err)); err != nil {
			return err
		}
		if old.Value.Type == driver.Dir {
			return fmt.Errorf("%s is a directory", file.Asked)
		}
		if err := p.Owners[file].Err; err != nil && !p.Installing {
			return fmt.Errorf("%s: %w", file.Asked, err)
		}
	}
	for _, path := range w.Watched {
		if err := p.tolerate(w, p.Content[path].Err); err != nil {
			return err
		}
	}
	return nil
}

// tolerate turns a refused read into a note, where the plan is lenient.
func (p *planner) tolerate(w *Work, err error) error {
	if err == nil || !p.Lenient || !errors.Is(err, driver.ErrPermission) {
		return err
	}
	w.Notes = append(w.Notes, "not compared: "+err.Error())
	return nil
}

// underMask reports whether file is a mask that sits where the definition goes.
func (w *Work) underMask(file driver.File) bool { return w.Status.Masked && file.Type == driver.Link }

// ours reports whether svckit may replace or remove a definition file.
func (p *planner) ours(w *Work, file driver.File) bool {
	switch file.Type {
	case driver.Absent, driver.Setting:
		return true
	case driver.Regular:
		return driver.Marked(file.Data)
	case driver.Link:
		// A link cannot carry a mark, so it must be one that we would or did make.
		if slices.ContainsFunc(w.Generated, func(want driver.File) bool { return want.Path == file.Path && sameContent(want, file) }) {
			return true
		}
		recorded := w.stored.Inputs[file.Path]
		return slices.Contains(w.stored.Definition, file.Path) && !w.Status.Masked &&
			(recorded == state.Unknown || p.Key.File(file).Matches(recorded))
	}
	return false
}

// admitRemoval tells a service that is ours to take away from one where only
// our changes are.
func (p *planner) admitRemoval(w *Work) {
	undo := w.Set.Goal == Undone
	recorded := w.stored.Owner != ""
	if undo && recorded && w.Set.Owner != "" && w.stored.Owner != w.Set.Owner {
		w.Skipped = fmt.Sprintf("it belongs to the owner %q", w.stored.Owner)
		return
	}
	for _, path := range w.Paths(w.stored) {
		if w.Err = p.tolerate(w, p.Disk[path].Err); w.Err != nil {
			return
		}
	}
	if w.Err = p.tolerate(w, p.Originals.Err); w.Err != nil {
		return
	}

	marked := func(path string) bool {
		file := p.Disk[path].Value
		return file.Type == driver.Regular && driver.Marked(file.Data)
	}
	// Source names someone else's file where one has appeared beneath ours.
	defined := marked(w.Status.Source) ||
		w.Owned() && slices.ContainsFunc(w.Generated, func(file driver.File) bool { return marked(file.Path) }) ||
		w.stored.Owned && slices.ContainsFunc(w.stored.Definition, marked)
	switch {
	case defined, w.stored.Owned && w.Status.Source == "":
		w.Leaving = true
	case w.Instance != "" && !w.Owned() && !w.stored.Owned && (!undo || recorded && !w.stored.Adopted), w.Pruned && !undo:
		w.Leaving = true
	case undo || !w.Status.Installed && !w.Status.Active:
		w.Undoing = true
		if w.Status.Active {
			w.Notes = append(w.Notes, "left running: svckit did not create it")
		}
	default:
		w.Err = driver.Errorf(driver.ErrForeign, "svckit did not create it and will not remove it; ask for stopped or masked instead")
	}
}
