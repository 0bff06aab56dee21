//go:build unix

package main

import (
	"os"
	"slices"
	"testing"

	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// life installs, reloads, upgrades and uninstalls hello-daemon. The install and
// uninstall go through run, which reports whether anything changed.
func life(t *testing.T, m *svc.Manager, run func(verb string) bool, replaceBinary func()) {
	service := m.Service("hello-daemon")
	status := func() svc.Status { return must(service.Status(t.Context())) }

	run("install")
	first := status()
	if first.State != svc.Running || !first.Enabled {
		t.Fatalf("installed: %+v", first)
	}
	if run("install") {
		t.Error("a second install changed something")
	}
	check(t, service.Reload(t.Context()))
	if now := status(); now.State != svc.Running || now.PID != first.PID {
		t.Errorf("reloaded: %+v", now)
	}

	replaceBinary()
	run("install")
	if now := status(); now.State != svc.Running || now.PID == first.PID {
		t.Errorf("upgraded: %+v", now)
	}

	run("uninstall")
	if now, _ := service.Status(t.Context()); now.State != svc.NotInstalled {
		t.Errorf("uninstalled: %+v", now)
	}
	if run("uninstall") {
		t.Error("a second uninstall changed something")
	}
}

func simulatedLife(t *testing.T, m *svc.Manager, binary string) {
	life(t, m, func(verb string) bool {
		report, err := apply(t.Context(), m, verb)
		check(t, err)
		return report.Changed()
	}, func() {
		check(t, os.WriteFile(binary, slices.Concat(must(os.ReadFile(binary)), []byte("version 2")), 0o755))
	})
}

func TestOnSimulatedLaunchd(t *testing.T) {
	for _, user := range []bool{false, true} {
		sim, self := launchdsim.New(t.TempDir(), launchdsim.Options{User: user}), must(os.Executable())
		check(t, sim.Program(self, func(launchdsim.Process) launchdsim.Behavior { return launchdsim.Behavior{Reloads: true} }))
		simulatedLife(t, svc.New(sim.Backend()), sim.Path(self))
	}
}

func TestOnSimulatedOpenBSD(t *testing.T) {
	sim, self := must(rcdsim.New(t.TempDir())), must(os.Executable())
	check(t, sim.AddProgram(self, rcdsim.Always(rcdsim.Behavior{})))
	simulatedLife(t, svc.New(sim.Backend()), sim.Path(self))
}
