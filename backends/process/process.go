// Package process is the backend for a host with no service manager, such as a
// container. It starts each service as a detached process with a log file, and
// needs no root.
//
// It is no supervisor: nothing restarts a process that ends, and nothing starts
// at boot. A process is known by its boot, pid and start time, so a pid that has
// passed to another is never signalled. How a process ended is known only if the
// program that started it was still running then.
//
// It runs on Linux, macOS, OpenBSD and 64-bit FreeBSD. Elsewhere it only
// renders, and the rest gives [driver.ErrUnsupported].
package process

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/logfile"
	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

// Options configure a [Backend].
type Options struct {
	// StateDir holds definitions, run files and logs, in its subdirectory
	// "processes". The default is the system's state directory for root, and
	// the caller's own for anyone else.
	StateDir string
}

// Backend runs services as plain processes.
type Backend struct {
	stateDir string
	dir      string
	err      error // why there is no directory

	boot     func() (string, error)
	children proc.Reaper
	sighted  sightings
	starting sync.Mutex // so that two callers do not both start one service
}

// New gives a backend. It creates nothing until a service is installed.
func New(opts Options) *Backend {
	b := &Backend{stateDir: opts.StateDir, boot: sync.OnceValues(proc.Boot)}
	if b.stateDir == "" {
		b.stateDir, b.err = host.StateDir(os.Geteuid() != 0)
	} else {
		b.stateDir, b.err = filepath.Abs(b.stateDir)
	}
	b.dir = filepath.Join(b.stateDir, "processes")
	return b
}

// Name implements [driver.Backend].
func (*Backend) Name() string { return "process" }

// Traits implements [driver.Backend].
func (b *Backend) Traits() driver.Traits {
	return driver.Traits{
		StateDir:       b.stateDir,
		Note:           "no service manager is in use: nothing restarts a process that ends, and nothing will start at boot",
		DefinitionDirs: []string{b.dir},
		Poll:           50 * time.Millisecond,
	}
}

// Do implements [driver.Backend].
func (b *Backend) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	s, err := b.newSurvey()
	if err == nil {
		err = errors.Join(ctx.Err(), b.checkOwner())
	}
	if err != nil {
		return batch.All(units, err)
	}
	switch op {
	case driver.Start, driver.Restart:
		return b.start(ctx, s, units, op == driver.Restart)
	case driver.Stop:
		return b.stop(ctx, s, units)
	case driver.QueueRestart:
		return each(ctx, units, func(i int) error { return b.queueRestart(s, units[i]) })
	case driver.Reload:
		return each(ctx, units, func(i int) error { return b.reload(s, units[i]) })
	case driver.Forget:
		defer b.tidy()
		return each(ctx, units, func(i int) error { return b.forget(s, units[i]) })
	case driver.Refresh:
		b.tidy()
		return batch.All(units, nil)
	case driver.Disable, driver.Unmask:
		return batch.All(units, nil)
	}
	return batch.All(units, driver.Errorf(driver.ErrUnsupported, "cannot %s a service without a service manager", op))
}

// each runs work that waits for little but the processor.
func each(ctx context.Context, units []driver.Unit, do func(i int) error) []error {
	return batch.Each(ctx, units, 2*runtime.GOMAXPROCS(0), func(_ context.Context, i int) error { return do(i) })
}

// checkOwner refuses a directory in which someone else could say what to run
// and which process to signal.
func (b *Backend) checkOwner() error {
	files := host.FS{}
	path, err := files.Resolve(b.dir)
	if err != nil {
		return err
	}
	found, errs := files.Read([]string{path})
	switch dir := found[0]; {
	case errs[0] != nil || dir.Type == driver.Absent:
		return errs[0]
	case dir.Owner.UID != os.Geteuid():
		return driver.Errorf(driver.ErrPermission,
			"%s belongs to uid %d; run as that user, or choose another state directory", b.dir, dir.Owner.UID)
	case dir.Mode&0o022 != 0:
		return driver.Errorf(driver.ErrPermission, "others can write to %s; run chmod go-w on it", b.dir)
	}
	return nil
}

func (b *Backend) reload(s *survey, unit driver.Unit) error {
	def, err := b.load(unit)
	if err != nil {
		return err
	}
	if !def.Reloadable {
		return driver.Errorf(driver.ErrUnsupported, "it is not declared reloadable, and SIGHUP might end it; restart it instead")
	}
	found, err := s.look(unit)
	if err != nil {
		return err
	}
	if !found.alive {
		return driver.Errorf(driver.ErrNotRunning, "cannot reload: it is not running")
	}
	return proc.Send(found.run.PID, proc.Hangup)
}

func (b *Backend) forget(s *survey, unit driver.Unit) error {
	if found, err := s.look(unit); err != nil {
		return err
	} else if found.alive {
		return errors.New("it is still running; stop it first")
	}
	return errors.Join(remove(b.path(unit, logExt)), remove(b.path(unit, runExt)))
}

// tidy removes the directory once it is empty.
func (b *Backend) tidy() { _ = os.Remove(b.dir) }

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Logs implements [driver.LogReader]. Standard output and error share a file,
// to which every run appends.
func (b *Backend) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	return logfile.Lines(ctx, b.path(unit, logExt), opts)
}
