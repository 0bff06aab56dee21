//go:build unix

package launchd_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc/driver"
)

func TestStopHoldsAgainstKeepAlive(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		agent := m.daemon("agent", steady)
		m.expect(agent, "stopped")
		m.do(driver.Start, agent)
		first := m.expect(agent, "running active")
		m.do(driver.Start, agent)
		if again := m.status(agent); again.RunID != first.RunID {
			t.Errorf("a second start replaced the run %s by %s", first.RunID, again.RunID)
		}

		m.do(driver.Stop, agent)
		m.expect(agent, "stopped")
		m.Advance(time.Minute)
		m.expect(agent, "stopped")
		m.do(driver.Stop, agent)

		m.must(m.Reboot())
		if !m.Job("agent").Loaded {
			t.Error("a stop kept it from loading at boot")
		}
	})
}

func TestDisabledJobRunsAndStaysDisabled(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		unit := owned("worker", steady)
		unit.Reloadable = true
		unit = m.define(unit)
		m.do(driver.Disable, unit)
		for _, op := range []driver.Op{driver.Start, driver.Restart, driver.Reload} {
			m.do(op, unit)
			m.expect(unit, "running active disabled")
		}
		if got := m.Job("worker").Hangups; got != 1 {
			t.Errorf("it got %d SIGHUPs", got)
		}
		m.must(m.Reboot())
		m.expect(unit, "stopped disabled")
		m.do(driver.Enable, unit)
		m.expect(unit, "stopped")
	})
}

func TestOverrideOutranksThePlist(t *testing.T) {
	onEveryMac(t, func(_ *testing.T, m *mac) {
		unit := m.install("agent", keys{"Disabled": true, "KeepAlive": true}, steady)
		m.expect(unit, "stopped disabled")
		m.do(driver.Enable, unit)
		m.do(driver.Start, unit)
		m.do(driver.Disable, unit)
		m.expect(unit, "running active disabled")
	})
}

func TestRestartPicksUpAChangedPlist(t *testing.T) {
	onEveryMac(t, func(_ *testing.T, m *mac) {
		agent := m.daemon("agent", stubborn, "v1")
		m.do(driver.Start, agent)
		m.daemon("agent", stubborn, "v2")
		m.do(driver.Restart, agent)
		m.expectArgs("agent", stubborn, "v2")
	})
}

func TestStartRevivesADeadJobOnTheCurrentPlist(t *testing.T) {
	onEveryMac(t, func(_ *testing.T, m *mac) {
		agent := m.install("agent", keys{"RunAtLoad": true}, steady, "v1")
		m.do(driver.Start, agent)
		m.Kill(m.Job("agent").PID)
		m.expect(agent, "failed")
		m.install("agent", keys{"RunAtLoad": true}, steady, "v2")
		m.do(driver.Start, agent)
		m.expectArgs("agent", steady, "v2")
	})
}

func TestStartClearsAJobThatCouldNotBeExecuted(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		agent := m.daemon("agent", "/opt/bin/late")
		m.do(driver.Start, agent)
		if status := m.expect(agent, "failed active"); !strings.Contains(status.Detail, "no such executable: /opt/bin/late") {
			t.Errorf("detail: %s", status.Detail)
		}
		m.must(m.Program("/opt/bin/late", nil))
		began := m.Now()
		m.do(driver.Start, agent)
		m.expect(agent, "running active")
		if took := m.Now().Sub(began); took > 5*time.Second {
			t.Errorf("it sat out the throttle: %v", took)
		}
	})
}

func TestStartWaitsOutAStop(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", stubborn)
	m.do(driver.Start, agent)
	dying := m.Job("agent").PID
	_, err := m.Run(t.Context(), "launchctl", "bootout", "system/agent")
	m.must(err)

	m.do(driver.Start, agent)
	m.Advance(time.Minute)
	if status := m.expect(agent, "running active"); status.PID == dying {
		t.Error("it is the process that was being stopped")
	}
}

func TestJobWithoutRunAtLoadIsKickstarted(t *testing.T) {
	onEveryMac(t, func(_ *testing.T, m *mac) {
		agent := m.install("agent", keys{}, steady)
		m.do(driver.Start, agent)
		m.expect(agent, "running active")
	})
}

func TestOneBadPlistDoesNotHoldUpTheBatch(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		units := []driver.Unit{m.daemon("a", steady), m.install("b", keys{"Program": "relative"}, steady), m.daemon("c", steady)}
		errs := m.backend.Do(t.Context(), driver.Start, units)
		expectError(t, errs[1], nil, "b.plist")
		m.must(errors.Join(errs[0], errs[2]))
		m.expect(units[0], "running active")
		m.expect(units[2], "running active")
	})
}

func TestSlowStopTimesOutAlone(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	slow := m.install("slow", keys{"KeepAlive": true, "ExitTimeOut": 0}, stubborn)
	quick := m.daemon("quick", steady)
	m.do(driver.Start, slow, quick)
	slow.Timeout = time.Minute
	began := m.Now()

	errs := m.backend.Do(t.Context(), driver.Restart, []driver.Unit{slow, quick})
	expectError(t, errs[0], context.DeadlineExceeded, "timed out after 1m0s waiting for launchd to unload")
	m.must(errs[1])
	if since := m.status(quick).Since; since.Sub(began) > 2*time.Second {
		t.Errorf("the quick job was down until %v", since.Sub(began))
	}
}

func TestLoadFailuresNameTheirCause(t *testing.T) {
	const path = "/Library/LaunchDaemons/agent.plist"
	write := func(text string) func(*mac) {
		return func(m *mac) { m.must(m.WriteFile(path, []byte(text), 0o644)) }
	}
	causes := map[string]func(m *mac){
		"chmod go-w " + path: func(m *mac) { m.must(os.Chmod(m.Path(path), 0o664)) },
		"chown root:wheel " + path: func(m *mac) {
			if os.Chown(m.Path(path), 4321, -1) != nil {
				m.t.Skip("only root can give a file away")
			}
		},
		path + ": not a valid plist: malformed XML on line 2": write("<plist><dict>\n<key>hunter2</dict></plist>"),
		path + ": not an XML or binary plist":                 write(`{Label = agent; Program = "/bin/x";}`),
		path + " names no program":                            write("<plist><dict><key>Label</key><string>agent</string></dict></plist>"),
		"only as <true/>": write("<plist><dict><key>Label</key><string>agent</string>" +
			"<key>Program</key><string>/bin/x</string><key>KeepAlive</key><true></true></dict></plist>"),
		"session type Aqua":             func(m *mac) { m.install("agent", keys{"LimitLoadToSessionType": "Aqua"}, steady) },
		"xattr -d com.apple.quarantine": func(m *mac) { m.Quarantine(path) },
	}
	for want, spoil := range causes {
		t.Run(want, func(t *testing.T) {
			m := newMac(t, launchdsim.Options{})
			agent := m.daemon("agent", steady)
			m.Disable("agent")
			spoil(m)
			expectError(t, m.try(driver.Start, agent), nil, want)
			if !m.Job("agent").Disabled {
				t.Error("the failed start left it enabled")
			}
		})
	}
}

// deaf is a launchctl on which one subcommand succeeds and does nothing.
type deaf struct {
	driver.Runner
	verb string
}

func (d deaf) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	if argv[1] == d.verb {
		return driver.Output{}, nil
	}
	return d.Runner.Run(ctx, argv...)
}

func TestExitStatusZeroIsNotBelieved(t *testing.T) {
	for _, c := range []struct {
		verb string
		op   driver.Op
		want string
	}{
		{"enable", driver.Enable, "launchctl enable had no effect"},
		{"enable", driver.Restart, "stays disabled"},
		{"bootout", driver.Stop, "waiting for launchd to unload"},
		{"bootstrap", driver.Restart, "launchd did not load"},
	} {
		m := newMac(t, launchdsim.Options{})
		agent := m.daemon("agent", steady)
		m.do(driver.Start, agent)
		m.Disable("agent")
		m.use(deaf{m.Sim, c.verb})
		expectError(t, m.try(c.op, agent), nil, c.want)
	}
}

func TestBrokenUpgradeDoesNotCostTheRunningJob(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", steady)
	m.do(driver.Start, agent)
	before := m.status(agent)
	m.must(m.WriteFile(before.Source, []byte("<plist><dict>"), 0o644))
	for _, op := range []driver.Op{driver.Restart, driver.QueueRestart} {
		expectError(t, m.try(op, agent), nil, before.Source)
	}
	m.Advance(time.Minute)
	if after := m.expect(agent, "running active"); after.RunID != before.RunID {
		t.Error("it was restarted")
	}
}

func TestMissingJob(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	ghost := driver.Unit{Name: "ghost"}
	m.expect(ghost, "not-installed")
	for _, op := range []driver.Op{driver.Start, driver.Restart, driver.Reload, driver.Enable, driver.Disable} {
		expectError(t, m.try(op, ghost), driver.ErrNotInstalled, "/Library/LaunchDaemons or /System/Library/LaunchDaemons")
	}
	m.do(driver.Stop, ghost)
	m.do(driver.Forget, ghost)
	if calls := m.changes(); calls != nil {
		t.Errorf("launchd was told %q", calls)
	}
}

func TestDaemonsNeedRootOnlyToChange(t *testing.T) {
	for _, dialect := range launchdsim.Dialects() {
		m := newMac(t, launchdsim.Options{Dialect: dialect, Unprivileged: true})
		up := m.daemon("up", steady)
		m.must(m.Reboot())
		down := m.daemon("down", steady)
		m.expect(up, "running active")
		m.do(driver.Start, up)
		expectError(t, m.try(driver.Start, down), driver.ErrPermission, "sudo")
		for _, op := range []driver.Op{driver.Stop, driver.Restart, driver.QueueRestart, driver.Disable} {
			expectError(t, m.try(op, up), driver.ErrPermission, "sudo")
		}
	}
}

// loadFrom moves a package's plist elsewhere and loads it from there.
func (m *mac) loadFrom(dir string, unit driver.Unit) {
	data, err := m.ReadFile("/Library/LaunchDaemons/" + unit.Name + ".plist")
	m.must(err)
	m.must(os.Remove(m.Path("/Library/LaunchDaemons/" + unit.Name + ".plist")))
	m.must(m.WriteFile(dir+"/"+unit.Name+".plist", data, 0o644))
	_, err = m.Run(m.t.Context(), "launchctl", "bootstrap", "system", dir+"/"+unit.Name+".plist")
	m.must(err)
	m.Advance(time.Second)
}

func TestJobsThatCannotBeLoadedAgainRestartInPlace(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	apple, orphan := m.daemon("com.apple.thing", steady), m.daemon("orphan", stubborn)
	m.loadFrom("/System/Library/LaunchDaemons", apple)
	m.do(driver.Start, orphan)
	m.must(os.Remove(m.Path(m.status(orphan).Source)))

	for _, unit := range []driver.Unit{apple, orphan} {
		for _, op := range []driver.Op{driver.Restart, driver.QueueRestart} {
			before := m.status(unit)
			m.do(op, unit)
			if op == driver.QueueRestart {
				m.Advance(time.Minute)
			}
			if m.expect(unit, "running active").RunID == before.RunID {
				t.Errorf("%s: %s kept its process", op, unit)
			}
		}
	}
	expectError(t, m.try(driver.Stop, apple), driver.ErrPermission, "System Integrity Protection")
	m.do(driver.Stop, orphan)
	m.expect(orphan, "not-installed")
}

func TestJobLoadedFromElsewhere(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", steady)
	m.loadFrom("/opt/vendor", agent)
	m.do(driver.Restart, agent)
	if status := m.expect(agent, "running active"); status.Source != "/opt/vendor/agent.plist" || !status.Installed {
		t.Errorf("%+v", status)
	}
}

func TestAgentThatNeedsAGraphicalSession(t *testing.T) {
	m := newMac(t, launchdsim.Options{User: true, NoGUI: true})
	expectError(t, m.try(driver.Start, m.daemon("agent", steady)), driver.ErrNoManager, "only in a graphical session")
}

func TestAgentsGoToTheDomainOfTheirSession(t *testing.T) {
	m := newMac(t, launchdsim.Options{User: true})
	m.do(driver.Start, m.daemon("plain", steady), m.define(owned("ours", steady)),
		m.install("quiet", keys{"KeepAlive": true, "LimitLoadToSessionType": "Background"}, steady))
	for label, want := range map[string]string{"plain": "gui/501", "ours": "gui/501", "quiet": "user/501"} {
		if got := m.Job(label).Domain; got != want {
			t.Errorf("%s is in %q, want %s", label, got, want)
		}
	}
}

func TestReloadSignalsOnlyWhatTakesIt(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	foreign, ours := m.daemon("foreign", steady), owned("ours", steady)
	ours.Reloadable = true
	m.define(ours)
	bare := driver.Unit{Name: "ours"}
	expectError(t, m.try(driver.Reload, bare), driver.ErrNotRunning, "not running")
	m.do(driver.Start, foreign, bare)
	m.do(driver.Reload, bare)
	expectError(t, m.try(driver.Reload, foreign), driver.ErrUnsupported, "restart it instead")
	if m.Job("ours").Hangups != 1 || m.Job("foreign").Hangups != 0 {
		t.Errorf("ours: %+v, foreign: %+v", m.Job("ours"), m.Job("foreign"))
	}
}

func TestOneshotIsWaitedFor(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		good, bad := owned("good", finisher), owned("bad", crasher)
		good.Native.Launchd.Oneshot, bad.Native.Launchd.Oneshot = true, true
		m.do(driver.Start, m.define(good))
		m.expect(good, "idle active")
		expectError(t, m.try(driver.Start, m.define(bad)), driver.ErrNotRunning, "exit status 3")
		m.expect(bad, "failed")
	})
}

func TestQueuedRestartComesLaterAndFromOutside(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		const label = "it's-$(a)-job"
		agent, other := m.daemon(label, stubborn, "v1"), m.daemon("other", steady)
		m.Disable(label)
		m.do(driver.Start, agent, other)
		m.RunInside(m.Job(label).PID)
		if !m.status(agent).Self || m.status(other).Self {
			t.Fatal("the caller is not seen inside its own job alone")
		}

		m.daemon(label, stubborn, "v2")
		m.ResetCalls()
		m.do(driver.QueueRestart, agent)
		m.Advance(900 * time.Millisecond)
		if calls := m.changes(); calls != nil {
			t.Fatalf("the caller had no time to finish: %q", calls)
		}
		m.Advance(time.Minute)
		m.expectArgs(label, stubborn, "v2")
		m.expect(agent, "running active disabled")
	})
}

func TestForgetLeavesNothingThatBlocksAReinstall(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	ours, foreign := m.define(owned("ours", steady)), m.daemon("foreign", steady)
	m.do(driver.Start, ours)
	m.do(driver.Disable, ours, foreign)
	m.do(driver.Forget, driver.Unit{Name: "ours"}, foreign)
	if job := m.Job("ours"); job.Loaded || job.Disabled {
		t.Errorf("launchd still has %+v", job)
	}
	if _, err := m.ReadFile("/var/log/svckit-ours.log"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the log is still there: %v", err)
	}
	m.expect(foreign, "stopped disabled")
}

// cancelling ends a context when launchctl is given a subcommand.
type cancelling struct {
	driver.Runner
	verb   string
	cancel func()
}

func (c cancelling) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	if argv[1] == c.verb {
		c.cancel()
	}
	return c.Runner.Run(ctx, argv...)
}

func TestCancelledStartRestoresTheOverride(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", steady)
	m.Disable("agent")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m.use(cancelling{m.Sim, "bootstrap", cancel})
	expectError(t, m.backend.Do(ctx, driver.Start, []driver.Unit{agent})[0], context.Canceled, "")
	m.expect(agent, "stopped disabled")
}

func TestNoLaunchctl(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := launchd.New(launchd.Options{Root: t.TempDir()}).Inspect(t.Context(), []driver.Unit{{Name: "a"}}, driver.Brief)
	expectError(t, err, driver.ErrNoManager, "launchctl")
}
