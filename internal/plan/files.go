package plan

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// FileWrite is a change to one path.
type FileWrite struct {
	Old, New driver.File
	Users    []*Work

	// TakeOver says to keep Old as the original, unless one is kept already.
	TakeOver bool

	// Release says that the path stops being ours, so all Users must agree.
	Release bool

	// Undo is whether a failure brings Old back. It does not for a first install.
	Undo bool
}

// Rewrites reports whether the content changes, not only the mode or owner.
func (f *FileWrite) Rewrites() bool { return !sameContent(f.Old, f.New) }

func sameContent(a, b driver.File) bool { return a.Type == b.Type && bytes.Equal(a.Data, b.Data) }

// Satisfies reports whether have needs no write to be want.
func Satisfies(have, want driver.File) bool {
	if !sameContent(have, want) || want.Type != driver.Regular {
		return sameContent(have, want)
	}
	if want.Owner != nil && have.Owner != nil {
		if want.Owner.UID >= 0 && want.Owner.UID != have.Owner.UID || want.Owner.GID >= 0 && want.Owner.GID != have.Owner.GID {
			return false
		}
	}
	return have.Mode == want.Mode
}

// Paths lists what a unit writes now and what its record says that it wrote.
func (u *Unit) Paths(record state.Service) []string {
	paths := slices.Concat(record.Definition, record.Files, slices.Sorted(maps.Keys(record.Dropped)))
	for _, file := range u.Generated {
		paths = with(paths, file.Path)
	}
	for _, file := range u.Files {
		paths = with(paths, file.Path)
	}
	return paths
}

// with gives list with item in it, and never changes list's array.
func with(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}

// planFiles finds a unit's writes, and the inputs that they give it.
func (p *planner) planFiles(w *Work) {
	w.inputs = map[string]input{}
	if w.Passive {
		w.final = w.stored
		return
	}
	if w.Leaving || w.Undoing {
		p.releaseAll(w)
		return
	}
	w.final = w.stored
	w.final.Definition, w.final.Files = nil, nil
	for _, file := range w.Generated {
		w.final.Definition = append(w.final.Definition, file.Path)
		old := p.Disk[file.Path]
		if file.Type == driver.Regular && w.underMask(old.Value) {
			old.Value = driver.File{Path: file.Path, Type: driver.Absent}
		}
		if file.Type == driver.Regular {
			file.Mode = cmp.Or(file.Mode, 0o644)
			file.Private = driver.PrivateMode(file.Mode)
		}
		p.want(w, old, FileWrite{New: file, TakeOver: file.Type == driver.Setting}, false)
	}
	for _, file := range w.Files {
		w.final.Files = append(w.final.Files, file.Path)
		old := p.Disk[file.Path]
		old.Err = cmp.Or(file.Err, old.Err)
		p.want(w, old, FileWrite{New: p.complete(file, old.Value), TakeOver: true}, w.reloadable(file.Asked))
	}
	p.dropUnwanted(w)
}

// complete fills what a Spec leaves open from the file that is there.
func (p *planner) complete(file *File, old driver.File) driver.File {
	want := driver.File{Path: file.Path, Data: file.Data, Mode: cmp.Or(file.Mode, file.NewMode)}
	owner := driver.Owner{UID: -1, GID: -1}
	if old.Type == driver.Regular {
		want.Mode = cmp.Or(file.Mode, old.Mode)
		if old.Owner != nil {
			owner = *old.Owner
		}
	}
	if asked, ok := p.Owners[file]; ok && asked.Err == nil {
		if file.Owner != "" {
			owner.UID = asked.Value.UID
		}
		if file.Group != "" || file.GroupOfDir {
			owner.GID = asked.Value.GID
		}
	}
	if owner.UID >= 0 || owner.GID >= 0 {
		want.Owner = &owner
	}
	want.Private = file.Secret || old.Private || driver.PrivateMode(want.Mode)
	return want
}

// want makes write.New an input of w, and plans the write if it is due.
func (p *planner) want(w *Work, old Seen[driver.File], write FileWrite, reloadable bool) {
	path := write.New.Path
	if old.Err != nil {
		w.inputs[path] = input{Content: state.Unreadable}
		return
	}
	planned, ok := p.files[path]
	if !ok {
		p.content[path] = p.Key.File(write.New)
		if !Satisfies(old.Value, write.New) {
			planned = new(write)
			planned.Old = old.Value
			planned.Old.Private = old.Value.Private || write.New.Private
		}
		p.files[path] = planned
	}
	w.inputs[path] = input{Content: p.content[path], reloadable: reloadable}
	if planned != nil {
		w.Writes = append(w.Writes, planned)
		w.add(Write)
	}
}

// dropUnwanted deals with the paths that a unit's Spec has stopped naming.
// Generated files go. Others stay, since they are the user's to delete.
func (p *planner) dropUnwanted(w *Work) {
	for _, path := range w.stored.Definition {
		switch old := p.Disk[path]; {
		case slices.Contains(w.final.Definition, path):
		case w.stored.Owned && !w.Owned(), old.Err != nil, old.Value.Type == driver.Setting, w.Missing != nil:
			w.final.Definition = append(w.final.Definition, path)
		default:
			p.releaseDefinition(w, path)
		}
	}
	dropped := maps.Clone(w.stored.Dropped)
	maps.DeleteFunc(dropped, func(path string, _ state.Digest) bool { return slices.Contains(w.final.Files, path) })
	for _, path := range w.stored.Files {
		switch old := p.Disk[path]; {
		case slices.Contains(w.final.Files, path):
		case old.Err != nil || p.Originals.Err != nil:
			w.final.Files = append(w.final.Files, path)
			w.Err = p.tolerate(w, cmp.Or(old.Err, p.Originals.Err))
		case driver.Marked(old.Value.Data) && !slices.Contains(w.Watched, path), p.isOriginal(old.Value):
			p.giveBack(w, path)
		case !p.held(path):
			if dropped == nil {
				dropped = map[string]state.Digest{}
			}
			dropped[path] = p.Key.File(old.Value).Digest()
		}
	}
	w.final.Dropped = dropped
}

// isOriginal reports whether file is back to what it was before us, as it is
// when a run was cut short after giving it back.
func (p *planner) isOriginal(file driver.File) bool {
	original, ok := p.Originals.Value[file.Path]
	return ok && sameContent(file, original)
}

// releaseAll plans the end of everything that svckit wrote for a unit.
func (p *planner) releaseAll(w *Work) {
	for _, path := range w.Paths(w.stored) {
		old := p.Disk[path]
		left, dropped := w.stored.Dropped[path]
		switch {
		case old.Err != nil:
		case dropped && !p.Key.File(old.Value).Matches(left) && !p.isOriginal(old.Value):
			w.Notes = append(w.Notes, path+" stays: it was changed after svckit let go of it")
			w.Released = append(w.Released, path)
		case dropped || slices.Contains(w.stored.Files, path):
			p.giveBack(w, path)
		case slices.Contains(w.stored.Definition, path) || w.generates(path):
			p.releaseDefinition(w, path)
		}
	}
}

func (u *Unit) generates(path string) bool {
	return slices.ContainsFunc(u.Generated, func(file driver.File) bool { return file.Path == path })
}

func (p *planner) releaseDefinition(w *Work, path string) {
	old := p.Disk[path].Value
	_, takenOver := p.Originals.Value[path]
	switch {
	case !w.Leaving && (takenOver || old.Type == driver.Setting):
		p.giveBack(w, path)
	case w.Undoing && w.Instance != "" && old.Type == driver.Link:
		// The link is what makes the adopted instance exist.
	case p.ours(w, old):
		p.release(w, driver.File{Path: path, Type: driver.Absent}, false)
	}
}

// giveBack restores what was at path before svckit first wrote it.
func (p *planner) giveBack(w *Work, path string) {
	original, ok := p.Originals.Value[path]
	if old := p.Disk[path].Value; !ok && old.Type == driver.Regular && driver.Marked(old.Data) {
		original, ok = driver.File{Path: path, Type: driver.Absent}, true
	}
	if ok {
		original.Private = original.Type == driver.Regular && driver.PrivateMode(original.Mode)
		p.release(w, original, original.Type != driver.Setting && w.reloadable(path))
	}
}

func (p *planner) release(w *Work, file driver.File, reloadable bool) {
	if p.held(file.Path) {
		return
	}
	old := p.Disk[file.Path]
	file.Private = file.Private || old.Value.Private
	w.Released = append(w.Released, file.Path)
	if old.Value.Type != driver.Dir {
		p.want(w, old, FileWrite{New: file, Release: true}, reloadable)
	}
}

// held reports whether some other service still needs path.
func (p *planner) held(path string) bool {
	if p.holders == nil {
		p.holders = map[string]bool{}
		for id, record := range p.Records {
			if p.replanned[id] {
				continue
			}
			for _, held := range slices.Concat(record.Definition, record.Files) {
				p.holders[held] = true
			}
		}
	}
	return p.Wanted[path] || p.holders[path]
}

// claimWrites makes w a user of its writes, and adds the new ones to c.
func (c *Change) claimWrites(w *Work) {
	for _, write := range w.Writes {
		if len(write.Users) == 0 {
			c.Writes = append(c.Writes, write)
		}
		write.Users = append(write.Users, w)
		established := w.Status.Active || w.Status.Installed && !w.New && write.Old.Type != driver.Absent
		write.Undo = write.Undo || established && !w.Leaving && (!w.Undoing || w.stored.Adopted)
	}
}

// Drops reports whether record has a file that the unit no longer asks for.
func (u *Unit) Drops(record state.Service) bool {
	return slices.ContainsFunc(record.Files, func(path string) bool {
		return !slices.ContainsFunc(u.Files, func(file *File) bool { return file.Path == path })
	})
}
