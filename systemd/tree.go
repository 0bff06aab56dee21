package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

const (
	devNull      = "/dev/null"
	maxAliasHops = 8
)

// tree is a manager's unit directories at one moment. It serves one call, on
// one goroutine, and reads each file at most once.
type tree struct {
	layout
	entries     map[string][]entry // by name, by falling priority
	err         error              // the first directory that could not be listed
	fragments   map[string]*fragment
	definitions map[string]*definition
	wants       map[string][]link   // nil until linksTo is called
	aliases     map[string][]string // nil until aliasesWithDropIns is called
}

// entry is a name in a search directory.
type entry struct {
	dir  *searchDir
	name string
	link bool
}

func (e entry) path() string { return e.dir.path + "/" + e.name }

func readTree(l layout) *tree {
	t := &tree{
		layout:      l,
		entries:     make(map[string][]entry, 512),
		fragments:   map[string]*fragment{},
		definitions: map[string]*definition{},
	}
	for i := range l.search {
		dir := &l.search[i]
		if dir.path == "/lib/systemd/system" && t.readlink("/lib") == "/usr/lib" {
			continue // the same directory comes next
		}
		for _, e := range t.list(dir.path) {
			t.entries[e.Name()] = append(t.entries[e.Name()], entry{dir, e.Name(), e.Type()&fs.ModeSymlink != 0})
		}
	}
	return t
}

// real gives the path to open. Under a root, no link leads out of it.
func (t *tree) real(name string) string {
	if t.root == "" {
		return name
	}
	resolved, err := host.FS{Root: t.root}.Resolve(name)
	if err != nil {
		return ""
	}
	return filepath.Join(t.root, resolved)
}

// list gives a directory's entries in no order. One that is closed to the caller
// counts as empty, and the manager is asked about what is not found.
func (t *tree) list(dir string) []fs.DirEntry {
	file, err := os.Open(t.real(dir))
	var entries []fs.DirEntry
	if err == nil {
		entries, err = file.ReadDir(-1)
		_ = file.Close()
	}
	if err != nil && t.err == nil && !isMissing(err) && !errors.Is(err, fs.ErrPermission) {
		t.err = fmt.Errorf("list units: %w", err)
	}
	return entries
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// readlink gives a link's target as an absolute path, or "" for anything else.
func (t *tree) readlink(name string) string {
	dir, base := path.Split(name)
	target, err := os.Readlink(t.real(dir) + "/" + base)
	switch {
	case err != nil:
		return ""
	case path.IsAbs(target):
		return path.Clean(target)
	}
	return path.Join(dir, target)
}

// removeIfEmpty tidies away a directory of links or drop-ins.
func (t *tree) removeIfEmpty(dir string) {
	if t.readlink(dir) == "" {
		_ = syscall.Rmdir(t.real(dir))
	}
}

// fragment is what the search path holds under one name.
type fragment struct {
	masks []string // those in effect

	// Beneath the masks lies another unit's name, or a file, or nothing.
	alias string
	file  *unitFile
}

// unitFile is a unit's main file, or a drop-in.
type unitFile struct {
	path       string
	role       role // of the directory in which it was found
	linked     bool // it lies outside the search path
	marked     bool
	unreadable bool
	modified   time.Time
	settings   settings
}

// read gives nil for a file that is missing, and for an empty one, which is a mask.
func (t *tree) read(name string) (file *unitFile, mask bool) {
	if name == devNull {
		return nil, true
	}
	onDisk := t.real(name)
	// Only a regular file is opened: reading a pipe might never end.
	info, err := os.Stat(onDisk)
	if isMissing(err) || err == nil && (info.Size() == 0 || !info.Mode().IsRegular()) {
		return nil, err == nil && !info.IsDir()
	}
	data, err := os.ReadFile(onDisk)
	file = &unitFile{path: name, marked: driver.Marked(data), unreadable: err != nil, settings: parseUnitFile(string(data))}
	if info != nil {
		file.modified = info.ModTime()
	}
	return file, false
}

func (t *tree) fragment(name string) *fragment {
	if f, ok := t.fragments[name]; ok {
		return f
	}
	f := new(fragment)
	if len(t.entries[name]) == 0 {
		return f
	}
	t.fragments[name] = f
	for _, e := range t.entries[name] {
		target := e.path()
		if e.link {
			target = t.readlink(target)
		}
		if _, searched := t.roleOf(path.Dir(target)); e.link && searched {
			if other := path.Base(target); other != name && other != parseName(name).template() {
				f.alias = other
				break
			}
			continue // it stands for what would be found anyway
		}
		file, mask := t.read(target)
		if mask {
			f.masks = append(f.masks, e.path())
		} else if file != nil {
			file.role, file.linked, f.file = e.dir.role, e.link, file
			break
		}
	}
	return f
}

// installed is a unit as its files describe it.
type installed struct {
	id    string // the real name
	masks []string
	*definition
}

func (u installed) masked() bool { return len(u.masks) > 0 }

// find follows aliases and templates to a unit's definition, through any mask.
func (t *tree) find(id string) installed {
	found := installed{id: id}
	for range maxAliasHops {
		name := parseName(id)
		f, shared := t.fragment(id), false
		masks := f.masks
		if name.instance != "" && f.alias == "" && f.file == nil {
			f, shared = t.fragment(name.template()), true
			masks = slices.Concat(masks, f.masks)
		}
		// A masked alias is no longer a name of the unit beneath it.
		if !found.masked() {
			found.id, found.masks = id, masks
		}
		if f.alias == "" {
			if shared && f.file != nil && f.file.marked && strings.Contains(name.instance, `\`) {
				break // our template would hand the service an escaped id
			}
			found.definition = t.define(id, f.file, shared)
			return found
		}
		if id = f.alias; parseName(id).templated && parseName(id).instance == "" {
			id = parseName(id).with(name.instance)
		}
	}
	found.definition = new(definition)
	return found
}

// define reads a unit's drop-ins. Instances that have none share one definition.
func (t *tree) define(id string, file *unitFile, shared bool) *definition {
	if shared && len(t.entries[id+".d"]) == 0 {
		id = parseName(id).template()
	}
	d, ok := t.definitions[id]
	if !ok {
		d = newDefinition(id, file, t.dropIns(id))
		d.script = t.initScript(id, d)
		t.definitions[id] = d
	}
	return d
}

// foreign gives a definition without the mark that ours for id would replace,
// shadow or be shadowed by.
func (t *tree) foreign(id string) string {
	names := []string{id}
	if name := parseName(id); name.instance != "" {
		names = append(names, name.template())
	}
	for _, name := range names {
		entries := t.entries[name]
		if f := t.fragment(name); len(entries) == 1 && f.file != nil && f.file.marked && !f.file.linked {
			continue // the usual case, which needs no second read
		}
		for _, e := range entries {
			if e.link && t.readlink(e.path()) == devNull {
				continue
			}
			if file, mask := t.read(e.path()); !mask && (e.link || file != nil && !file.marked) {
				return e.path()
			}
		}
	}
	return t.initScript(id, new(definition))
}
