//go:build linux

package systemd_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/svctest"
)

// long is a settle time that only a failure ends.
var long = svc.WithSettle(time.Minute)

// https://github.com/ansible/ansible/issues/24450
func TestDyingAtOnceIsAFailure(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("false.service", "[Service]\nExecStart=/bin/false\n")
		m.install("loop.service", "[Service]\nExecStart=/bin/sh -c 'echo last words; sleep 0.3; exit 7'\nRestart=always\n")
		m.with(long).fails(svc.Spec{Name: "false"}, svc.ErrNotRunning, "exit status 1")
		m.with(long).fails(svc.Spec{Name: "loop"}, svc.ErrNotRunning, "exit status 7", "last words")
	})
}

func TestOneDaemonDiesWhileTheOthersComeUp(t *testing.T) {
	inBox(t, func(m machine) {
		bad, good := owned("bad", m.executable(), svctest.DaemonArg, "--crash"), owned("good", m.executable(), svctest.DaemonArg)
		bad.Settle = new(time.Minute)
		report, err := m.Ensure(t.Context(), bad, good)
		m.is(err, svc.ErrNotRunning, "exit status 3", "cannot go on")
		m.must(report.Services[1].Err)
		m.says("active", "is-active", "good")
	})
}

func TestExitIsKnownInBothPhasesOfACrashLoop(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("pausing.service", "[Service]\nExecStart=/bin/sh -c 'exit 7'\nRestart=always\nRestartSec=1h\n")
		m.install("back.service", "[Service]\nExecStart=/bin/sh -c 'mkdir /run/once && exit 9; exec sleep infinity'\nRestart=always\n")
		m.sh("systemctl start pausing back")
		if s := m.awaitState("pausing", svc.Failed); !s.Active || s.Exit == nil || s.Exit.Code != 7 || s.RunID != "" {
			t.Errorf("got %+v", s)
		}
		m.eventually("the exit before the respawn is known", func() bool {
			s := m.status("back")
			return s.State == svc.Running && s.Restarts == 1 && s.Exit != nil && s.Exit.Code == 9
		})

		// A start does not wait out the hour.
		m.install("pausing.service", sleeper)
		m.must(m.do(driver.Start, "pausing"))
		m.says("active", "is-active", "pausing")
	})
}

// https://github.com/ansible/ansible/pull/35636
func TestStartingIsWaitedFor(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+"ExecStartPre="+gated("/run/go")+"\n")
		m.sh("systemctl start --no-block a")
		m.awaitState("a", svc.Starting)
		m.with(svc.WithTimeout(200*time.Millisecond)).fails(svc.Spec{Name: "a"}, nil, "timed out")
		wait := m.background(t.Context(), svc.Spec{Name: "a"})
		m.write("/run/go", "")
		m.must(wait())
		m.says("active", "is-active", "a")
	})
}

// https://github.com/kardianos/service/issues/334
func TestStoppingIsWaitedFor(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+"ExecStop="+gated("/run/go")+"\n")
		m.sh("systemctl start a; systemctl stop --no-block a")
		m.awaitState("a", svc.Stopping)
		stopped := svc.Spec{Name: "a", State: svc.Stopped}
		m.with(svc.WithTimeout(200*time.Millisecond)).fails(stopped, nil, "timed out")
		wait := m.background(t.Context(), stopped)
		m.write("/run/go", "")
		m.must(wait())
		m.says("inactive", "is-active", "a")
	})
}

func TestReloadingIsRunning(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+"ExecReload="+gated("/run/go")+"\n")
		m.install("rigid.service", sleeper)
		m.sh("systemctl start a rigid; systemctl reload --no-block a")
		m.eventually("it reloads", func() bool { return systemctl("is-active", "a") == "reloading" })
		m.holds(svc.Spec{Name: "a"})
		m.is(m.Service("rigid").Reload(t.Context()), svc.ErrUnsupported)
	})
}

// https://github.com/saltstack/salt/issues/42793
func TestExitedIsNotRunning(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", "[Service]\nType=forking\nRemainAfterExit=yes\nGuessMainPID=no\nExecStart=/bin/sh -c 'sleep 0.1 &'\n")
		m.sh("systemctl start a")
		if s := m.awaitState("a", svc.Idle); !s.Active || s.Oneshot || s.Detail != "active (exited)" {
			t.Errorf("got %+v", s)
		}
		m.fails(svc.Spec{Name: "a", Ready: &svc.Probe{Exec: []string{"/bin/false"}, Timeout: 100 * time.Millisecond}}, svc.ErrNotReady)
	})
}

// https://github.com/saltstack/salt/issues/37842
func TestOneshotRunsOnce(t *testing.T) {
	inBox(t, func(m machine) {
		const oneshot = "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo %N >>/run/runs'\n"
		m.install("forgotten.service", oneshot)
		m.install("enabled.service", oneshot+wanted)
		m.install("remains.service", oneshot+"RemainAfterExit=yes\n")
		if s := m.status("forgotten"); s.State != svc.Stopped || !s.Oneshot {
			t.Errorf("before its run: %+v", s)
		}
		for name, actions := range map[string]string{"forgotten": "start", "enabled": "enable start", "remains": "start"} {
			if s := m.changes(svc.Spec{Name: name}, actions).Status; s.State != svc.Idle {
				t.Errorf("%s: %+v", name, s)
			}
		}
		m.sh("test $(wc -l </run/runs) = 3")

		m.install("bad.service", "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'exit 4'\n")
		m.fails(svc.Spec{Name: "bad"}, svc.ErrNotRunning, "exit status 4")
	})
}

func TestOneshotWaitsForItsTimer(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", "[Service]\nType=oneshot\nExecStart=/bin/touch /run/ran\n")
		m.install("a.timer", "[Timer]\nOnActiveSec=1d\n[Install]\nWantedBy=timers.target\n")
		m.changes(svc.Spec{Name: "a.timer"}, "enable start")
		s := m.changes(svc.Spec{Name: "a"}, "").Status
		if s.State != svc.Idle || !s.Oneshot || !slices.Equal(s.Triggers, []string{"a.timer"}) || present("/run/ran") {
			t.Errorf("got %+v", s)
		}
	})
}

// https://github.com/saltstack/salt/issues/63467
func TestStartLimitIsCleared(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", "[Unit]\nStartLimitBurst=2\nStartLimitIntervalSec=300\n"+
			"[Service]\nRestart=always\nExecStart=/bin/sh -c 'test -e /run/ok && exec sleep infinity'\n")
		m.sh("systemctl start a")
		m.eventually("it has failed for good", func() bool { return systemctl("is-active", "a") == "failed" })
		m.write("/run/ok", "")
		m.must(m.do(driver.Start, "a"))
		for range 4 {
			m.must(m.Service("a").Restart(t.Context()))
		}
	})
}

// https://github.com/geerlingguy/ansible-role-docker/issues/332
func TestStopNamesTheSocketThatCanUndoIt(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", "[Service]\nExecStart="+gated("/run/done")+"\n")
		m.install("a.socket", socketUnit)
		m.ensure(svc.Spec{Name: "a.socket"})
		m.changes(svc.Spec{Name: "a"}, "start")
		result := m.changes(svc.Spec{Name: "a", State: svc.Stopped}, "stop")
		if result.Status.State != svc.Stopped || !strings.Contains(fmt.Sprint(result.Notes), "a.socket") {
			t.Errorf("got %+v", result)
		}

		// A daemon that leaves by itself when it has no work is satisfied.
		m.write("/run/done", "")
		m.sh("systemctl start a")
		m.awaitState("a", svc.Idle)
		m.holds(svc.Spec{Name: "a"})
		m.changes(svc.Spec{Name: "a.socket", State: svc.Stopped}, "stop disable")
	})
}

func TestDaemonThatIgnoresSIGTERMIsKilled(t *testing.T) {
	inBox(t, func(m machine) {
		spec := owned("deaf", "/bin/sh", "-c", "trap '' TERM; touch /run/deaf; exec sleep infinity")
		spec.StopTimeout = 200 * time.Millisecond
		pid := m.ensure(spec).Services[0].Status.PID
		m.eventually("it ignores the signal", func() bool { return present("/run/deaf") })
		spec.State = svc.Stopped
		if s := m.changes(spec, "stop disable").Status; s.State != svc.Stopped || present(fmt.Sprint("/proc/", pid)) {
			t.Errorf("got %+v", s)
		}
	})
}

func TestReasonsWhyAUnitCannotStart(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("broken.service", "[Service]\nType=oneshot\nExecStart=/bin/false\n")
		for name, c := range map[string]struct{ unit, want string }{
			"lacks":   {"[Unit]\nRequires=nowhere.service\n" + sleeper, "nowhere.service not found"},
			"depends": {"[Unit]\nRequires=broken.service\nAfter=broken.service\n" + sleeper, "requires failed"},
			"skipped": {"[Unit]\nConditionPathExists=/nowhere\n" + sleeper, "ConditionPathExists=/nowhere"},
			"asserts": {"[Unit]\nAssertPathExists=/nowhere\n" + sleeper, "Assert"},
			"twice":   {sleeper + sleeper, "bad unit file setting"},
			"early":   {sleeper + "ExecStartPre=/bin/sh -c 'exit 6'\n", "exit-code"},
			"gone":    {"[Service]\nType=exec\nExecStart=/nowhere\n", "exit status 203"},
		} {
			m.install(name+".service", c.unit)
			m.fails(svc.Spec{Name: name}, svc.ErrNotRunning, c.want)
		}
	})
}

// https://github.com/kardianos/service/issues/159, https://github.com/ansible/ansible/issues/16134
func TestMissingUnit(t *testing.T) {
	inBox(t, func(m machine) {
		for _, name := range []string{"nope", "nope@1", "nope.timer"} {
			if s := m.status(name); s.State != svc.NotInstalled {
				t.Errorf("%s: %+v", name, s)
			}
			m.fails(svc.Spec{Name: name}, svc.ErrNotInstalled)
			m.holds(svc.Spec{Name: name, State: svc.Stopped})
			m.holds(svc.Spec{Name: name, IfInstalled: true})
			m.is(m.do(driver.Start, name), svc.ErrNotInstalled)
			m.is(m.do(driver.Enable, name), svc.ErrNotInstalled)
		}
	})
}

func TestServiceOutlivesItsFile(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.ensure(svc.Spec{Name: "a"})
		m.must(os.Remove(vendorDir + "a.service"))
		m.sh("systemctl daemon-reload")
		if s := m.status("a"); s.State != svc.Running || s.Installed {
			t.Errorf("got %+v", s)
		}
		m.ensure(svc.Spec{Name: "a", State: svc.Stopped})
		m.says("inactive", "is-active", "a")
	})
}

// https://github.com/kardianos/service/issues/294
func TestKilledDaemonIsBackSoon(t *testing.T) {
	inBox(t, func(m machine) {
		first := m.ensure(owned("a", "/bin/sleep", "infinity")).Services[0].Status
		m.says("1s", "show", "--value", "-p", "RestartUSec", "a")
		m.sh("systemctl kill -s KILL a")
		m.eventually("it is back", func() bool { s := m.status("a"); return s.State == svc.Running && s.RunID != first.RunID })
	})
}

// https://github.com/kardianos/service/pull/34
func TestServiceRestartsItself(t *testing.T) {
	inBox(t, func(m machine) {
		m.write("/run/self", fmt.Sprintf("#!/bin/sh\necho run >>/run/runs\n"+
			"mkdir /run/once && %s %s restart a >/run/report\nexec sleep infinity\n", m.executable(), clientArg))
		m.install("a.service", "[Service]\nExecStart=/bin/sh /run/self\n")
		m.sh("touch /run/runs; systemctl start a")
		m.eventually("it has run twice", func() bool { return m.read("/run/runs") == "run\nrun\n" })
		if report := m.read("/run/report"); report != "[queue-restart] <nil>\n" {
			t.Errorf("it reported %q", report)
		}
		m.eventually("the timer is gone", func() bool { return systemctl("list-units", "--all", "--no-legend", "svckit-restart-*") == "" })
	})
}

// https://github.com/saltstack/salt/issues/40676
func TestSlowCrashOfOneInstance(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("p@.service", "[Service]\nRestart=on-failure\nRestartSec=5\n"+
			"ExecStart=/bin/sh -c 'test %i = r1 || exec sleep infinity; sleep 1.2; echo no pillar >&2; exit 1'\n")
		report, err := m.Ensure(t.Context(), svc.Spec{Name: "p@r1", Settle: new(time.Minute)}, svc.Spec{Name: "p@r2"})
		m.is(err, svc.ErrNotRunning, "p@r1", "no pillar")
		m.must(report.Services[1].Err)
	})
}
