//go:build unix

package rcd_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func TestSettingsOfAnInstalledDaemon(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	spec := withArgs("salt-minion", "-l", "debug")
	spec.User, spec.Dir, spec.StopTimeout = "_salt", "/tmp", 4500*time.Millisecond
	spec.Native.Rcd = driver.RcdSettings{Rtable: new(2), Logger: "daemon.info"}
	h.ensure(spec)
	want := "salt_minion_class=daemon\nsalt_minion_execdir=/tmp\nsalt_minion_flags=-l debug\nsalt_minion_logger=daemon.info\n" +
		"salt_minion_rtable=2\nsalt_minion_timeout=5\nsalt_minion_user=_salt"
	equal(t, h.rcctl("get salt_minion"), want)
	p := h.Processes()[0]
	equal(t, []any{p.User, p.Dir, p.Rtable}, []any{"_salt", "/tmp", 2})

	h.ensure(svc.Spec{Name: "salt-minion", State: svc.Stopped})
	h.ensure(svc.Spec{Name: "salt-minion"})
	equal(t, h.rcctl("get salt_minion"), want)
}

func TestDefaultFlags(t *testing.T) {
	h := newHost(t)
	must(t, h.Install(rcdsim.Script{Name: "food", Daemon: "/usr/local/bin/food", Flags: "-x y"}))
	h.write(localPath, "food_flags=-a   b\npkg_scripts=food\n")
	h.rcctl("start food")
	h.unchanged(withArgs("food", "-a", "b"))

	h.ensure(withArgs("food", "-x", "y"))
	equal(t, h.local(), "pkg_scripts=food\n")
	h.runs("-x y")
	h.unchanged(withArgs("food", []string{}...))
}

func TestBaseDaemonKeepsItsFlagsWhileDisabled(t *testing.T) {
	for _, onByDefault := range []bool{false, true} {
		h := newHost(t)
		must(t, h.Install(rcdsim.Script{Name: "httpd", Daemon: "/usr/sbin/httpd", Flags: "-default", Base: true, On: onByDefault}))
		h.ensure(withArgs("httpd", "-v"))
		h.runs("-v")
		equal(t, h.local(), "httpd_flags=-v\n")

		h.ensure(svc.Spec{Name: "httpd", Enabled: svc.Off})
		must(t, h.m.Service("httpd").Restart(t.Context()))
		h.runs("-v")
		equal(t, h.rcctl("get httpd flags"), "NO")
		must(t, h.Reboot())
		h.runs()

		h.ensure(svc.Spec{Name: "httpd"})
		h.runs("-v")
		equal(t, h.local(), "httpd_flags=-v\n")
	}
}

func TestKilledWhileFlagsWereBorrowed(t *testing.T) {
	for toggle, want := range map[svc.Toggle]string{svc.On: "httpd_flags=-v\n", svc.Off: "#svckit:httpd_flags=-v\n"} {
		h := newHost(t)
		must(t, h.Install(rcdsim.Script{Name: "httpd", Daemon: "/usr/sbin/httpd", Base: true}))
		h.write(localPath, "#svckit:httpd_flags=-v\nhttpd_flags=-v # svckit: for one start only\n")
		h.ensure(svc.Spec{Name: "httpd", Enabled: toggle})
		h.runs("-v")
		equal(t, h.local(), want)
	}
}

func TestSpecialVariables(t *testing.T) {
	h := newHost(t)
	must(t, h.Install(rcdsim.Script{Name: "pflogd", Daemon: "/sbin/pflogd", Base: true, On: true}))
	h.ensure(svc.Spec{Name: "ipsec"}, svc.Spec{Name: "pf", State: svc.Stopped})
	equal(t, h.rcctl("ls on"), "check_quotas\nipsec\nlibrary_aslr")
	refused(t, h.do(driver.Restart, "pf"), svc.ErrUnsupported, "special variable")
	refused(t, h.do(driver.Enable, "pflogd"), nil, "pf is NO")

	h.ensure(svc.Spec{Name: "ipsec", State: svc.Stopped}, svc.Spec{Name: "pf"})
	if _, err := h.ReadFile(localPath); !os.IsNotExist(err) {
		t.Errorf("an empty rc.conf.local stayed: %q", h.local())
	}
}

func TestOtherLinesStay(t *testing.T) {
	h := newHost(t)
	h.install("food", "/usr/local/bin/food")
	const before = "# zebra\nz_flags=1\n\n# apple\npkg_scripts=\"z a\"  # in order\nfood_user1_flags=2\nignored_flags=no newline"
	h.write("/etc/real.conf", before)
	must(t, os.Symlink("real.conf", h.Path(localPath)))

	h.ensure(svc.Spec{Name: "food"})
	equal(t, h.local(), strings.Replace(before, "z a", "z a food", 1))
	h.ensure(svc.Spec{Name: "food", State: svc.Stopped})
	equal(t, h.local(), before)
	_, err := os.Readlink(h.Path(localPath))
	must(t, err)
}

func TestParallelCallsLoseNothing(t *testing.T) {
	h := newHost(t)
	names := strings.Fields("a b c d e f g h")
	var group sync.WaitGroup
	for _, name := range names {
		h.install(name, "/usr/local/bin/food "+name)
	}
	for _, name := range names {
		group.Go(func() {
			if err := h.do(driver.Enable, name); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	equal(t, len(strings.Fields(h.rcctl("order"))), len(names))
}

func TestStartedByHand(t *testing.T) {
	for _, staleRunFile := range []bool{false, true} {
		h := newHost(t)
		h.install("food", "/usr/local/bin/food")
		h.rcctl("enable food")
		if staleRunFile {
			h.rcctl("start food")
			h.Kill(h.Processes()[0].PID)
			equal(t, h.status("food").State, svc.Failed)
		}
		h.rcctl("set food flags -a")
		pid := h.Spawn("/usr/local/bin/food", "-a")
		equal(t, h.status("food").PID, pid)

		h.ensure(withArgs("food", "-b"))
		h.runs("-b")
	}
}

func TestScriptsThatOnlyRcctlCanCheck(t *testing.T) {
	h := newHost(t)
	h.install("custom", "/usr/local/bin/custom", "rc_check() { test -e /tmp/up; }", "rc_usercheck=NO")
	h.install("member", "/usr/local/bin/member")
	h.write("/etc/rc.d/meta", "#!/bin/ksh\n/etc/rc.d/member $1\n")

	equal(t, h.status("custom").State, svc.Stopped)
	h.write("/tmp/up", "")
	equal(t, h.status("custom").State, svc.Running)

	h.ensure(svc.Spec{Name: "meta"})
	h.runs("")
	refused(t, h.try(withArgs("meta", "-x")), svc.ErrUnsupported, "meta script")
	h.ensure(svc.Spec{Name: "meta", State: svc.Stopped})
	h.runs()
}

func TestBadConfigurationLeavesItRunning(t *testing.T) {
	h := newHost(t)
	h.install("food", "/usr/local/bin/food", "rc_configtest() { test ! -e /tmp/bad; }")
	h.ensure(svc.Spec{Name: "food"})
	before := h.Processes()
	h.write("/tmp/bad", "")
	refused(t, h.do(driver.Restart, "food"), nil, "left running")
	equal(t, h.Processes(), before)
}

func TestDaemonOutlivesItsScript(t *testing.T) {
	h := newHost(t)
	h.ensure(withExec("w", worker))
	must(t, os.Remove(h.Path("/etc/rc.d/w")))
	status := h.status("w")
	equal(t, []any{status.State, status.Installed}, []any{svc.Running, false})
	must(t, h.do(driver.Stop, "w"))
	h.runs()
}

func TestOwnedDaemonThatChangesItsTitle(t *testing.T) {
	h := newHost(t)
	must(t, h.AddProgram(worker, func(p rcdsim.Process) rcdsim.Behavior { return rcdsim.Behavior{Title: "worker: " + p.Argv[1]} }))
	spec := withExec("w", worker, "{instance}")
	spec.Instances = []string{"a.b", "a-b"}
	h.ensure(spec)
	equal(t, h.Rcctl("check", "w_a__b").Code, 1)

	spec.Native.Rcd.Pexp = "worker: {instance}"
	h.ensure(spec)
	h.rcctl("stop " + h.status("w@a.b").ID)
	h.runs("a-b")
}

func TestOwnedDefinitionWinsOverLocalSettings(t *testing.T) {
	h := newHost(t)
	h.write(localPath, "w_user=daemon\nw_flags=-extra\n")
	spec := withExec("w", worker, "-own")
	spec.User = "nobody"
	h.ensure(spec)
	h.runs("-own -extra")
	equal(t, h.Processes()[0].User, "nobody")
}

func TestReload(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	spec := withExec("hello-daemon", worker)
	spec.Reloadable = true
	h.ensure(spec)
	must(t, h.m.Service("hello-daemon").Reload(t.Context()))
	equal(t, h.Processes()[0].Reloads, 1)

	h.ensure(svc.Spec{Name: "salt-minion"})
	refused(t, h.do(driver.Reload, "salt-minion"), svc.ErrUnsupported, "cannot reload")
}

func TestRestartFromInside(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	h.ensure(svc.Spec{Name: "salt-minion"})
	h.RunInside(h.Processes()[0].PID)

	report, err := h.m.Ensure(t.Context(), withArgs("salt-minion", "-new"))
	must(t, err)
	equal(t, report.Services[0].Actions, []svc.Action{svc.ActionWrite, svc.ActionQueueRestart})
	h.runs("-d")
	must(t, h.Sleep(t.Context(), 2*time.Second))
	h.runs("-d -new")
	h.unchanged(withArgs("salt-minion", "-new"))
}

func TestWithoutRoot(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	h.ensure(svc.Spec{Name: "salt-minion"})
	h.SetPrivileged(false)
	equal(t, h.status("salt-minion").State, svc.Running)
	refused(t, h.do(driver.Stop, "salt-minion"), svc.ErrPermission, "root")
}

func TestLateFailureShowsItsLog(t *testing.T) {
	h := newHost(t)
	must(t, h.AddProgram(worker, rcdsim.Always(rcdsim.Behavior{Exits: true, After: time.Second, Code: 1, ExitLog: "no pillar"})))
	refused(t, h.try(withExec("w", worker)), svc.ErrNotRunning, "no pillar")
}

func TestLogs(t *testing.T) {
	h := newHost(t)
	h.install("web", "/usr/sbin/httpd")
	h.write("/var/log/daemon", "Jan  2 03:04:05 h httpd[1]: one\nJan  2 03:04:05 h web[2]: two\n"+
		"Jan  2 03:04:05 h web_b[3]: web: other\n2025-01-02T03:04:05.678Z h httpd: three\n")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	var got []string
	for line, err := range h.Backend().Logs(ctx, driver.Unit{Name: "web"}, driver.LogOptions{Lines: 2, Follow: true}) {
		must(t, err)
		switch got = append(got, line); len(got) {
		case 2:
			h.write("/var/log/daemon", "Jan  2 03:04:06 h ntpd[9]: other\nJan  2 03:04:06 h httpd[1]: rotated\n")
		case 3:
			cancel()
		}
	}
	equal(t, got, []string{"two", "three", "rotated"})
}
