package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/svckit/svckit/svc/driver"
)

// writers is how many files are synced at once, so that they share the disk's
// commits.
const writers = 32

// Write implements [driver.FS].
func (f FS) Write(files []driver.File) []error {
	errs := make([]error, len(files))
	touched := map[string][]int{} // directory -> the files that depend on its sync
	var group errgroup.Group
	group.SetLimit(writers)
	for i, file := range files {
		path := f.real(file.Path)
		dir := filepath.Dir(path)
		if _, seen := touched[dir]; !seen && file.Type != driver.Absent {
			if errs[i] = makeDirs(dir); errs[i] != nil {
				continue
			}
		}
		touched[dir] = append(touched[dir], i)
		group.Go(func() error {
			errs[i] = write(path, file)
			return nil
		})
	}
	_ = group.Wait()
	for dir, indexes := range touched {
		if err := syncDir(dir); err != nil && !missing(err) {
			for _, i := range indexes {
				errs[i] = errors.Join(errs[i], err)
			}
		}
	}
	return errs
}

// makeDirs is os.MkdirAll, but durable and whatever the umask.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeDirs(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, 0o755), syncDir(parent))
}

func write(path string, file driver.File) error {
	// The temporary name is fixed, so that the next write clears what a killed
	// one left. Its dot hides it from managers and from "*.conf".
	dir, name := filepath.Split(path)
	id := sha256.Sum256([]byte(name))
	temp := filepath.Join(dir, fmt.Sprintf(".svckit-%x.tmp", id[:8]))
	_ = os.Remove(temp)

	var err error
	switch file.Type {
	case driver.Absent:
		if err := os.Remove(path); !missing(err) {
			return err
		}
		return nil
	case driver.Dir:
		return makeDirs(path)
	case driver.Link:
		err = os.Symlink(string(file.Data), temp)
	case driver.Regular:
		err = create(temp, path, file)
	default:
		err = driver.ErrUnsupported
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // without the temporary name
		}
		return &fs.PathError{Op: "write", Path: file.Path, Err: err}
	}
	return nil
}

// create writes the file that will replace path. Nobody else can read it until
// it has its owner.
func create(temp, path string, file driver.File) (err error) {
	out, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		if closeErr := out.Close(); err == nil {
			err = closeErr
		}
	}()
	if _, err := out.Write(file.Data); err != nil {
		return err
	}
	if file.Owner != nil {
		if err := out.Chown(file.Owner.UID, file.Owner.GID); err != nil {
			return err
		}
	}
	if err := inheritAccess(out, path); err != nil {
		return err
	}
	if err := out.Chmod(file.Mode); err != nil {
		return err
	}
	return out.Sync()
}

// Lock implements [driver.FS]. The file exists only while the lock is held.
func (f FS) Lock(ctx context.Context, path string) (func(), error) {
	path = f.real(path)
	for {
		if err := makeDirs(filepath.Dir(path)); err != nil {
			return nil, err
		}
		lock := flock.New(path, flock.SetPermissions(0o600))
		if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
		// The last holder may have removed the file that we opened.
		if current, err := os.Stat(path); err == nil && os.SameFile(held, current) {
			return func() {
				_ = os.Remove(path)
				_ = lock.Close()
			}, nil
		}
		_ = lock.Close()
	}
}
