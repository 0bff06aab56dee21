package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

// edit is what one unit's op does to the links. Making them here is several
// times faster than asking the manager to, and works where none runs.
type edit struct {
	files  []driver.File
	unsure bool // the files do not tell, so the manager must do it
	err    error
}

func (e *edit) link(name, target string) {
	e.files = append(e.files, driver.File{Path: name, Type: driver.Link, Data: []byte(target)})
}

func (e *edit) remove(name string) {
	e.files = append(e.files, driver.File{Path: name, Type: driver.Absent})
}

// enable makes the links that are missing. Where [Install] may have changed, it
// also removes those that an earlier version can have left.
func (t *tree) enable(e *edit, unit installed, install settings, seen ...string) {
	if slices.Contains(seen, unit.id) || unit.role == generated {
		return
	}
	r := t.rulesOf(unit.id, install)
	c := t.compare(unit, r)
	e.unsure = e.unsure || r.unsure || !unit.known()
	if c.taken != "" && c.kept+len(c.missing) == 0 {
		e.err = fmt.Errorf("its alias %s belongs to another unit; disable that one first", c.taken)
	}
	wantsMore := slices.ContainsFunc(r.wants, func(name string) bool { return slices.Contains(c.missing, name) })
	if wantsMore || len(seen) == 0 && len(r.wants)+len(r.aliases) > 0 && unit.installedByUs() {
		for _, name := range c.extra {
			if !t.addedByHand(name, unit) {
				e.remove(name)
			}
		}
	}
	if unit.linked && unit.role == temporary && len(c.missing) > 0 {
		e.link(t.config+"/"+path.Base(unit.path), unit.path) // or the next boot would not find it
	}
	for _, name := range c.missing {
		e.link(name, unit.path)
	}
	for _, other := range t.companions(r) {
		t.enable(e, other, other.install, append(seen, unit.id)...)
	}
}

// addedByHand reports whether a link that [Install] does not ask for was made
// after that section was last written, and so cannot be left from an earlier one.
func (t *tree) addedByHand(name string, unit installed) bool {
	dir, base := path.Split(name)
	info, err := os.Lstat(t.real(dir) + "/" + base)
	return err != nil || !slices.ContainsFunc(unit.installFiles(), func(file *unitFile) bool {
		return !info.ModTime().After(file.modified)
	})
}

// disable also works beneath a mask, and on a unit whose file is gone.
func (t *tree) disable(e *edit, unit installed, seen ...string) {
	if slices.Contains(seen, unit.id) {
		return
	}
	r := t.rulesOf(unit.id, unit.install)
	c := t.compare(unit, r)
	if l, ok := c.fixedBy(global); ok {
		e.err = fmt.Errorf("%s enables it for every user; mask it, or run `systemctl --global disable`", l.path)
	}
	for _, l := range c.present {
		e.remove(l.path)
	}
	for _, other := range t.companions(r) {
		t.disable(e, other, append(seen, unit.id)...)
	}
}

func (t *tree) mask(e *edit, unit installed) {
	name := t.config + "/" + unit.id
	if slices.Contains(unit.masks, name) {
		return
	}
	for _, entry := range t.entries[unit.id] {
		if entry.dir.role == persistent {
			e.err = fmt.Errorf("%s is in the way of the mask; remove that file first, or only stop and disable the unit", name)
			return
		}
		if slices.Index(t.search, *entry.dir) < slices.Index(t.search, searchDir{t.config, persistent}) {
			e.err = fmt.Errorf("%s takes precedence over a mask", entry.path())
			return
		}
	}
	e.link(name, devNull)
}

func (t *tree) unmask(e *edit, unit installed) {
	for _, name := range unit.masks {
		if r, _ := t.roleOf(path.Dir(name)); r != persistent && r != temporary {
			e.err = fmt.Errorf("%w by %s, which belongs to a package or to the system", driver.ErrMasked, name)
		}
		e.remove(name)
	}
}

// usable gives the reason why a unit cannot be enabled or started.
func (u installed) usable() error {
	switch {
	case u.masked():
		return fmt.Errorf("%w by %s", driver.ErrMasked, u.masks[0])
	case !u.exists():
		return driver.ErrNotInstalled
	}
	return nil
}

func (r *request) planEdit(ctx context.Context, op driver.Op, unit installed) (e edit) {
	switch {
	case op == driver.Mask:
		r.tree.mask(&e, unit)
	case op == driver.Unmask:
		r.tree.unmask(&e, unit)
	case op == driver.Enable && (unit.masked() || !unit.exists() && r.manager == nil):
		e.err = unit.usable()
	case unit.script != "" && op != driver.Forget:
		e.err = r.tree.switchScript(ctx, string(op), unit.script)
	case op == driver.Enable:
		r.tree.enable(&e, unit, unit.install)
	default:
		r.tree.disable(&e, unit)
	}
	if e.unsure && e.err == nil {
		e.files, e.err = nil, r.enableThroughManager(ctx, unit)
	}
	if e.err != nil {
		e.files = nil
	}
	return e
}

func (r *request) enableThroughManager(ctx context.Context, unit installed) error {
	if r.manager == nil {
		return driver.Errorf(driver.ErrNoManager,
			"only a running systemd can work out the [Install] section of %s; use `systemctl enable`", unit.path)
	}
	const untilReboot, force = false, false
	_, err := r.manager.call(ctx, "EnableUnitFiles", []string{unit.id}, untilReboot, force)
	if isBusError(err, errNoSuchUnit, errFileNotFound) {
		return driver.ErrNotInstalled
	}
	return err
}

// editLinks carries out the ops that are a matter of links.
func (r *request) editLinks(ctx context.Context, op driver.Op) []error {
	edits := make([]edit, len(r.units))
	for i, unit := range r.found {
		edits[i] = r.planEdit(ctx, op, unit)
	}
	errs := r.tree.write(edits)
	if r.manager == nil {
		return errs
	}
	if err := r.tellManager(ctx, op, edits, errs); err != nil {
		for i := range errs {
			errs[i] = cmp.Or(errs[i], err)
		}
	}
	return errs
}

// write makes the edits, each path once, and gives one result for each.
func (t *tree) write(edits []edit) []error {
	disk := host.FS{Root: t.root}
	var files []driver.File
	index := map[string]int{}
	dirs := map[string]string{} // where each leads, within the root
	errs := make([]error, len(edits))
	for i, e := range edits {
		errs[i] = e.err
		for _, file := range e.files {
			if _, ok := index[file.Path]; ok {
				continue
			}
			dir, base := path.Split(file.Path)
			if dirs[dir] == "" {
				resolved, err := disk.Resolve(dir)
				if err != nil {
					errs[i] = err
					continue
				}
				dirs[dir] = resolved
			}
			index[file.Path] = len(files)
			file.Path = dirs[dir] + "/" + base
			files = append(files, file)
		}
	}
	results := disk.Write(files)
	for i, e := range edits {
		for _, file := range e.files {
			if at, ok := index[file.Path]; ok {
				errs[i] = cmp.Or(errs[i], results[at])
			}
		}
		if errors.Is(errs[i], fs.ErrPermission) && !t.user {
			errs[i] = fmt.Errorf("%w; run as root", errs[i])
		}
	}
	for dir := range dirs {
		if _, searched := t.roleOf(path.Clean(dir)); !searched {
			t.removeIfEmpty(path.Clean(dir))
		}
	}
	return errs
}

// tellManager reloads if what the manager holds in memory has become wrong in
// a way that matters. It reads a unit that it has not loaded when it needs it.
func (r *request) tellManager(ctx context.Context, op driver.Op, edits []edit, errs []error) error {
	if op == driver.Forget {
		rows, err := r.manager.loaded(ctx, r.ids())
		if err == nil {
			err = r.manager.resetFailed(ctx, rows)
		}
		if err != nil {
			return err
		}
	}
	var changed []string
	for i, e := range edits {
		unit := r.found[i]
		switch {
		case errs[i] != nil:
		case unit.script != "" && op != driver.Forget, op == driver.Enable && slices.ContainsFunc(e.files, tiesToService):
			return r.manager.reload(ctx)
		case op == driver.Forget && unit.marked && path.Base(unit.path) == unit.id:
			// Its file goes next, and a Refresh follows.
		case len(e.files) > 0 || e.unsure:
			changed = append(changed, unit.id)
		}
	}
	rows, err := r.manager.loaded(ctx, changed)
	if err != nil || len(rows) == 0 {
		return err
	}
	if op == driver.Enable {
		if stale, err := r.showsDisabled(ctx, rows); err != nil || !stale {
			return err
		}
	}
	return r.manager.reload(ctx)
}

// tiesToService finds a link that takes effect before the next boot.
func tiesToService(file driver.File) bool {
	dir := path.Base(path.Dir(file.Path))
	owner := parseName(strings.TrimSuffix(dir, path.Ext(dir)))
	return owner.suffix != "" && owner.suffix != ".target"
}

// showsDisabled reports whether `systemctl status` would give a cached answer
// from before these units were enabled.
func (r *request) showsDisabled(ctx context.Context, rows map[string]*row) (bool, error) {
	states := make([]string, len(rows))
	var queries []query
	for _, row := range rows {
		queries = append(queries, query{row.path, "Unit.UnitFileState", &states[len(queries)]})
	}
	err := r.manager.get(ctx, queries)
	return slices.ContainsFunc(states, func(state string) bool { return state != "enabled" && state != "indirect" }), err
}

// RenderBoot implements [driver.BootRenderer]. A unit that is neither owned nor
// installed here is taken to be a vendor's, wanted by the usual target.
func (b *Backend) RenderBoot(enabled []driver.Unit, _ []driver.File) ([]driver.File, error) {
	t := readTree(b.layout)
	t.wants = map[string][]link{} // as on a host where nothing is enabled yet
	var e edit
	for _, unit := range enabled {
		id, err := t.unitID(unit)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", unit, err)
		}
		found := t.find(id)
		if unit.Owned() {
			name, _ := t.ownedPath(id, unit)
			found = installed{id: id, definition: &definition{unitFile: unitFile{path: name}}}
		} else if !found.known() {
			found = t.typicalVendorUnit(id)
		}
		install := t.futureInstall(found, unit)
		for _, alias := range t.rulesOf(found.id, install).aliases {
			delete(t.entries, alias)
		}
		if t.enable(&e, found, install); e.unsure {
			return nil, driver.Errorf(driver.ErrUnsupported, "%s: its [Install] section depends on the host", unit)
		}
	}
	slices.SortFunc(e.files, func(a, b driver.File) int { return cmp.Compare(a.Path, b.Path) })
	return slices.CompactFunc(e.files, func(a, b driver.File) bool { return a.Path == b.Path }), nil
}

func (t *tree) typicalVendorUnit(id string) installed {
	name, file, target := parseName(id), id, t.target
	if name.templated {
		file = name.template()
	}
	if slices.Contains([]string{".socket", ".timer", ".path"}, name.suffix) {
		target = name.suffix[1:] + "s.target"
	}
	return installed{id: id, definition: newDefinition(id, &unitFile{
		path:     path.Join("/usr/lib/systemd", path.Base(t.config), file),
		settings: settings{{"Install", "WantedBy", target}},
	}, nil)}
}
