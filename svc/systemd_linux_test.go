package svc_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/systemd"
)

const rolloutVariable = "SVCKIT_TEST_ROLLOUT"

// TestMain lets the test binary be a run that a test can kill.
func TestMain(m *testing.M) {
	if config := os.Getenv(rolloutVariable); config != "" {
		_, _ = realManager().Ensure(context.Background(), realSet(20, config))
		return
	}
	m.Run()
}

func realManager() *svc.Manager {
	return svc.New(systemd.New(systemd.Options{}), svc.WithSettle(20*time.Millisecond))
}

// realSet's daemon is ready once it has become a sleep, whose name is the config
// that it read. On a bad config it ends first.
func realSet(n int, config string) svc.Spec {
	const daemon = `read -r config <` + configPath + `
case $config in bad*) seq 20; echo "cannot use $config"; sleep 0.05; exit 3; esac
echo $$ >/run/work.$0; CONFIG=$config exec sleep infinity`
	const ready = `read -r pid </run/work.$0 && read -r name </proc/$pid/comm && test "$name" = sleep`
	spec := workers(n, config+"\n")
	spec.Exec, spec.Restart = []string{"/bin/sh", "-c", daemon, "{instance}"}, svc.RestartNever
	spec.Ready = &svc.Probe{Exec: []string{"/bin/sh", "-c", ready, "{instance}"}}
	return spec
}

// realPIDs checks that every instance runs on config, and gives their pids.
func realPIDs(t *testing.T, m *svc.Manager, n int, config string) map[string]int {
	t.Helper()
	report, err := m.Status(t.Context(), realSet(n, config))
	if onDisk, _ := os.ReadFile(configPath); err != nil || string(onDisk) != config+"\n" {
		t.Fatalf("the status gave %v, and the config is %q, want %q", err, onDisk, config)
	}
	pids := map[string]int{}
	for _, result := range report.Services {
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", result.Status.PID))
		if !slices.Contains(strings.Split(string(env), "\x00"), "CONFIG="+config) || result.PendingRestart {
			t.Fatalf("%s does not run on %s: %+v", result.Name, config, result)
		}
		pids[result.Name] = result.Status.PID
	}
	return pids
}

func TestKilledGoodRolloutOnSystemd(t *testing.T) { killRollouts(t, "good") }
func TestKilledBadRolloutOnSystemd(t *testing.T)  { killRollouts(t, "bad") }

// killRollouts sends SIGKILL at 50 moments, spread over how long a rollout takes.
func killRollouts(t *testing.T, kind string) {
	t.Parallel()
	if !systemdtest.Enter(t) {
		return
	}
	m, good := realManager(), "first"
	defer func() { _ = m.Close() }()
	if _, err := m.Ensure(t.Context(), realSet(20, good)); err != nil {
		t.Fatal(err)
	}
	random, span := rand.New(rand.NewPCG(1, 2)), time.Hour
	for i, kills := 0, 0; kills < 50; i++ {
		config, before := fmt.Sprint(kind, i), realPIDs(t, m, 20, good)
		if took, killed := runUntil(t, config, time.Duration((0.02+random.Float64())*float64(span))); killed {
			kills++
		} else {
			span = took
		}

		_, err := m.Ensure(t.Context(), realSet(20, config))
		if kind == "good" && err == nil {
			good = config
		} else if kind == "good" || !errors.Is(err, svc.ErrNotRunning) {
			t.Fatalf("the run after kill %d gave %v", kills, err)
		}
		if disturbed := changedPIDs(before, realPIDs(t, m, 20, good)); kind == "bad" && !slices.Equal(disturbed, []string{"work@1"}) {
			t.Fatalf("after kill %d, a bad change had disturbed %v", kills, disturbed)
		}
		if report, err := m.Ensure(t.Context(), realSet(20, good)); err != nil || report.Changed() {
			t.Fatalf("after kill %d, a further run gave %s and %v", kills, summary(report), err)
		}
	}
}

func runUntil(t *testing.T, config string, limit time.Duration) (took time.Duration, killed bool) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	run := exec.CommandContext(ctx, self)
	run.Env = append(os.Environ(), rolloutVariable+"="+config, "GORACE=atexit_sleep_ms=0")
	began := time.Now()
	_ = run.Run()
	return time.Since(began), run.ProcessState != nil && run.ProcessState.Sys().(syscall.WaitStatus).Signaled()
}

func TestBadConfigForAHundredOnSystemd(t *testing.T) {
	if !systemdtest.Enter(t) {
		return
	}
	m := realManager()
	defer func() { _ = m.Close() }()
	if _, err := m.Ensure(t.Context(), realSet(100, "good")); err != nil {
		t.Fatal(err)
	}
	before := realPIDs(t, m, 100, "good")
	_, err := m.Ensure(t.Context(), realSet(100, "bad"))
	bench{T: t}.wantError(err, "work@1: failed to stay up: exit status 3", "20\n\tcannot use bad")
	if disturbed := changedPIDs(before, realPIDs(t, m, 100, "good")); len(disturbed) != 1 {
		t.Errorf("disturbed: %v", disturbed)
	}
}

func TestFullAndReadOnlyDisksOnSystemd(t *testing.T) {
	if !systemdtest.Enter(t) {
		return
	}
	shell := func(script string) {
		t.Helper()
		if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
	}
	shell(`for d in /etc/work /var/lib/svckit; do mkdir -p $d; mount -t tmpfs -o size=256k,mode=755 small $d; done`)
	m, good := realManager(), "first"
	defer func() { _ = m.Close() }()
	if _, err := m.Ensure(t.Context(), realSet(3, good)); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{"/etc/work", "/var/lib/svckit"} {
		for _, fault := range []struct {
			cause, cure string
			want        error
		}{
			{"! cat /dev/zero >DIR/filler", "rm DIR/filler", syscall.ENOSPC},
			{"mount -o remount,ro DIR", "mount -o remount,rw DIR", syscall.EROFS},
		} {
			before := realPIDs(t, m, 3, good)
			shell(strings.ReplaceAll(fault.cause, "DIR", dir))
			if _, err := m.Ensure(t.Context(), realSet(3, good+"x")); !errors.Is(err, fault.want) || !strings.Contains(err.Error(), dir) {
				t.Fatalf("%s in %s gave %v", fault.cause, dir, err)
			}
			if disturbed := changedPIDs(before, realPIDs(t, m, 3, good)); disturbed != nil {
				t.Fatalf("%s in %s disturbed %v", fault.cause, dir, disturbed)
			}
			shell(strings.ReplaceAll(fault.cure, "DIR", dir))
			good += "x"
			if _, err := m.Ensure(t.Context(), realSet(3, good)); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestChangesThatCannotBeTakenInStayOwedOnSystemd(t *testing.T) {
	if !systemdtest.Enter(t) {
		return
	}
	m := realManager()
	defer func() { _ = m.Close() }()
	b := bench{T: t, Manager: m}
	write := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	write("/lib/systemd/system/web.service", "[Service]\nExecStart=/bin/sleep infinity\n")
	web := withFile(svc.File{Path: sitePath, Content: "one"})
	web.ReloadOnChange = true
	b.ensure(web)
	web.Files[0].Content = "two"
	for _, run := range []runFunc{m.Plan, m.Ensure} {
		if report, err := run(t.Context(), web); !errors.Is(err, svc.ErrUnsupported) || report.Changed() {
			t.Errorf("a reload that the unit lacks gave %s and %v", summary(report), err)
		}
	}

	write("/lib/systemd/system/once.service", "[Service]\nType=oneshot\nExecStart=/bin/true\n")
	once := svc.Spec{Name: "once", RestartOn: []string{certPath}}
	b.want(b.ensure(once)+b.ensure(once), "once[start]once[]")
	write(certPath, "new")
	once.Check = []string{"false"}
	_, err := m.Ensure(t.Context(), once)
	b.wantError(err, "check failed")
	once.Check = nil
	b.want(b.ensure(once)+b.ensure(once), "once[start]once[]")
}

func TestCancelledRunsLeakNothingOnSystemd(t *testing.T) {
	if !systemdtest.Enter(t) {
		return
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	run := func(config string, limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		m := realManager()
		_, err := m.Ensure(ctx, realSet(6, config))
		return errors.Join(err, m.Close())
	}
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	if err := run("first", time.Hour); err != nil {
		t.Fatal(err)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would hide a leak
	before := descriptors()
	for i := range 40 {
		if err := run(fmt.Sprint("good", i), time.Duration(i*i)*100*time.Microsecond); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("run %d: %v", i, err)
		}
	}
	if err := run("last", time.Hour); err != nil || descriptors() > before {
		t.Errorf("the last run gave %v, and %d descriptors became %d", err, before, descriptors())
	}
}
