package rcd

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/svckit/svckit/rcd/internal/ksh"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// tree is rc.d's files as one call sees them. It reads each at most once, and is
// not safe for concurrent use.
type tree struct {
	root     string
	files    driver.FS
	defaults rcconf.Values // rc.conf
	values   rcconf.Values // rc.conf, then rc.conf.local
	local    *localConf
	listed   map[string]bool // pkg_scripts
	entries  map[string]*entry
	targets  map[string]*script
	links    map[string]map[string]string // by template, the link that runs each command

	// err is the first failure to read a file that all services depend on.
	err error
}

// entry is what lies under a name in /etc/rc.d.
type entry struct {
	driver.File
	script *script // nil unless it leads to an executable file
	err    error
}

// script is an executable in /etc/rc.d, or behind a link there.
type script struct {
	*ksh.Script
	path, text string
	unit       *driver.Unit // what svckit generated it for, if it did
}

func (b *Backend) readTree() *tree {
	t := &tree{root: b.root, files: b.files, entries: map[string]*entry{}, targets: map[string]*script{}, listed: map[string]bool{}}
	t.links = map[string]map[string]string{}
	defaults, local := t.shared(rcconf.Defaults), t.shared(rcconf.Local)
	t.defaults = rcconf.Parse(string(defaults.Data))
	t.values = rcconf.Parse(string(defaults.Data), string(local.Data))
	t.local = parseLocal(local)
	for name := range strings.FieldsSeq(t.values["pkg_scripts"]) {
		t.listed[name] = true
	}
	return t
}

// openTree is readTree for calls that need a working rc.d.
func (b *Backend) openTree() (*tree, error) {
	t := b.readTree()
	if _, err := os.Stat(t.real(rcconf.Subr)); err != nil {
		return nil, driver.Errorf(driver.ErrNoManager, "this host does not use OpenBSD's rc.d: %v", err)
	}
	return t, t.err
}

func (t *tree) real(path string) string { return filepath.Join(t.root, path) }

func (t *tree) read(path string) (driver.File, error) {
	files, errs := t.files.Read([]string{path})
	return files[0], errs[0]
}

// follow reads what path leads to.
func (t *tree) follow(path string) (driver.File, error) {
	target, err := t.files.Resolve(path)
	if err != nil {
		return driver.File{Path: path, Type: driver.Absent}, err
	}
	return t.read(target)
}

func (t *tree) shared(path string) driver.File {
	file, err := t.follow(path)
	t.err = cmp.Or(t.err, err)
	return file
}

// list gives the legal names in a directory.
func (t *tree) list(dir string) []string {
	names, err := t.files.List(dir)
	t.err = cmp.Or(t.err, err)
	return slices.DeleteFunc(names, func(name string) bool { return !rcconf.Legal(name) })
}

func scriptPath(name string) string { return rcconf.ScriptDir + "/" + name }
func runPath(name string) string    { return rcconf.RunDir + "/" + name }

func (t *tree) entry(name string) *entry {
	if known, ok := t.entries[name]; ok {
		return known
	}
	e := new(entry)
	t.entries[name] = e
	if e.File, e.err = t.read(scriptPath(name)); e.Type != driver.Link {
		e.script = parseScript(e.File)
		return e
	}
	target, known := t.targets[string(e.Data)]
	if !known {
		var file driver.File
		if file, e.err = t.follow(e.Path); e.err == nil {
			target = parseScript(file)
			t.targets[string(e.Data)] = target
		}
	}
	e.script = target
	return e
}

func parseScript(file driver.File) *script {
	if file.Type != driver.Regular || file.Mode&0o111 == 0 {
		return nil
	}
	text := string(file.Data)
	return &script{Script: ksh.Parse(text), path: file.Path, text: text, unit: generatedFor(file.Data)}
}

// made gives the unit that svckit generated this very file for, or nil.
func (e *entry) made() *driver.Unit {
	if e.Type != driver.Regular {
		return nil
	}
	return generatedFor(e.Data)
}

// linksTo reports whether e is a link to a script, however it is spelled and
// whether or not that script is still there.
func (t *tree) linksTo(e *entry, name string) bool {
	if e.Type != driver.Link {
		return false
	}
	target := string(e.Data)
	if !path.IsAbs(target) {
		target = scriptPath(target)
	}
	if path.Clean(target) == scriptPath(name) {
		return true
	}
	other := t.entry(name).script
	return e.script != nil && other != nil && e.script.path == other.path
}

// base reports whether a daemon is part of the base system, where the flags NO
// are what disables it.
func (t *tree) base(name string) bool {
	_, found := t.defaults[name+"_flags"]
	return found
}

// barred reports whether a daemon's flags are NO.
func (t *tree) barred(name string) bool {
	flags, _ := t.values.Forced(name, t.values[name+"_flags"])
	return flags == "NO"
}

func (t *tree) enabled(name string) bool {
	if rcconf.Special(name) {
		return t.values[name] != "NO"
	}
	return !t.barred(name) && (t.base(name) || t.listed[name])
}

// settings gives the values that svckit starts a daemon with.
func (t *tree) settings(name string) map[string]string {
	settings := t.values.Of(name)
	if t.barred(name) {
		settings["flags"] = t.local.parked(name)
	}
	return settings
}

// vars gives the variables of an installed script as svckit would start it.
func (t *tree) vars(name string) ksh.Vars { return t.entry(name).script.Eval(name, t.settings(name)) }
