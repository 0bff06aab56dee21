package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

// subject is one installed service.
type subject struct {
	*testing.T
	b    *Backend
	unit driver.Unit
}

func script(text string) driver.Definition {
	return driver.Definition{Exec: []string{"/bin/sh", "-c", text}}
}

var sleeper = driver.Definition{Exec: []string{"/bin/sleep", "600"}}

func install(t *testing.T, def driver.Definition) subject {
	s := subject{t, New(Options{StateDir: t.TempDir()}), driver.Unit{Name: "app", Timeout: time.Minute}}
	s.define(def)
	t.Cleanup(func() { s.must(s.b.Do(context.Background(), driver.Stop, []driver.Unit{s.unit})[0]) })
	return s
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) define(def driver.Definition) {
	s.Helper()
	s.unit.Definition = def
	rendering := s.b.Render([]driver.Unit{s.unit})[0]
	s.must(errors.Join(append(host.FS{}.Write(rendering.Files), rendering.Err)...))
}

func (s subject) try(op driver.Op) error { return s.b.Do(s.Context(), op, []driver.Unit{s.unit})[0] }

func (s subject) do(op driver.Op) driver.Status {
	s.Helper()
	s.must(s.try(op))
	return s.status()
}

func (s subject) status() driver.Status {
	s.Helper()
	statuses, err := s.b.Inspect(s.Context(), []driver.Unit{s.unit}, driver.Full)
	s.must(err)
	return statuses[0]
}

func (s subject) log() (lines []string) {
	for line, err := range s.b.Logs(s.Context(), s.unit, driver.LogOptions{Lines: 100}) {
		s.must(err)
		lines = append(lines, line)
	}
	return lines
}

func (s subject) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain for %s; status %+v, log %q", what, s.status(), s.log())
		}
	}
}

// line waits for the nth line of the log.
func (s subject) line(n int) string {
	s.Helper()
	s.await("a log line", func() bool { return len(s.log()) >= n })
	return s.log()[n-1]
}

func (s subject) pidOnLine(n int) int {
	pid, err := strconv.Atoi(s.line(n))
	s.must(err)
	return pid
}

func (s subject) end() driver.Status {
	s.await("the end", func() bool { return s.status().State != driver.Running })
	return s.status()
}

func alive(pid int) bool {
	info, err := proc.Find(pid)
	return err == nil && !info.Zombie
}

// bystander starts a group leader that is no service's.
func (s subject) bystander(text string) proc.ID {
	cmd := exec.Command("/bin/sh", "-c", text)
	s.must(errors.Join(host.Detach(cmd, nil), cmd.Start()))
	info, err := proc.Find(cmd.Process.Pid)
	s.must(err)
	s.Cleanup(func() {
		_ = proc.SendGroup(info.PID, proc.Kill)
		_ = cmd.Wait()
	})
	return info.ID
}

func (s subject) record(id proc.ID, boot string) {
	s.must(createRuns(s.b.path(s.unit, runExt), run{ID: id, Boot: boot}))
}

func TestLifeOfAService(t *testing.T) {
	s := install(t, sleeper)
	first := s.do(driver.Start)
	if first.State != driver.Running || !alive(first.PID) || first.Self {
		t.Fatalf("started: %+v", first)
	}
	if again := s.do(driver.Start); again.RunID != first.RunID {
		t.Errorf("a second start gave %+v", again)
	}
	second := s.do(driver.Restart)
	if second.RunID == first.RunID || alive(first.PID) {
		t.Errorf("restarted: %+v", second)
	}
	if stopped := s.do(driver.Stop); stopped.State != driver.Stopped || alive(second.PID) {
		t.Errorf("stopped: %+v", stopped)
	}
	s.do(driver.Forget)
	s.must(os.Remove(first.Source))
	gone := s.do(driver.Refresh)
	if left, _ := os.ReadDir(s.b.stateDir); len(left) > 0 || gone.State != driver.NotInstalled {
		t.Errorf("removed: %+v, leaving %v", gone, left)
	}
}

func TestTheExitIsKeptForLaterCallers(t *testing.T) {
	s := install(t, script("sleep 0.3; echo no pillar >&2; exit 3"))
	s.do(driver.Start)
	s.b = New(Options{StateDir: s.b.stateDir})
	s.await("the exit", func() bool { return s.status().Exit != nil })
	if got := s.status(); got.State != driver.Failed || got.Exit.Code != 3 || got.Active || s.line(1) != "no pillar" {
		t.Errorf("got %+v, log %q", got, s.log())
	}
}

func TestItsStarterNeverSeesAnEndWithoutTheExit(t *testing.T) {
	s := install(t, script("exit 4"))
	for range 50 {
		s.do(driver.Start)
		if got := s.end(); got.Exit == nil || got.Exit.Code != 4 {
			t.Fatalf("got %+v", got)
		}
	}
}

func TestStopEndsTheWholeGroup(t *testing.T) {
	def := script(`sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait`)
	def.StopTimeout = 100 * time.Millisecond
	s := install(t, def)
	s.do(driver.Start)
	stubborn := s.pidOnLine(1)
	if s.do(driver.Stop); alive(stubborn) {
		t.Error("a child that ignores SIGTERM survived")
	}
}

func TestStopWakesASuspendedProcess(t *testing.T) {
	def := script(`trap 'echo clean; exit' TERM; echo up; while :; do sleep 0.05; done`)
	s := install(t, def)
	pid := s.do(driver.Start).PID
	s.line(1)
	s.must(syscall.Kill(pid, syscall.SIGSTOP))
	if s.do(driver.Stop); !slices.Contains(s.log(), "clean") {
		t.Errorf("log %q", s.log())
	}
}

func TestStopGivesUpAtTheTimeout(t *testing.T) {
	s := install(t, script(`trap "" TERM; echo up; exec sleep 600`))
	pid := s.do(driver.Start).PID
	s.line(1)
	s.unit.Timeout = 50 * time.Millisecond
	if err := s.try(driver.Stop); !errors.Is(err, context.DeadlineExceeded) || s.status().PID != pid ||
		!strings.Contains(err.Error(), "stop timeout of 10s") {
		t.Errorf("got %v, %+v", err, s.status())
	}
	s.must(proc.Send(pid, proc.Kill))
}

func TestWhatAnEndedProcessLeftBehindIsStopped(t *testing.T) {
	s := install(t, script("sleep 600 & echo $!"))
	s.do(driver.Start)
	left := s.pidOnLine(1)
	if got := s.end(); got.State != driver.Failed || !got.Active {
		t.Errorf("got %+v", got)
	}
	if s.do(driver.Start); alive(left) {
		t.Error("it survived the next start")
	}
}

func TestAnotherProcessIsNeverSignalled(t *testing.T) {
	boot, _ := proc.Boot()
	for name, mislead := range map[string]func(s subject, other proc.ID){
		"reused pid":   func(s subject, other proc.ID) { s.record(proc.ID{PID: other.PID, Start: other.Start - 1}, boot) },
		"earlier boot": func(s subject, other proc.ID) { s.record(other, "earlier") },
		"reused group": func(s subject, other proc.ID) {
			s.await("a second member", func() bool { groups, _ := liveGroups(); return len(groups[other.PID]) > 1 })
			s.must(proc.Send(other.PID, proc.Kill))
			_, err := syscall.Wait4(other.PID, nil, 0, nil)
			s.must(err)
			s.record(other, boot)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := install(t, sleeper)
			other := s.bystander("sleep 600 & wait")
			mislead(s, other)
			if got := s.status(); got.Active {
				t.Errorf("got %+v", got)
			}
			s.do(driver.Stop)
			if groups, _ := liveGroups(); len(groups[other.PID]) == 0 {
				t.Error("the other process was ended")
			}
		})
	}
}

func TestAZombieIsDead(t *testing.T) {
	s := install(t, sleeper)
	boot, _ := proc.Boot()
	s.record(s.bystander("exit 0"), boot)
	if got := s.end(); got.State != driver.Failed || got.Active {
		t.Errorf("got %+v", got)
	}
}

func TestAStartThatWasCutShortIsNotRepeated(t *testing.T) {
	s := install(t, sleeper)
	first := s.do(driver.Start)
	boot, _ := proc.Boot()
	s.record(proc.ID{}, boot)
	if got := s.do(driver.Start); got.RunID != first.RunID {
		t.Errorf("got %+v, want %+v", got, first)
	}
}

func TestARestartThatCannotWorkKeepsTheProcess(t *testing.T) {
	s := install(t, sleeper)
	pid := s.do(driver.Start).PID
	for want, def := range map[string]driver.Definition{
		"no such executable": {Exec: []string{"/no/such/program"}},
		"working directory":  {Exec: sleeper.Exec, Dir: "/no/such/dir"},
		"environment file":   {Exec: sleeper.Exec, EnvFile: "/no/such/file"},
		"no such user":       {Exec: sleeper.Exec, User: "svckit-nobody"},
	} {
		s.define(def)
		if err := s.try(driver.Restart); err == nil || !strings.Contains(err.Error(), want) || !alive(pid) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSurroundings(t *testing.T) {
	t.Setenv("CALLERS_SECRET", "leaked")
	dir := t.TempDir()
	def := script(`echo "$A|$B|$CALLERS_SECRET|$(pwd)|$(ulimit -n)"; exec sleep 600`)
	def.Env, def.Dir, def.OpenFiles = map[string]string{"A": "$x y", "B": "plain"}, dir, 77
	def.EnvFile = filepath.Join(dir, "env")
	s := install(t, def)
	s.must(os.WriteFile(def.EnvFile, []byte("# secrets\nB='$(s3cret)'\n"), 0o600))
	inherited, err := syscall.Dup(1)
	s.must(err)
	defer func() { _ = syscall.Close(inherited) }()

	started := s.do(driver.Start)
	if got, want := s.line(1), "$x y|$(s3cret)||"+dir+"|77"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	s.await("only the standard files", func() bool {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", started.PID))
		return len(open) == 3
	})
	for _, path := range []string{started.Source, s.b.path(s.unit, logExt)} {
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestAnotherUser(t *testing.T) {
	def := script(`echo "$(id -un) $USER" >>/dev/stderr`)
	def.User = "nobody"
	if os.Geteuid() != 0 {
		def.User = "root" // the caller may itself be nobody
	}
	s := install(t, def)
	if err := s.try(driver.Start); os.Geteuid() != 0 {
		if !errors.Is(err, driver.ErrPermission) {
			t.Errorf("got %v", err)
		}
	} else if s.must(err); s.line(1) != "nobody nobody" {
		t.Errorf("log %q", s.log())
	}
}

func TestReload(t *testing.T) {
	def := script(`trap 'echo reloaded' HUP; echo up; while :; do sleep 0.05; done`)
	s := install(t, def)
	before := s.do(driver.Start)
	if err := s.try(driver.Reload); !errors.Is(err, driver.ErrUnsupported) {
		t.Errorf("not reloadable: %v", err)
	}
	def.Reloadable = true
	s.define(def)
	s.line(1)
	if after := s.do(driver.Reload); s.line(2) != "reloaded" || after.RunID != before.RunID {
		t.Errorf("got %+v, log %q", after, s.log())
	}
}

func TestQueuedRestart(t *testing.T) {
	def := script(`trap "" TERM; echo old; exec sleep 600`)
	s := install(t, def)
	old := s.do(driver.Start)
	s.line(1)
	for _, name := range []string{"superseded", "new"} {
		def = script("echo " + name + "; exec sleep 600")
		def.StopTimeout = 100 * time.Millisecond
		s.define(def)
		s.do(driver.QueueRestart)
	}
	if s.line(2) != "new" || alive(old.PID) {
		t.Errorf("log %q", s.log())
	}
	if now := s.status(); now.State != driver.Running || now.RunID == old.RunID {
		t.Errorf("got %+v", now)
	}
}

func TestStopCancelsAQueuedRestart(t *testing.T) {
	s := install(t, sleeper)
	s.do(driver.Start)
	s.do(driver.QueueRestart)
	boot, _ := proc.Boot()
	runs, _, err := readRuns(s.b.path(s.unit, runExt), boot)
	s.must(err)
	if s.do(driver.Stop); len(runs) != 2 || alive(runs[0].PID) || alive(runs[1].PID) {
		t.Errorf("runs %+v", runs)
	}
}

func TestADirectoryThatOthersCanWriteIsRefused(t *testing.T) {
	s := install(t, sleeper)
	s.must(os.Chmod(s.b.dir, 0o777))
	if err := s.try(driver.Start); !errors.Is(err, driver.ErrPermission) || s.status().Active {
		t.Errorf("got %v", err)
	}
	s.must(os.Chmod(s.b.dir, 0o755))
}

func TestRefusals(t *testing.T) {
	s := install(t, sleeper)
	for _, c := range []struct {
		unit driver.Unit
		want error
	}{
		{driver.Unit{Name: "a", Definition: driver.Definition{Exec: sleeper.Exec, Restart: driver.RestartNever}}, nil},
		{driver.Unit{Name: "a", Definition: driver.Definition{Exec: sleeper.Exec, Restart: driver.RestartAlways}}, driver.ErrUnsupported},
		{driver.Unit{Name: "a", Definition: driver.Definition{Exec: sleeper.Exec, RestartDelay: 1}}, driver.ErrUnsupported},
		{driver.Unit{Name: "app", Definition: driver.Definition{Args: []string{"-v"}}}, driver.ErrUnsupported},
		{driver.Unit{Name: "a", Definition: driver.Definition{Args: []string{"-v"}}}, driver.ErrNotInstalled},
		{driver.Unit{Name: "a", Instance: strings.Repeat("é", 50), Definition: sleeper}, driver.ErrInvalid},
	} {
		if err := s.b.Render([]driver.Unit{c.unit})[0].Err; !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v, want %v", c.unit, err, c.want)
		}
	}
}

func FuzzInstanceID(f *testing.F) {
	for _, id := range []string{"edge-1", "A", "../../x", "a.json", "%41", "a b\n", "é", "x@y"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if id == "" || len(id) > 80 {
			t.Skip()
		}
		s := subject{t, New(Options{StateDir: t.TempDir()}), driver.Unit{Name: "app", Instance: id}}
		s.define(sleeper)
		if got, err := s.b.Instances(t.Context(), "app"); err != nil || !slices.Equal(got, []string{id}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func FuzzRunFile(f *testing.F) {
	f.Add([]byte(`{"pid":7,"start":1,"boot":"b"}` + "\n" + `{"pid":7,"start":1,"boot":"b","exit":{"Code":1}}`))
	f.Add([]byte(`{"pid":-1,"boot":"b"}` + "\n\x00\x00" + `{"pid":7,"sta`))
	f.Fuzz(func(t *testing.T, data []byte) {
		runs, _ := parseRuns(data, "b")
		if slices.ContainsFunc(runs, func(r run) bool { return r.PID <= 1 || r.Boot != "b" }) {
			t.Errorf("got %+v", runs)
		}
	})
}

func TestSignalsThatTheCallerIgnoresReachTheService(t *testing.T) {
	signal.Ignore(syscall.SIGHUP) // as under nohup
	defer signal.Reset(syscall.SIGHUP)
	def := script(`trap 'echo reloaded' HUP; echo up; while :; do sleep 0.05; done`)
	def.Reloadable = true
	s := install(t, def)
	s.do(driver.Start)
	s.line(1)
	if s.do(driver.Reload); s.line(2) != "reloaded" {
		t.Errorf("got the log %q", s.log())
	}
	if !signal.Ignored(syscall.SIGHUP) {
		t.Error("the caller no longer ignores SIGHUP")
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	program := func(text string) []string {
		path := filepath.Join(t.TempDir(), "program")
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
		return []string{path}
	}
	for want, def := range map[string]driver.Definition{
		"interpreter":     {Exec: program("#!/bin/sh\r\n")},
		"#! line":         {Exec: program("echo hello\n")},
		"not a directory": {Exec: sleeper.Exec, Dir: "/dev/null"},
	} {
		if err := install(t, def).try(driver.Start); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word on %q", err, want)
		}
	}
}
