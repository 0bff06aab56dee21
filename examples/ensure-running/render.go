package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/svckit/svckit/backends"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc/driver"
)

func (a *app) render(req request, out string) error {
	if out == "" || isRootDirectory(out) {
		return usagef("--out takes a directory other than the root; to change this host, use 'ensure-running apply'")
	}
	m, err := backends.Renderer(a.backendOptions()...)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	files, err := m.Render(req.specs...)
	if err != nil {
		return req.locate(err)
	}
	if !a.dryRun {
		if err := writeTree(out, files); err != nil {
			return err
		}
	}

	paths := make([]string, len(files))
	var listing strings.Builder
	for i, file := range files {
		paths[i] = filepath.Join(out, relative(file.Path))
		listing.WriteString(text.Printable(paths[i]) + "\n")
	}
	if a.json {
		return writeJSON(a.stdout, map[string]any{"backend": m.Backend(), "dry_run": a.dryRun, "files": paths})
	}
	_, err = fmt.Fprint(a.stdout, listing.String())
	return err
}

func isRootDirectory(dir string) bool {
	info, err := os.Stat(dir)
	root, rootErr := os.Stat(string(filepath.Separator))
	return err == nil && rootErr == nil && os.SameFile(info, root)
}

// relative gives a path of the host from its root, above which ".." cannot lead.
func relative(path string) string {
	const separator = string(filepath.Separator)
	return filepath.Clean(separator + path[len(filepath.VolumeName(path)):])[len(separator):]
}

// tree writes files under a directory. It follows no link in there: a link
// from an earlier render points into the host that the files are for.
type tree struct {
	root *os.Root
	dirs map[string]bool // known to be real directories
}

func writeTree(dir string, files []driver.File) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	t := tree{root: root, dirs: map[string]bool{".": true}}
	for _, file := range files {
		if err := t.write(relative(file.Path), file); err != nil {
			return fmt.Errorf("write %s under %s: %w", file.Path, dir, err)
		}
	}
	return nil
}

func (t tree) write(name string, file driver.File) error {
	if file.Type == driver.Dir {
		return t.makeDir(name)
	}
	if err := t.makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	if err := t.root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(t.dirs, name)
	switch file.Type {
	case driver.Link:
		return t.root.Symlink(string(file.Data), name)
	case driver.Regular:
		out, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = out.Write(file.Data)
		// The file is the caller's, so set-id bits would grant the wrong user.
		return errors.Join(err, out.Chmod(cmp.Or(file.Mode.Perm(), 0o644)), out.Close())
	default:
		return fmt.Errorf("cannot show a file of type %q", file.Type)
	}
}

func (t tree) makeDir(name string) error {
	if t.dirs[name] {
		return nil
	}
	if err := t.makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	info, err := t.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = t.root.Mkdir(name, 0o755)
	} else if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is a link or a file, and render writes through neither; use an empty directory", name)
	}
	t.dirs[name] = err == nil
	return err
}
