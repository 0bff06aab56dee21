package apply

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// Files gives every file that sets would write, once each.
func (e *Engine) Files(sets []*plan.Set) ([]driver.File, error) {
	if err := e.Render(sets); err != nil {
		return nil, err
	}
	if _, err := findWriters(sets); err != nil {
		return nil, err
	}
	if _, err := makeWaves(sets); err != nil {
		return nil, err
	}
	files, enabled, err := plan.Offline(sets)
	if err != nil {
		return nil, err
	}
	var settings []driver.File
	files = slices.DeleteFunc(files, func(file driver.File) bool {
		if file.Type == driver.Setting {
			settings = append(settings, file)
		}
		return file.Type == driver.Setting || file.Type == driver.Absent
	})
	if renderer, ok := e.Backend.(driver.BootRenderer); ok {
		boot, err := renderer.RenderBoot(enabled, settings)
		return append(files, boot...), err
	}
	return files, nil
}

// Render has the backend name and render every unit, and refuses a request in
// which two of them collide.
func (e *Engine) Render(sets []*plan.Set) error {
	var batch []driver.Unit
	for _, set := range sets {
		for _, unit := range set.Units {
			unit.ID = ""
			batch = append(batch, unit.Unit)
			if unit.AsItIs {
				batch[len(batch)-1].Definition = driver.Definition{}
			}
		}
	}
	renderings := e.Backend.Render(batch)
	named := make(map[string]*plan.Unit, len(batch))
	for _, set := range sets {
		for _, unit := range set.Units {
			rendering := renderings[0]
			renderings = renderings[1:]
			unit.ID, unit.Generated, unit.Missing = rendering.ID, rendering.Files, nil
			switch err := rendering.Err; {
			case errors.Is(err, driver.ErrNotInstalled):
				unit.Missing = err
			case errors.Is(err, driver.ErrPermission):
				return fmt.Errorf("%s: %w", unit, err)
			case err != nil && unit.Instance != "" && set.Template != nil:
				return &SetError{set, fmt.Errorf("instance %q: %w", unit.Instance, err)}
			case err != nil:
				return &SetError{set, err}
			}
			if other := named[unit.ID]; other != nil {
				return &SetError{set, sameService(other, unit, unit.ID)}
			}
			named[unit.ID] = unit
		}
	}
	return nil
}

func sameService(a, b *plan.Unit, id string) error {
	if a.String() == b.String() {
		return fmt.Errorf("%s is asked for twice", a)
	}
	return fmt.Errorf("%s and %s are the same service, %s", a, b, id)
}

// prepare does all that depends on the host's files but not on its manager.
func (r *run) prepare() error {
	for _, set := range r.sets {
		set.Units = slices.DeleteFunc(set.Units, func(unit *plan.Unit) bool { return unit.Pruned })
	}
	if err := r.Render(r.sets); err != nil {
		return err
	}
	r.resolved = map[string]string{}
	followed := map[*plan.File]bool{}
	for _, set := range r.sets {
		for _, unit := range set.Units {
			if unit.Missing != nil {
				unit.Generated = nil
			}
			for _, file := range unit.Files {
				if !followed[file] {
					followed[file] = true
					if file.Path, file.Err = r.FS.Resolve(file.Asked); file.Err != nil {
						file.Path = file.Asked
					}
					file.Err = cmp.Or(file.Err, file.Unread)
				}
			}
		}
	}
	writers, err := findWriters(r.sets)
	if err != nil {
		return err
	}
	r.wanted = make(map[string]bool, len(writers))
	for path, writer := range writers {
		r.wanted[path] = !writer.set.Goal.Removes()
	}
	r.orderWatchers(writers)
	r.waves, err = makeWaves(r.sets)
	return err
}

// renderAgain prepares the request anew once a package has been installed.
func (r *run) renderAgain() error {
	if !r.installed {
		return nil
	}
	r.installed = false
	pruned := map[*plan.Set][]*plan.Unit{}
	for _, set := range r.sets {
		pruned[set] = slices.DeleteFunc(slices.Clone(set.Units), func(unit *plan.Unit) bool { return !unit.Pruned })
	}
	if err := r.prepare(); err != nil {
		// It is too late to refuse the request as a whole.
		return fmt.Errorf("after installing: %s", err.Error())
	}
	for set, units := range pruned {
		set.Units = append(set.Units, units...)
	}
	return nil
}

// writer is the first unit to ask for a path.
type writer struct {
	set  *plan.Set
	file *plan.File // nil for a generated one
	data []byte
}

// findWriters maps each path that sets write, and refuses one that is written twice.
// Only the instances of one set may share a file.
func findWriters(sets []*plan.Set) (map[string]writer, error) {
	writers := map[string]writer{}
	claim := func(path string, w writer) error {
		first, taken := writers[path]
		switch {
		case !taken:
			writers[path] = w
		case first.set != w.set:
			return &SetError{w.set, fmt.Errorf("%s also writes %s", first.set.Spec, path)}
		case first.file != w.file || w.file == nil && !bytes.Equal(first.data, w.data):
			return &SetError{w.set, fmt.Errorf("%s would be written twice", path)}
		}
		return nil
	}
	for _, set := range sets {
		for _, unit := range set.Units {
			for _, file := range unit.Generated {
				if err := claim(file.Path, writer{set: set, data: file.Data}); err != nil {
					return nil, err
				}
			}
			for _, file := range unit.Files {
				if err := claim(file.Path, writer{set: set, file: file}); err != nil {
					return nil, err
				}
			}
		}
	}
	for path, w := range writers {
		for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, taken := writers[dir]; taken {
				return nil, &SetError{w.set, fmt.Errorf("%s is written as a file, so it cannot hold %s", dir, path)}
			}
		}
	}
	return writers, nil
}

// orderWatchers puts a set that watches a path after the sets that write it.
// Where that would close a circle, the next run restarts the watcher.
func (r *run) orderWatchers(writers map[string]writer) {
	if len(r.sets) < 2 {
		return
	}
	watchers := map[string][]*plan.Set{}
	for _, set := range r.sets {
		for _, unit := range set.Units {
			for _, path := range unit.Watched {
				if _, ok := r.resolved[path]; !ok {
					r.resolved[path] = path
					if target, err := r.FS.Resolve(path); err == nil {
						r.resolved[path] = target
					}
				}
				if target := r.resolved[path]; !slices.Contains(watchers[target], set) {
					watchers[target] = append(watchers[target], set)
				}
			}
		}
	}
	if len(watchers) == 0 {
		return
	}
	for _, path := range slices.Sorted(maps.Keys(writers)) {
		source := writers[path].set
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			for _, set := range watchers[path] {
				if !slices.Contains(set.Behind, source) && !source.Follows(set) {
					set.Behind = append(set.Behind, source)
				}
			}
		}
	}
}

func makeWaves(sets []*plan.Set) ([][]*plan.Set, error) {
	waves, circle := plan.Waves(sets)
	if circle != nil {
		names := make([]string, len(circle))
		for i, set := range circle {
			names[i] = set.Spec
		}
		return nil, &SetError{circle[0], fmt.Errorf("services wait for each other in a circle: %s", strings.Join(names, " after "))}
	}
	if len(sets) > 0 && sets[0].Goal == plan.Undone {
		slices.Reverse(waves) // what came last goes first
	}
	return waves, nil
}
