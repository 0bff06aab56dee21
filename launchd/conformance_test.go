//go:build unix

package launchd_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"howett.net/plist"

	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc/svctest"
)

func TestConformance(t *testing.T) {
	all := map[string]launchdsim.Options{
		"agent": {User: true},
		"every quirk": {Quirks: launchdsim.Quirks{
			LazyStart: true, KickstartHangs: true, BootoutWaits: true, LabelLingers: true, BatchHidesErrors: true,
			BatchStopsEarly: true, LogsOpenAsUser: true, DisabledIsInert: true, PrintChanged: true,
		}},
	}
	for _, dialect := range launchdsim.Dialects() {
		all[dialect.String()] = launchdsim.Options{Dialect: dialect}
	}
	for name, opts := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			svctest.Run(t, func(t *testing.T) svctest.Harness { return simulated(t, opts) })
		})
	}
}

func simulated(t *testing.T, opts launchdsim.Options) svctest.Harness {
	const program, dir = "/opt/bin/stand-in", "/opt/svctest"
	m := newMac(t, opts)
	m.must(os.Mkdir(m.Path(dir), 0o755))
	m.must(m.Program(program, func(p launchdsim.Process) launchdsim.Behavior {
		fate := svctest.Behave(p.Argv, m.ReadFile)
		return launchdsim.Behavior{
			Log: fate.Log, Exits: fate.Exits, After: fate.After, Code: fate.Code, Reloads: true, ReloadLog: "stand-in daemon reloaded",
		}
	}))
	return svctest.Harness{
		Backend: m.backend, Dir: dir, Program: program, Process: m.Process, Kill: m.Kill,
		Install: func(name string, argv []string) {
			m.install(name, keys{"RunAtLoad": true}, argv...)
			m.Disable(name)
		},
	}
}

// TestRealLaunchd manages daemons as root, and otherwise the user's agents.
func TestRealLaunchd(t *testing.T) {
	if os.Getenv("SVCKIT_REAL_LAUNCHD") == "" {
		t.Skip("set SVCKIT_REAL_LAUNCHD=1 on a Mac to create and remove real jobs")
	}
	user := os.Geteuid() != 0
	svctest.Run(t, func(t *testing.T) svctest.Harness {
		// On macOS the temporary directory lies behind a link.
		dir, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		return svctest.Harness{
			Backend: launchd.New(launchd.Options{User: user}), Dir: dir,
			Install: func(name string, argv []string) { installForReal(t, user, name, argv) },
		}
	})
}

func installForReal(t *testing.T, user bool, label string, argv []string) {
	job := keys{"Label": label, "ProgramArguments": argv, "RunAtLoad": true}
	dir, domain := "/Library/LaunchDaemons", "system"
	if user {
		// That domain exists with or without a graphical login.
		dir, domain = filepath.Join(os.Getenv("HOME"), "Library/LaunchAgents"), fmt.Sprint("user/", os.Geteuid())
		job["LimitLoadToSessionType"] = "Background"
	}
	path, target := filepath.Join(dir, label+".plist"), domain+"/"+label
	t.Cleanup(func() {
		// Either may find nothing to do.
		_ = exec.Command("launchctl", "bootout", target).Run()
		_ = exec.Command("launchctl", "enable", target).Run()
		if err := os.RemoveAll(path); err != nil {
			t.Error(err)
		}
	})
	data, err := plist.Marshal(job, plist.XMLFormat)
	err = errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(path, data, 0o644), exec.Command("launchctl", "disable", target).Run())
	if err != nil {
		t.Fatal(err)
	}
}
