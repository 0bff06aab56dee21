//go:build linux

package systemd_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/svctest"
	"github.com/svckit/svckit/systemd"
)

const userConfig = systemdtest.Home + "/.config/systemd/user/"

func conform(t *testing.T, opts systemd.Options, packages, install string) {
	svctest.Run(t, func(t *testing.T) svctest.Harness {
		m := on(t, systemd.New(opts))
		return svctest.Harness{
			Backend: m.backend,
			Dir:     t.TempDir(),
			Install: func(name string, argv []string) {
				var line string
				for _, arg := range argv {
					line += " " + strconv.Quote(arg)
				}
				path := packages + name + ".service"
				m.write(path, "[Service]\nExecStart="+line+"\nExecReload=/bin/sh -c 'kill -HUP $MAINPID'\n"+install)
				t.Cleanup(func() {
					ctx, units := context.Background(), unitsNamed(name)
					for _, op := range []driver.Op{driver.Stop, driver.Unmask, driver.Forget} {
						m.must(m.backend.Do(ctx, op, units)[0])
					}
					m.must(os.Remove(path))
				})
			},
		}
	})
}

func TestConformance(t *testing.T) {
	inBox(t, func(machine) { conform(t, systemd.Options{}, vendorDir, wanted) })
}

func TestConformanceInUserScope(t *testing.T) {
	inBox(t, func(machine) {
		conform(t, systemd.Options{User: true}, systemdtest.Home+"/.local/share/systemd/user/", "[Install]\nWantedBy=default.target\n")
	}, systemdtest.AsUser())
}

// https://github.com/kardianos/service/pull/415, https://github.com/saltstack/salt/issues/30904
func TestUserServiceComesBackWithItsManager(t *testing.T) {
	inBox(t, func(m machine) {
		systemdtest.Linger(t)
		if got := m.output(systemdtest.UserCommand(m.executable(), clientArg, "user-install", "a")); got != "<nil>" {
			t.Fatal(got)
		}
		m.sh("systemctl restart user@" + systemdtest.UID)
		m.eventually("it runs again", func() bool {
			return systemdtest.UserCommand("systemctl", "--user", "is-active", "a").Run() == nil
		})
	})
}

func TestUnprivilegedCaller(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+wanted)
		m.install("secret.service", sleeper+wanted)
		m.must(os.Chmod(vendorDir+"secret.service", 0o600))
		m.install("b.service", sleeper)
		pid := m.ensure(svc.Spec{Name: "a"}, svc.Spec{Name: "secret"}).Services[0].Status.PID
		for args, want := range map[string]string{
			"status a":      fmt.Sprint("running true ", pid, " <nil>"),
			"status secret": "running true ",
			"start b":       "permission: true",
			"logs a":        "permission: true",
		} {
			got := m.sh("setpriv --reuid nobody --regid nogroup --clear-groups " + m.executable() + " " + clientArg + " " + args)
			if !strings.HasPrefix(got, want) {
				t.Errorf("%s: got %q, want %q", args, got, want)
			}
		}
	})
}

// https://github.com/ansible/ansible/issues/50272
func TestUserScopeUnderSudo(t *testing.T) {
	inBox(t, func(m machine) {
		systemdtest.Linger(t)
		m.write(userConfig+"a.service", sleeper+"[Install]\nWantedBy=default.target\n")
		m.sh("chown -R " + systemdtest.User + " " + systemdtest.Home)
		ensure := func(env ...string) string {
			return m.output(systemdtest.UserCommand(append(append([]string{"env"}, env...), m.executable(), clientArg, "user", "a")...))
		}
		for _, env := range []string{"-uXDG_RUNTIME_DIR", "XDG_RUNTIME_DIR=/run/user/0"} {
			if got := ensure(env); got != "no manager: false <nil>" {
				t.Errorf("with %s: %s", env, got)
			}
		}
		m.sh("loginctl disable-linger " + systemdtest.User + "; systemctl stop user@" + systemdtest.UID)
		if got := ensure(); !strings.HasPrefix(got, "no manager: true") || !strings.Contains(got, "linger") {
			t.Errorf("without a manager: %s", got)
		}
	})
}

// https://github.com/saltstack/salt-bootstrap/issues/872
func TestStartIsDeferredInAChroot(t *testing.T) {
	inBox(t, func(m machine) {
		if got := systemd.Detect(); got != systemd.Booted {
			t.Errorf("Detect = %v", got)
		}
		m.install("a.service", sleeper+wanted)
		m.install("b.service", sleeper+wanted)
		// The chroot can reach this machine's manager, and must not use it.
		m.sh("mkdir /layers; mount -t tmpfs layers /layers; cd /layers; mkdir -p root/etc root/var root/run root/proc root/usr;" +
			"for dir in usr run proc; do mount --rbind /$dir root/$dir; done; cp -a /lib* /bin root/")
		inChroot := exec.Command("chroot", "/layers/root", m.executable(), clientArg, "system", "a")
		offline := exec.Command("env", "SYSTEMD_OFFLINE=1", m.executable(), clientArg, "system", "b")
		for _, cmd := range []*exec.Cmd{inChroot, offline} {
			if got := m.output(cmd); !strings.HasPrefix(got, "no manager: true") || !strings.Contains(got, "deferred to boot") {
				t.Errorf("%v: %s", cmd.Args, got)
			}
		}
		m.says("inactive\ninactive", "is-active", "a", "b")
		m.says("disabled\nenabled", "is-enabled", "a", "b")
		m.says("enabled", "--root=/layers/root", "is-enabled", "a")
	})
}
