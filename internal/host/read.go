package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/svckit/svckit/svc/driver"
)

const (
	// maxRead bounds what Read holds in memory. It leaves room for the journal
	// of a large change.
	maxRead  = 1 << 30
	maxLinks = 40
	modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
)

// FS is the real file system. With a Root, paths and the targets of absolute
// links are taken to lie under it.
type FS struct{ Root string }

func (f FS) real(path string) string {
	if f.Root == "" {
		return path
	}
	return filepath.Join(f.Root, path)
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Read implements [driver.FS].
func (f FS) Read(paths []string) ([]driver.File, []error) {
	files, errs := make([]driver.File, len(paths)), make([]error, len(paths))
	closed := map[string]bool{}
	for i, path := range paths {
		files[i], errs[i] = f.read(path)
		files[i].Private = files[i].Private || f.closed(filepath.Dir(path), closed)
	}
	return files, errs
}

func (f FS) read(path string) (driver.File, error) {
	file := driver.File{Path: path, Type: driver.Absent}
	info, err := os.Lstat(f.real(path))
	if missing(err) {
		return file, nil
	} else if err != nil {
		return file, err
	}
	file.Mode, file.Owner = info.Mode()&modeBits, ownerOf(info)
	switch {
	case info.IsDir():
		file.Type = driver.Dir
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(f.real(path))
		file.Type, file.Data = driver.Link, []byte(target)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxRead:
		err = fmt.Errorf("%s is larger than %d MiB", path, maxRead>>20)
	default:
		file.Type, file.Private = driver.Regular, driver.PrivateMode(info.Mode())
		file.Data, err = os.ReadFile(f.real(path))
	}
	return file, err
}

// closed reports whether some user cannot reach into dir.
func (f FS) closed(dir string, known map[string]bool) bool {
	parent := filepath.Dir(dir)
	if parent == dir {
		return false
	}
	closed, ok := known[dir]
	if !ok {
		info, err := os.Stat(f.real(dir))
		closed = err == nil && info.Mode()&0o011 != 0o011 || f.closed(parent, known)
		known[dir] = closed
	}
	return closed
}

// List implements [driver.FS].
func (f FS) List(dir string) ([]string, error) {
	dir, err := f.follow(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(f.real(dir))
	if missing(err) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Resolve implements [driver.FS].
func (f FS) Resolve(path string) (string, error) {
	links := 0
	return f.resolve(path, &links, trusted)
}

// resolve follows links, asking allow about each one and what it leads to.
func (f FS) resolve(path string, links *int, allow func(link, target fs.FileInfo) bool) (string, error) {
	// Split, unlike Dir, keeps "..", whose meaning depends on the links before it.
	dir, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
	if name == "" {
		return filepath.Clean(path), nil
	}
	dir, err := f.resolve(dir, links, allow)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, name)
	link, err := os.Lstat(f.real(path))
	if missing(err) || err == nil && link.Mode()&fs.ModeSymlink == 0 {
		return path, nil
	} else if err != nil {
		return "", err
	}
	if *links++; *links > maxLinks {
		return "", fmt.Errorf("%s: too many levels of symbolic links", path)
	}
	target, err := os.Readlink(f.real(path))
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(target) {
		target = dir + string(filepath.Separator) + target
	}
	if target, err = f.resolve(target, links, allow); err != nil {
		return "", err
	}
	if !allow(link, f.nearest(target)) {
		return "", driver.Errorf(driver.ErrPermission,
			"%s is a link to %s, which its owner does not own; name the real path instead", path, target)
	}
	return target, nil
}

// nearest describes path or, where that does not exist, its closest ancestor.
func (f FS) nearest(path string) fs.FileInfo {
	for {
		info, err := os.Lstat(f.real(path))
		if err == nil || path == filepath.Dir(path) {
			return info
		}
		path = filepath.Dir(path)
	}
}

// trusted allows a link made by root, by the caller or by its target's owner.
func trusted(link, target fs.FileInfo) bool {
	maker := ownerOf(link)
	if maker == nil || maker.UID == 0 || maker.UID == os.Geteuid() {
		return true
	}
	return target != nil && ownerOf(target).UID == maker.UID
}

// follow is Resolve for readers, whom any link may lead.
func (f FS) follow(path string) (string, error) {
	links := 0
	return f.resolve(path, &links, func(_, _ fs.FileInfo) bool { return true })
}

// Sum implements [driver.FS].
func (f FS) Sum(path string) (driver.Sum, error) { return f.sum(path, true) }

func (f FS) sum(path string, descend bool) (driver.Sum, error) {
	path, err := f.follow(path)
	if err != nil {
		return driver.Sum{}, err
	}
	info, err := os.Stat(f.real(path))
	if missing(err) {
		return driver.Sum{}, fs.ErrNotExist
	} else if err != nil {
		return driver.Sum{}, err
	}
	sum := driver.Sum{Private: driver.PrivateMode(info.Mode()) || f.closed(filepath.Dir(path), map[string]bool{})}
	hash := sha256.New()
	switch {
	case info.Mode().IsRegular():
		err = copyFile(hash, f.real(path))
	case info.IsDir() && descend:
		err = f.sumEntries(hash, path, &sum.Private)
	default:
		// Reading a device or a pipe might never end, so it counts by its name.
		_, err = io.WriteString(hash, path)
	}
	hash.Sum(sum.SHA256[:0])
	return sum, err
}

func (f FS) sumEntries(w io.Writer, dir string, private *bool) error {
	entries, err := os.ReadDir(f.real(dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// A link to a directory is not entered: it could lead in a circle.
		sum, err := f.sum(filepath.Join(dir, entry.Name()), entry.IsDir())
		if err != nil && !missing(err) {
			return err
		}
		*private = *private || sum.Private
		if _, err := fmt.Fprintf(w, "%q %x\n", entry.Name(), sum.SHA256); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	// The wrapper hides WriteTo, which would ignore the small buffer.
	_, err = io.CopyBuffer(w, struct{ io.Reader }{file}, make([]byte, 8<<10))
	return errors.Join(err, file.Close())
}
