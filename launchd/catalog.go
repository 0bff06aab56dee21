package launchd

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/svc/driver"
)

// fewSearches is how often searching every plist's bytes is cheaper than
// parsing them all once.
const fewSearches = 8

// catalog finds plists for the length of one call. It reads a whole directory
// only for a label that is not in the file of its own name.
type catalog struct {
	*Backend
	all      []entry // nil until the first search
	searches int
	byLabel  map[string]job
	byFold   map[string]string
}

// entry is a plist that has been read but not parsed.
type entry struct {
	path string
	file driver.File
	err  error
}

func (e entry) absent() bool { return e.err == nil && e.file.Type == driver.Absent }

func (e entry) parse() job { return parseJob(e.path, e.file, e.err) }

// read follows links, as launchd does.
func (b *Backend) read(paths ...string) []entry {
	files, errs := b.host.FS.Read(paths)
	entries := make([]entry, len(paths))
	for i, name := range paths {
		e := entry{name, files[i], errs[i]}
		if e.file.Type == driver.Link {
			var target string
			if target, e.err = b.host.FS.Resolve(name); e.err == nil {
				files, errs := b.host.FS.Read([]string{target})
				e.file, e.err = files[0], errs[0]
			}
		}
		entries[i] = e
	}
	return entries
}

// plistsIn gives the paths of a directory's plists.
func (b *Backend) plistsIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(b.onDisk(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".plist") && !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, dir+"/"+e.Name())
		}
	}
	return paths, err
}

// find gives a unit's job, installed or not.
func (c *catalog) find(unit driver.Unit) (job, error) {
	label := labelOf(unit)
	if err := errors.Join(c.usable(), checkLabel(baseLabel(unit.Name))); err != nil {
		return job{}, err
	}
	if err := checkLabel(label); err != nil {
		return job{}, err
	}
	// Only a job that someone else installed can go by another name.
	aliases := !unit.Owned() && unit.Instance == ""
	names := []string{label}
	if aliases {
		names = slices.Compact([]string{label, unit.Name, strings.TrimSuffix(unit.Name, ".plist")})
	}
	for _, name := range names {
		if j := c.lookup(name, aliases); j.installed() {
			return j, checkLabel(j.label)
		}
	}
	if unit.ID != "" {
		label = unit.ID // its plist may have gone since it was rendered
	}
	return job{label: label}, checkLabel(label)
}

// lookup gives the job that has the label name. Failing that, and with byFile,
// it gives the job in the file of that name.
func (c *catalog) lookup(name string, byFile bool) job {
	var other job
	for _, dir := range c.dirs() {
		e := c.read(dir + "/" + name + ".plist")[0]
		if e.absent() {
			continue
		}
		j := e.parse()
		switch {
		case j.label == name:
			return j
		case other.installed():
		case j.fault != nil:
			other = j
			other.label = name
		case byFile:
			other = j
		}
	}
	if j := c.search(name); j.installed() {
		return j
	}
	return other
}

// search looks for a label in every plist that can be read.
func (c *catalog) search(label string) job {
	if c.all == nil {
		c.all = []entry{}
		for _, dir := range c.dirs() {
			paths, _ := c.plistsIn(dir) // one closed directory does not end the search
			c.all = append(c.all, c.read(paths...)...)
		}
	}
	if c.searches++; c.searches <= fewSearches {
		for _, e := range c.all {
			if !mayHold(e.file.Data, label) {
				continue
			}
			if j := e.parse(); j.label == label {
				return j
			}
		}
		return job{}
	}
	if c.byLabel == nil {
		c.byLabel = map[string]job{}
		for _, e := range slices.Backward(c.all) {
			j := e.parse()
			c.byLabel[j.label] = j
		}
	}
	return c.byLabel[label]
}

// mayHold is false only for a plist that cannot have label in any encoding.
func mayHold(data []byte, label string) bool {
	return bytes.Contains(data, []byte(label)) || bytes.Contains(data, []byte("&#")) || plistfile.UTF16(data) ||
		strings.ContainsFunc(label, func(c rune) bool { return !plainByte(c) })
}

// twin gives the label of a plist whose name differs from label's only in case.
// On a Mac's usual file system the two are one file.
func (c *catalog) twin(label string) string {
	if c.byFold == nil {
		c.byFold = map[string]string{}
		paths, _ := c.plistsIn(c.dirs()[0]) // then writing there fails, with the reason
		for _, name := range paths {
			name = strings.TrimSuffix(path.Base(name), ".plist")
			c.byFold[strings.ToLower(name)] = name
		}
	}
	if other := c.byFold[strings.ToLower(label)]; other != label {
		return other
	}
	return ""
}

// whereLooked is the sentence about a job that has no plist.
func (b *Backend) whereLooked(label string) string {
	return "no plist in " + strings.Join(b.dirs(), " or ") + " has the name or Label " + label
}

func (b *Backend) notInstalled(label string) error {
	return driver.Errorf(driver.ErrNotInstalled, "not installed: %s", b.whereLooked(label))
}

// Instances implements [driver.Lister]. It gives those that svckit wrote: a
// label alone does not tell an instance from an unrelated job.
func (b *Backend) Instances(_ context.Context, template string) ([]string, error) {
	if err := b.usable(); err != nil {
		return nil, err
	}
	paths, err := b.plistsIn(b.dirs()[0])
	if err != nil {
		return nil, err
	}
	base := baseLabel(template)
	paths = slices.DeleteFunc(paths, func(name string) bool { return !strings.HasPrefix(path.Base(name), base+".") })
	var ids []string
	for _, e := range b.read(paths...) {
		origin := e.parse().origin()
		id := origin.Text(originInstance)
		if origin.Text(originTemplate) == base && e.path == b.plistPath(labelOf(driver.Unit{Name: base, Instance: id})) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}
