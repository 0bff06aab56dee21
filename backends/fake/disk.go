package fake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/svckit/svckit/svc/driver"
)

const maxLinks = 40

// disk is a file system in memory, with one lock.
type disk struct {
	mu    sync.Mutex
	files map[string]driver.File
	lock  chan struct{}
}

func newDisk() *disk {
	return &disk{files: map[string]driver.File{}, lock: make(chan struct{}, 1)}
}

func clean(name string) string { return path.Clean(filepath.ToSlash(name)) }

func (d *disk) get(name string) driver.File {
	file, ok := d.files[clean(name)]
	switch {
	case clean(name) == "/":
		file.Type = driver.Dir
	case !ok:
		file.Type = driver.Absent
	}
	file.Path, file.Private = name, file.Type == driver.Regular && driver.PrivateMode(file.Mode)
	return file
}

func (d *disk) Read(paths []string) ([]driver.File, []error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := make([]driver.File, len(paths))
	for i, name := range paths {
		files[i] = d.get(name)
	}
	return files, make([]error, len(paths))
}

func (d *disk) Write(files []driver.File) []error {
	d.mu.Lock()
	defer d.mu.Unlock()
	errs := make([]error, len(files))
	for i, file := range files {
		if err := d.write(file); err != nil {
			errs[i] = &fs.PathError{Op: "write", Path: file.Path, Err: err}
		}
	}
	return errs
}

func (d *disk) write(file driver.File) error {
	name := clean(file.Path)
	switch isDir := d.get(name).Type == driver.Dir; {
	case isDir && file.Type == driver.Dir:
		return nil
	case isDir && (file.Type != driver.Absent || len(d.under(name)) > 0):
		return errors.New("is a directory")
	case file.Type == driver.Absent:
		delete(d.files, name)
		return nil
	}
	switch dir := d.get(path.Dir(name)); dir.Type {
	case driver.Dir:
	case driver.Absent:
		if err := d.write(driver.File{Path: dir.Path, Type: driver.Dir, Mode: 0o755}); err != nil {
			return err
		}
	default:
		return errors.New("not a directory")
	}
	var owner driver.Owner
	if file.Owner != nil {
		owner = driver.Owner{UID: max(0, file.Owner.UID), GID: max(0, file.Owner.GID)}
	}
	file.Data, file.Owner = slices.Clone(file.Data), &owner
	d.files[name] = file
	return nil
}

func (d *disk) under(dir string) []string {
	var names []string
	for name := range d.files {
		if strings.HasPrefix(name, dir+"/") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (d *disk) List(dir string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var names []string
	for _, name := range d.under(clean(dir)) {
		if path.Dir(name) == clean(dir) {
			names = append(names, path.Base(name))
		}
	}
	return names, nil
}

// Resolve follows links at the end of a path, the only place where they can be.
func (d *disk) Resolve(name string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.resolve(name)
}

func (d *disk) resolve(name string) (string, error) {
	for range maxLinks {
		file := d.get(name)
		if file.Type != driver.Link {
			return clean(name), nil
		}
		if target := string(file.Data); path.IsAbs(target) {
			name = target
		} else {
			name = path.Join(path.Dir(clean(name)), target)
		}
	}
	return "", fmt.Errorf("%s: too many levels of symbolic links", name)
}

func (d *disk) follow(name string) (driver.File, error) {
	name, err := d.resolve(name)
	file := d.get(name)
	if err == nil && file.Type == driver.Absent {
		err = &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return file, err
}

func (d *disk) Sum(name string) (driver.Sum, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	file, err := d.follow(name)
	if file.Type == driver.Dir {
		for _, name := range d.under(file.Path) {
			entry := d.get(name)
			file.Data, file.Private = fmt.Appendf(file.Data, "%q %q\n", name, entry.Data), file.Private || entry.Private
		}
	}
	return driver.Sum{SHA256: sha256.Sum256(file.Data), Private: file.Private}, err
}

func (d *disk) Lock(ctx context.Context, _ string) (func(), error) {
	select {
	case d.lock <- struct{}{}:
		return func() { <-d.lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *disk) content(name string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	file, err := d.follow(name)
	return string(file.Data), err
}

func (d *disk) paths() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.files))
}
