//go:build linux

package systemd_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func enabled(name string) svc.Spec  { return svc.Spec{Name: name, State: svc.Keep, Enabled: svc.On} }
func disabled(name string) svc.Spec { return svc.Spec{Name: name, State: svc.Keep, Enabled: svc.Off} }

const socketUnit = "[Socket]\nListenStream=/run/a.sock\n[Install]\nWantedBy=sockets.target\n"

// https://github.com/puppetlabs/puppet/pull/4887
func TestStaticUnitCannotBeSwitched(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper)
		result := m.changes(disabled("a"), "")
		if !result.Status.Static || !strings.Contains(fmt.Sprint(result.Notes), "static") {
			t.Errorf("got %+v", result)
		}
		m.changes(svc.Spec{Name: "a"}, "start")
	})
}

// https://github.com/ansible/ansible/issues/28247, https://github.com/ansible/ansible/issues/46744
func TestIndirectUnitIsJudgedByItsAlsoUnits(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+"[Install]\nAlso=a.socket\n")
		m.install("a.socket", socketUnit)
		m.holds(disabled("a"))
		m.changes(enabled("a"), "enable")
		m.says("enabled", "is-enabled", "a.socket")
		m.changes(disabled("a"), "disable")
		m.says("disabled", "is-enabled", "a.socket")
	})
}

// https://github.com/saltstack/salt/issues/63214
func TestAliasStandsForTheRealUnit(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("real.service", sleeper+wanted)
		m.must(os.Symlink("real.service", vendorDir+"nick.service"))
		if id := m.changes(svc.Spec{Name: "nick"}, "enable start").Status.ID; id != "real.service" {
			t.Errorf("ID = %q", id)
		}
		m.says("enabled", "is-enabled", "real")
		m.changes(svc.Spec{Name: "nick", State: svc.Stopped}, "stop disable")
		m.says("inactive", "is-active", "real")
	})
}

// https://github.com/ansible/ansible/issues/75464
func TestUnitWithOnlyAnAliasIsEnabledOnce(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+"[Install]\nAlias=b.service\n")
		m.install("rival.service", sleeper+"[Install]\nAlias=b.service\n")
		m.changes(enabled("a"), "enable")
		m.says("enabled", "is-enabled", "a")
		m.fails(enabled("rival"), nil, etc+"b.service")
		m.changes(disabled("a"), "disable")
		m.says("disabled", "is-enabled", "a")
	})
}

// https://github.com/ansible/ansible/issues/59813
func TestEditedInstallSectionTakesEffect(t *testing.T) {
	inBox(t, func(m machine) {
		m.write("/opt/a.service", sleeper+wanted)
		m.sh("systemctl link /opt/a.service")
		m.changes(enabled("a"), "enable")
		m.write("/opt/a.service", sleeper+"[Install]\nWantedBy=graphical.target\n")
		m.changes(enabled("a"), "enable")
		if present(wantsDir+"a.service") || !present(etc+"graphical.target.wants/a.service") {
			t.Error(m.sh("find " + etc))
		}
		m.changes(disabled("a"), "disable")
		m.says("linked", "is-enabled", "a")

		spec := owned("b", "/bin/sleep", "infinity")
		m.ensure(spec)
		spec.Native.Systemd = driver.SystemdSettings{"Install": {"WantedBy": {"graphical.target"}}}
		m.changes(spec, "write refresh enable restart")
		if present(wantsDir+"b.service") || !present(etc+"graphical.target.wants/b.service") {
			t.Error(m.sh("find " + etc))
		}
	})
}

func TestRuntimeEnablementIsNeitherOnNorOff(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.sh("systemctl enable --runtime a")
		m.changes(enabled("a"), "enable")
		m.says("enabled", "is-enabled", "a")
		m.changes(disabled("a"), "disable")
		m.says("disabled", "is-enabled", "a")
	})
}

// https://github.com/saltstack/salt/issues/40279
func TestNativeUnitDecidesOverAnInitScript(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.write("/etc/init.d/a", "#!/bin/sh\n")
		m.ensure(enabled("a"))
		m.changes(disabled("a"), "disable")
		m.says("disabled", "is-enabled", "--root=/", "a")
	})
}

func TestInitScriptIsEnabledAndStarted(t *testing.T) {
	inBox(t, func(m machine) {
		if !present("/lib/systemd/system-generators/systemd-sysv-generator") || !present("/usr/sbin/update-rc.d") {
			t.Skip("this systemd runs no Debian init scripts")
		}
		m.write("/etc/init.d/old", "#!/bin/sh\n### BEGIN INIT INFO\n# Provides: old\n# Default-Start: 2 3 4 5\n"+
			"# Default-Stop: 0 1 6\n### END INIT INFO\n[ $1 != start ] || { sleep infinity & }\n")
		m.changes(svc.Spec{Name: "old"}, "enable start")
		m.says("active", "is-active", "old")
		m.says("enabled", "is-enabled", "old")
		m.changes(svc.Spec{Name: "old", State: svc.Stopped}, "stop disable")
		m.says("disabled", "is-enabled", "old")
	})
}

func TestManagerLearnsOfEnablement(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.sh("systemctl start a; systemctl status a")
		m.ensure(enabled("a"))
		m.says("enabled", "show", "--value", "-p", "UnitFileState", "a")

		m.ensure(svc.Spec{Name: "a", State: svc.Stopped})
		m.sh("systemctl start multi-user.target")
		m.says("inactive", "is-active", "a")

		m.install("helper.service", sleeper+"[Install]\nWantedBy=b.service\n")
		m.install("b.service", sleeper)
		m.sh("systemctl start b")
		m.ensure(enabled("helper"))
		m.says("helper.service", "show", "--value", "-p", "Wants", "b")
	})
}

func TestManagerIsAskedAboutSpecifiersOfTheHost(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+"[Install]\nWantedBy=on-%m.target\n")
		m.changes(enabled("a"), "enable")
		m.says("enabled", "is-enabled", "a")
		m.changes(disabled("a"), "disable")
	})
}

// https://github.com/ansible/ansible/issues/68680
func TestMaskedUnitIsAlsoDisabled(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.ensure(svc.Spec{Name: "a"})
		m.changes(svc.Spec{Name: "a", State: svc.Masked}, "stop disable mask")
		m.says("masked", "is-enabled", "a")
		m.fails(svc.Spec{Name: "a"}, svc.ErrMasked)
		m.sh("systemctl unmask a")
		m.says("disabled", "is-enabled", "a")

		m.sh("systemctl enable a; systemctl mask a")
		if s := m.status("a"); !s.Masked || !s.Installed || !s.Enabled {
			t.Errorf("beneath the mask: %+v", s)
		}
		m.changes(svc.Spec{Name: "a", Unmask: true}, "unmask start")
	})
}

// https://github.com/ansible/ansible/issues/81649
func TestMaskNamesTheFileInItsWay(t *testing.T) {
	inBox(t, func(m machine) {
		m.write(etc+"a.service", sleeper+wanted)
		m.fails(svc.Spec{Name: "a", State: svc.Masked}, nil, etc+"a.service")
		if m.read(etc+"a.service") != sleeper+wanted {
			t.Error("the file changed")
		}
	})
}

// https://github.com/ansible/ansible/issues/42384
func TestRuntimeMaskCountsAndIsLifted(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.sh("systemctl mask --runtime a")
		m.holds(svc.Spec{Name: "a", State: svc.Masked})
		m.sh("systemctl mask a")
		m.changes(svc.Spec{Name: "a", Unmask: true}, "unmask enable start")
	})
}

// https://github.com/ansible/ansible-modules-core/issues/5527
func TestMissingAndStaticUnitsCanBeMasked(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("static.service", sleeper)
		for _, name := range []string{"static", "later"} {
			m.changes(svc.Spec{Name: name, State: svc.Masked}, "mask")
			m.says("masked", "is-enabled", name)
		}
	})
}

// https://github.com/chef/chef/issues/11979
func TestInstancesAreEnabledEachForItself(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("t@.service", sleeper+wanted)
		m.ensure(enabled("t@one"))
		m.changes(enabled("t@two"), "enable")
		m.changes(disabled("t@one"), "disable")
		m.says("disabled\nenabled", "is-enabled", "t@one", "t@two")
	})
}

func TestLinkThatAnAdministratorAddedStays(t *testing.T) {
	inBox(t, func(m machine) {
		const extra = etc + "rescue.target.wants/"
		stays := func(names ...string) {
			t.Helper()
			for _, name := range names {
				if !present(extra + name) {
					t.Fatalf("the link to %s is gone", name)
				}
			}
		}
		m.install("a.service", sleeper+wanted+"Also=a.socket\n")
		m.install("a.socket", socketUnit)
		m.sh("touch -d yesterday " + vendorDir + "a.*; systemctl add-wants rescue.target a.service a.socket")
		m.changes(enabled("a"), "enable")
		m.says("enabled", "is-enabled", "a")
		stays("a.service", "a.socket")

		m.sh("touch -d tomorrow " + vendorDir + "a.*") // as an upgrade would
		m.holds(enabled("a"))
		m.must(m.do(driver.Enable, "a"))
		m.ensure(svc.Spec{Name: "a", Definition: svc.Definition{Env: map[string]string{"A": "1"}}})
		stays("a.service", "a.socket")

		m.ensure(owned("b", "/bin/sleep", "1000"))
		m.sh("systemctl add-wants rescue.target b.service")
		m.changes(owned("b", "/bin/sleep", "2000"), "write refresh restart")
		stays("b.service")

		m.changes(disabled("a"), "disable")
		m.says("disabled", "is-enabled", "a")
	})
}

func TestTargetThatLeavesTheSpecLosesItsLink(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("theirs.service", sleeper)
		for _, spec := range []svc.Spec{owned("ours", "/bin/sleep", "infinity"), {Name: "theirs"}} {
			spec.Native.Systemd = driver.SystemdSettings{"Install": {"WantedBy": {"multi-user.target", "rescue.target"}}}
			m.ensure(spec)
			spec.Native.Systemd = driver.SystemdSettings{"Install": {"WantedBy": {"multi-user.target"}}}
			m.changes(spec, "write refresh enable restart")
			if !present(wantsDir+spec.Name+".service") || present(etc+"rescue.target.wants/"+spec.Name+".service") {
				t.Error(m.sh("find " + etc))
			}
		}
	})
}
