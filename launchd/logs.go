package launchd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/svckit/svckit/internal/logfile"
	"github.com/svckit/svckit/svc/driver"
)

// Logs implements [driver.LogReader] with the files that the job's plist names.
// Lines carry no time, so where those are two, standard output comes first.
func (b *Backend) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		paths, err := b.logFiles(unit)
		switch {
		case err != nil:
			yield("", err)
		case len(paths) == 1:
			logfile.Lines(ctx, paths[0], opts)(yield)
		case opts.Follow:
			followAll(ctx, paths, opts, yield)
		default:
			tailAll(ctx, paths, opts, yield)
		}
	}
}

func (b *Backend) logFiles(unit driver.Unit) ([]string, error) {
	j, err := (&catalog{Backend: b}).find(unit)
	if err = cmp.Or(err, j.fault); err != nil {
		return nil, err
	}
	if !j.installed() {
		return nil, b.notInstalled(j.label)
	}
	var paths []string
	for _, key := range []string{"StandardOutPath", "StandardErrorPath"} {
		name := j.keys.Text(key)
		if name == "" || strings.HasPrefix(name, "/dev/") {
			continue
		}
		if !path.IsAbs(name) {
			name = path.Join("/", j.keys.Text("WorkingDirectory"), name)
		}
		// The job's user must not be able to point root at another's file.
		if name, err = b.host.FS.Resolve(name); err != nil {
			return nil, err
		}
		paths = append(paths, b.onDisk(name))
	}
	if paths == nil {
		return nil, driver.Errorf(driver.ErrUnsupported,
			"launchd discards this job's output: %s names no file in StandardOutPath or StandardErrorPath", j.path)
	}
	return slices.Compact(paths), nil
}

// tailAll gives the last lines of the files, taken one after the other.
func tailAll(ctx context.Context, paths []string, opts driver.LogOptions, yield func(string, error) bool) {
	var lines []string
	for _, name := range paths {
		for line, err := range logfile.Lines(ctx, name, opts) {
			if err != nil {
				yield("", err)
				return
			}
			lines = append(lines, line)
		}
	}
	for _, line := range lines[max(0, len(lines)-max(0, opts.Lines)):] {
		if !yield(line, nil) {
			return
		}
	}
}

// followAll gives the last lines of each file, and then new ones as they come.
func followAll(ctx context.Context, paths []string, opts driver.LogOptions, yield func(string, error) bool) {
	type item struct {
		line string
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	items := make(chan item)
	for _, name := range paths {
		readers.Go(func() {
			for line, err := range logfile.Lines(ctx, name, opts) {
				select {
				case items <- item{line, err}:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	for {
		select {
		case next := <-items:
			if !yield(next.line, next.err) || next.err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// prepareLogs makes the log that svckit gave each job. launchd may open it as
// the job's user, who cannot create it, and would leave it readable by all.
func (b *Backend) prepareLogs(tasks []*task) {
	for _, t := range tasks {
		name := b.logPath(t.job.label)
		if t.job.keys.Text("StandardOutPath") != name && t.job.keys.Text("StandardErrorPath") != name {
			continue
		}
		err := b.prepareLog(name, t.job.keys.Text("UserName"))
		if errors.Is(err, fs.ErrPermission) && b.lacksRoot() {
			t.fail(errNeedsRoot)
		} else if err != nil {
			t.fail(fmt.Errorf("prepare the log: %w", err))
		}
	}
}

func (b *Backend) prepareLog(name, user string) error {
	if err := b.host.FS.Write([]driver.File{{Path: path.Dir(name), Type: driver.Dir}})[0]; err != nil {
		return err
	}
	// O_EXCL and Lchown follow no link.
	file, err := os.OpenFile(b.onDisk(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if b.user || os.Geteuid() != 0 {
		return nil
	}
	uid, err := b.host.Lookup.User(cmp.Or(user, "0"))
	if err != nil {
		return err
	}
	return os.Lchown(b.onDisk(name), uid, -1)
}

func (b *Backend) removeLogs(tasks []*task) {
	files := make([]driver.File, len(tasks))
	for i, t := range tasks {
		files[i] = driver.File{Path: b.logPath(t.job.label), Type: driver.Absent}
	}
	for i, err := range b.host.FS.Write(files) {
		tasks[i].fail(err)
	}
}
