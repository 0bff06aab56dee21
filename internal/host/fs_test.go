//go:build unix

package host_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func link(path, target string) driver.File {
	return driver.File{Path: path, Type: driver.Link, Data: []byte(target)}
}

func TestWriteIgnoresTheUmaskAndLeavesNothingElse(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	files := host.FS{Root: t.TempDir()}
	must(t, files.Write([]driver.File{{Path: "/a/b/file", Data: []byte("text"), Mode: 0o644}})...)
	read, errs := files.Read([]string{"/a/b", "/a/b/file", "/a/b/file/below"})
	must(t, errs...)
	if read[0].Mode != 0o755 || read[1].Mode != 0o644 || read[1].Private || string(read[1].Data) != "text" || read[2].Type != driver.Absent {
		t.Errorf("got %+v", read)
	}
	if errs := files.Write([]driver.File{{Path: "/a/b", Mode: 0o644}, {Path: "/a", Type: driver.Absent}}); errs[0] == nil || errs[1] == nil {
		t.Errorf("a directory that holds a file was replaced or removed: %v", errs)
	}
	if names, _ := files.List("/a"); !slices.Equal(names, []string{"b"}) {
		t.Errorf("a failed write left %q", names)
	}
}

func TestFileInAClosedDirectoryIsPrivate(t *testing.T) {
	files := host.FS{Root: t.TempDir()}
	must(t, files.Write([]driver.File{{Path: "/closed/open/file", Mode: 0o644}})...)
	must(t, os.Chmod(filepath.Join(files.Root, "closed"), 0o750))
	read, _ := files.Read([]string{"/closed/open/file", "/closed/absent"})
	sum, err := files.Sum("/closed/open/file")
	if !read[0].Private || !read[1].Private || !sum.Private || err != nil {
		t.Errorf("got %+v, %+v, %v", read, sum, err)
	}
}

func TestResolve(t *testing.T) {
	files := host.FS{Root: t.TempDir()}
	must(t, files.Write([]driver.File{
		link("/etc/absolute", "/srv/deep/dir"), link("/etc/relative", "absolute/../new"), link("/loop", "loop"),
		{Path: "/srv/deep/dir", Type: driver.Dir},
	})...)
	for path, want := range map[string]string{
		"/etc/absolute/file": "/srv/deep/dir/file", "/etc/relative": "/srv/deep/new", "/no/such/./file": "/no/such/file", "/loop": "",
	} {
		if got, err := files.Resolve(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v, want %q", path, got, err, want)
		}
	}
}

func TestUsersLinkCannotSteerAWrite(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("giving files away needs root")
	}
	files, user := host.FS{Root: t.TempDir()}, &driver.Owner{UID: 4711, GID: 4711}
	must(t, files.Write([]driver.File{
		{Path: "/etc/roots"}, {Path: "/home/own", Owner: user},
		link("/home/to-own", "own"), link("/home/to-roots", "/etc/roots"), link("/home/to-dir", "/etc"),
	})...)
	for _, name := range []string{"to-own", "to-roots", "to-dir"} {
		must(t, os.Lchown(filepath.Join(files.Root, "home", name), user.UID, user.GID))
	}
	for path, allowed := range map[string]bool{"/home/to-own": true, "/home/to-roots": false, "/home/to-dir/new": false} {
		if _, err := files.Resolve(path); allowed != (err == nil) || !allowed && !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestSumOfADirectoryFollowsContentAndNotTime(t *testing.T) {
	files := host.FS{Root: t.TempDir()}
	must(t, files.Write([]driver.File{{Path: "/target", Mode: 0o644}, link("/dir/sub/link", "/target"), link("/dir/circle", "/dir")})...)
	must(t, syscall.Mkfifo(filepath.Join(files.Root, "dir", "pipe"), 0o644))
	sumAfter := func(content string) driver.Sum {
		must(t, files.Write([]driver.File{{Path: "/target", Data: []byte(content), Mode: 0o644}})...)
		sum, err := files.Sum("/dir")
		must(t, err)
		return sum
	}
	if first, again, other := sumAfter("one"), sumAfter("one"), sumAfter("two"); first != again || first == other {
		t.Errorf("got %x, %x and %x", first.SHA256, again.SHA256, other.SHA256)
	}
}

func TestLockExcludesAndLeavesNoFile(t *testing.T) {
	files := host.FS{Root: t.TempDir()}
	var holders sync.WaitGroup
	for range 8 {
		holders.Go(func() {
			for range 10 {
				unlock, err := files.Lock(t.Context(), "/state/lock")
				if err != nil {
					t.Error(err)
					return
				}
				inside := filepath.Join(files.Root, "inside")
				if err := errors.Join(os.Mkdir(inside, 0o755), os.Remove(inside)); err != nil {
					t.Errorf("two holders at once: %v", err)
				}
				unlock()
			}
		})
	}
	holders.Wait()
	if names, _ := files.List("/state"); len(names) > 0 {
		t.Errorf("left: %q", names)
	}

	unlock, err := files.Lock(t.Context(), "/state/lock")
	must(t, err)
	defer unlock()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := files.Lock(ctx, "/state/lock"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting for a held lock gave %v", err)
	}
}
