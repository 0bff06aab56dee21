package svctest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// crashSettle outlasts the stand-in daemon's crash, on a busy machine too.
const crashSettle = 1500 * time.Millisecond

// Run holds the backend that setup gives to every promise, a subtest each.
func Run(t *testing.T, setup func(t *testing.T) Harness) {
	for _, scenario := range slices.Concat(serviceScenarios, changeScenarios) {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(newSuite(t, setup(t))) })
	}
}

type scenario struct {
	name string
	run  func(*suite)
}

// suite is one scenario's view of a backend.
type suite struct {
	*testing.T
	Harness
	traits  driver.Traits
	manager *svc.Manager
	changes atomic.Int64 // changing calls and file writes
	used    []svc.Spec
}

func newSuite(t *testing.T, h Harness) *suite {
	s := &suite{T: t, Harness: h, traits: h.Backend.Traits()}
	s.traits.Host = host.Complete(s.traits.Host)
	if s.Program == "" {
		var err error
		s.Program, err = os.Executable()
		s.must(err)
	}
	s.manager = svc.New(spy{h.Backend, s}, svc.WithStateDir(s.path("state")), svc.WithSettle(100*time.Millisecond))
	t.Cleanup(func() {
		for _, spec := range slices.Backward(s.used) {
			spec.After = nil
			if _, err := s.manager.Remove(context.Background(), spec); err != nil && !errors.Is(err, svc.ErrInvalid) {
				t.Errorf("cleaning up: %v", err)
			}
		}
	})
	return s
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *suite) write(path, content string, mode os.FileMode) {
	s.Helper()
	s.must(s.traits.Host.FS.Write([]driver.File{{Path: path, Data: []byte(content), Mode: mode}})[0])
}

func (s *suite) read(path string) driver.File {
	s.Helper()
	files, errs := s.traits.Host.FS.Read([]string{path})
	s.must(errs[0])
	return files[0]
}

func (s *suite) wantContent(path, want string) {
	s.Helper()
	if got := s.read(path); string(got.Data) != want || got.Type != driver.Regular {
		s.Errorf("%s holds %q, want %q", path, got.Data, want)
	}
}

// command runs the stand-in daemon. The name keeps command lines apart, since
// some managers know a process by nothing else.
func (s *suite) command(name string, args ...string) []string {
	argv := []string{s.Program, DaemonArg, "--name=" + name}
	if s.Process == nil {
		argv = append(argv, "--tell="+s.Dir)
	}
	return append(argv, args...)
}

func (s *suite) daemon(name string, args ...string) svc.Spec {
	return svc.Spec{Name: name, Definition: svc.Definition{Exec: s.command(name, args...)}}
}

func (s *suite) set(name string, ids []string, args ...string) svc.Spec {
	spec := s.daemon(name, append(args, "--id={instance}")...)
	spec.Instances = ids
	return spec
}

// install adds a service that is not svckit's.
func (s *suite) install(name string, args ...string) {
	s.Helper()
	if s.Install == nil {
		s.Skip("the harness cannot install a service")
	}
	s.Install(name, s.command(name, args...))
	s.Cleanup(func() {
		if _, err := s.manager.Ensure(context.Background(), svc.Spec{Name: name, State: svc.Stopped}); err != nil {
			s.Errorf("cleaning up: %v", err)
		}
	})
}

func (s *suite) try(specs ...svc.Spec) (svc.Report, error) {
	s.used = append(s.used, specs...)
	return s.manager.Ensure(s.Context(), specs...)
}

// ensure applies specs, and checks the dry run before and a second run after.
func (s *suite) ensure(specs ...svc.Spec) svc.Report {
	s.Helper()
	var planned svc.Report
	s.unchanging("a dry run", func() (err error) {
		planned, err = s.manager.Plan(s.Context(), specs...)
		return err
	})
	report, err := s.try(specs...)
	s.must(err)
	if !slices.EqualFunc(planned.Services, report.Services, func(a, b svc.Result) bool { return slices.Equal(a.Actions, b.Actions) }) {
		s.Errorf("the dry run gave %s, the real run %s", actions(planned), actions(report))
	}
	s.unchanging("a second run", func() error {
		again, err := s.manager.Ensure(s.Context(), specs...)
		if again.Changed() {
			s.Errorf("a second run gave %s", actions(again))
		}
		return err
	})
	return report
}

func (s *suite) unchanging(what string, run func() error) {
	s.Helper()
	before := s.changes.Load()
	s.must(run())
	if n := s.changes.Load() - before; n > 0 {
		s.Errorf("%s made %d changing calls or writes", what, n)
	}
}

// refused checks that specs fail with want, and that nothing changes.
func (s *suite) refused(want error, specs ...svc.Spec) {
	s.Helper()
	s.unchanging("a refused run", func() error {
		if _, err := s.manager.Ensure(s.Context(), specs...); !errors.Is(err, want) {
			s.Errorf("got the error %v, want %v", err, want)
		}
		return nil
	})
}

func actions(report svc.Report) string {
	var lines []string
	for _, result := range report.Services {
		lines = append(lines, fmt.Sprintf("%q %v", result.Name, result.Actions))
	}
	return "[" + strings.Join(lines, "; ") + "]"
}

func (s *suite) status(name string) svc.Status {
	s.Helper()
	status, err := s.manager.Service(name).Status(s.Context())
	if !errors.Is(err, svc.ErrNotInstalled) {
		s.must(err)
	}
	return status
}

// want checks a service's state, and its enablement where the manager has that.
func (s *suite) want(name string, state svc.State, enabled bool) svc.Status {
	s.Helper()
	status := s.status(name)
	if status.State != state || status.Enabled != (enabled && s.traits.Boots) {
		s.Fatalf("%q is %s with enabled %v, want %s with enabled %v: %+v", name, status.State, status.Enabled, state, enabled, status)
	}
	if state == svc.Running && (status.RunID == "" || !status.Active || !status.Installed) {
		s.Fatalf("%q runs, but has no run id or is not active and installed: %+v", name, status)
	}
	return status
}

// runs gives the run id of each instance of a set, all of which must be up.
func (s *suite) runs(spec svc.Spec) []string {
	s.Helper()
	var ids []string
	for _, instance := range spec.Instances {
		ids = append(ids, s.want(spec.Name+"@"+instance, svc.Running, true).RunID)
	}
	return ids
}

func (s *suite) launchOf(pid int) (argv, env []string) {
	s.Helper()
	if s.Process != nil {
		return s.Process(pid)
	}
	var told launch
	s.eventually("the daemon tells how it was started", func() bool {
		data, err := os.ReadFile(s.path(strconv.Itoa(pid)))
		return err == nil && json.Unmarshal(data, &told) == nil
	})
	return told.Argv, told.Env
}

func (s *suite) kill(pid int) {
	s.Helper()
	if s.Kill != nil {
		s.Kill(pid)
		return
	}
	if pid <= 1 {
		s.Fatalf("the manager gives no pid to kill, and the harness has no Kill")
	}
	process, err := os.FindProcess(pid)
	s.must(err)
	s.must(process.Kill())
}

func (s *suite) eventually(what string, done func() bool) {
	s.Helper()
	for range 400 {
		if done() {
			return
		}
		s.must(s.traits.Host.Clock.Sleep(s.Context(), 50*time.Millisecond))
	}
	s.Fatalf("gave up waiting until %s", what)
}

func (s *suite) lacks(feature Feature) bool { return slices.Contains(s.Lacks, feature) }
