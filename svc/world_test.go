package svc_test

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// world wraps the fake to see what each process read when it started, and to
// end a run at any write or call as SIGKILL would.
type world struct {
	*fake.Backend
	b *fake.Backend

	read    map[string]map[string]string // by service, then path
	started map[string]bool              // in the current run
	emptied bool                         // the set's definition has been removed before
	steps   int                          // writes and changing calls so far
	fuse    int                          // steps until the kill; negative for none
	dead    bool
}

func newWorld() *world {
	b := fake.New()
	return &world{Backend: b, b: b, read: map[string]map[string]string{}, fuse: -1}
}

func (w *world) manager() *svc.Manager {
	w.started = map[string]bool{}
	return svc.New(w)
}

func (w *world) startedByUs() []string { return slices.Sorted(maps.Keys(w.started)) }

type kill struct{}

// killAt runs f with a kill before its step number point.
func (w *world) killAt(point int, f func()) (killed bool) {
	w.fuse = point
	defer func() {
		w.fuse, w.dead = -1, false
		switch r := recover(); r {
		case nil:
		case kill{}:
			killed = true
		default:
			panic(r)
		}
	}()
	f()
	return false
}

// step reports whether a change happens. The deferred calls of a killed run
// must have no effect.
func (w *world) step() bool {
	if w.dead {
		return false
	}
	if w.fuse == 0 {
		w.dead = true
		panic(kill{})
	}
	w.fuse--
	w.steps++
	return true
}

func (w *world) Traits() driver.Traits {
	traits := w.b.Traits()
	traits.Host.FS = worldFS{traits.Host.FS, w}
	return traits
}

func (w *world) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	errs := make([]error, len(units))
	for i, unit := range units {
		w.step()
		name := unit.String()
		before := w.pids()[name]
		errs[i] = w.b.Do(ctx, op, units[i:i+1])[0]
		for _, process := range w.b.Processes() {
			if process.Name == name && (process.PID != before || op == driver.Reload) {
				w.started[name], w.read[name] = true, map[string]string{"argv": strings.Join(process.Argv, " ")}
				for _, path := range []string{configPath, sitePath, certPath, "/etc/work/" + unit.Instance + "/own.conf"} {
					w.read[name][path], _ = w.b.ReadFile(path)
				}
			}
		}
	}
	return errs
}

func (w *world) pids() map[string]int { return pidsOf(w.b.Processes()) }

type worldFS struct {
	driver.FS
	w *world
}

func (f worldFS) Write(files []driver.File) []error {
	errs := make([]error, len(files))
	for i, file := range files {
		if f.w.step() {
			f.w.emptied = f.w.emptied || file.Type == driver.Absent && (file.Path == "/etc/fake/work@" || file.Path == configPath)
			errs[i] = f.FS.Write(files[i : i+1])[0]
		}
	}
	return errs
}
