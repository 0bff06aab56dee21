package portable_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/portable"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc/driver"
)

// retireSystemd leaves systemd with nothing to do in the box but reap orphans.
const retireSystemd = `rm -rf /run/systemd/system /bin/systemctl /etc/init.d/* /etc/rc?.d/*
`

// bootOpenRC unpacks Debian's packages, which conflict with systemd's.
const bootOpenRC = `for deb in "$SVCKIT_OPENRC"/*.deb; do
	dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C /
done
rm -f /etc/init.d/* /etc/runlevels/*/*
mkdir /run/openrc
/sbin/openrc default`

// enter runs the calling test again on a throwaway host that has the system.
func enter(t *testing.T, system portable.System) bool {
	t.Helper()
	t.Parallel()
	setup, opts := retireSystemd, []systemdtest.Option{systemdtest.NoBroker()}
	if system == portable.OpenRC {
		const hint = "SVCKIT_OPENRC does not name a directory with Debian's openrc, librc1 and libeinfo1 packages"
		packages := os.Getenv("SVCKIT_OPENRC")
		if packages == "" && os.Getenv("SVCKIT_REQUIRE_TOOLS") != "" {
			t.Fatal(hint)
		} else if packages == "" {
			t.Skip(hint)
		}
		setup, opts = setup+bootOpenRC, append(opts, systemdtest.Share(packages))
	}
	if !systemdtest.Enter(t, opts...) {
		return false
	}
	sh(t, setup)
	return true
}

func sh(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", host.Path+"\n"+script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// service is one that is installed on the throwaway host.
type service struct {
	*testing.T
	b     *portable.Backend
	units []driver.Unit
}

func install(t *testing.T, system portable.System, unit driver.Unit) service {
	unit.Timeout = time.Minute
	s := service{t, portable.New(portable.Options{System: system}), []driver.Unit{unit}}
	rendering := s.b.Render(s.units)[0]
	s.units[0].ID = rendering.ID
	must(t, append(host.FS{}.Write(rendering.Files), rendering.Err)...)
	s.do(driver.Refresh)
	return s
}

func (s service) do(ops ...driver.Op) driver.Status {
	s.Helper()
	for _, op := range ops {
		must(s.T, s.b.Do(s.Context(), op, s.units)...)
	}
	statuses, err := s.b.Inspect(s.Context(), s.units, driver.Full)
	must(s.T, err)
	return statuses[0]
}

func (s service) await(what string, holds func(status driver.Status, log []string) bool) {
	s.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		var log []string
		for line, err := range s.b.Logs(s.Context(), s.units[0], driver.LogOptions{Lines: 10}) {
			must(s.T, err)
			log = append(log, line)
		}
		if status := s.do(); holds(status, log) {
			return
		} else if time.Now().After(deadline) {
			s.Fatalf("waited in vain for %s; status %+v, log %q", what, status, log)
		}
	}
}

func (s service) awaitLine(line string) {
	s.Helper()
	s.await(line, func(_ driver.Status, log []string) bool { return slices.Contains(log, line) })
}

func TestLifeOnOpenRC(t *testing.T) { life(t, portable.OpenRC, "nobody") }
func TestLifeOnSysV(t *testing.T)   { life(t, portable.SysV, "") }

// life takes a stubborn service with awkward text through every operation.
func life(t *testing.T, system portable.System, user string) {
	if !enter(t, system) {
		return
	}
	const header = "\n### BEGIN INIT INFO\n# Provides: $(touch /evaluated)\n### END INIT INFO\n"
	const daemon = `trap '' TERM; trap 'echo reloaded' HUP; echo "$(id -un) $(pwd) $(ulimit -n) $SECRET"; while :; do sleep 0.05; done`
	sh(t, `mkdir '/a dir'; echo 'SECRET=$(x)' >/env`)
	argv := []string{"/bin/sh", "-c", daemon, "", "a  b", "*", "'\"`$(touch /evaluated)\\", header}
	s := install(t, system, driver.Unit{Name: "app", Instance: "a b.sh", Definition: driver.Definition{
		Exec: argv, Description: header, User: user, Dir: "/a dir", EnvFile: "/env",
		OpenFiles: 77, StopTimeout: time.Second, Reloadable: true,
	}})

	first := s.do(driver.Start, driver.Start)
	s.awaitLine(map[string]string{"": "root", "nobody": "nobody"}[user] + " /a dir 77 $(x)")
	cmdline, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", first.PID))
	if want := strings.Join(argv, "\x00") + "\x00"; string(cmdline) != want || first.Enabled {
		t.Errorf("started as %q, %v; %+v", cmdline, err, first)
	}
	if got := s.do(driver.Enable, driver.Enable, driver.Reload); !got.Enabled || got.RunID != first.RunID {
		t.Errorf("enabled and reloaded: %+v", got)
	}
	s.awaitLine("reloaded")

	s.do(driver.QueueRestart)
	s.await("a new run", func(now driver.Status, _ []string) bool {
		return now.State == driver.Running && now.RunID != first.RunID
	})
	if got := s.do(driver.Disable, driver.Disable); got.Enabled || got.State != driver.Running {
		t.Errorf("disabled: %+v", got)
	}
	if got := s.do(driver.Enable, driver.Stop, driver.Stop); got.State != driver.Stopped || !got.Enabled {
		t.Errorf("stopped: %+v", got)
	}
	if ids, err := s.b.Instances(t.Context(), "app"); err != nil || !slices.Equal(ids, []string{"a b.sh"}) {
		t.Errorf("instances %q, %v", ids, err)
	}

	must(t, os.Remove(s.do(driver.Forget).Source))
	if got := s.do(driver.Refresh); got.State != driver.NotInstalled {
		t.Errorf("removed: %+v", got)
	}
	sh(t, `! find /evaluated /etc /run /var/log -name evaluated -o -name '*app@*' 2>/dev/null | grep .`)
}

func TestRespawningOnOpenRC(t *testing.T) {
	if !enter(t, portable.OpenRC) {
		return
	}
	crash := []string{"/bin/sh", "-c", "echo ran; exit 1"}
	once := install(t, portable.OpenRC, driver.Unit{Name: "once", Definition: driver.Definition{Exec: crash, Restart: driver.RestartNever}})
	for runs := 1; runs <= 2; runs++ {
		once.do(driver.Start)
		once.await("one more run and no respawn", func(now driver.Status, log []string) bool { return !now.Active && len(log) == runs })
	}

	looping := install(t, portable.OpenRC, driver.Unit{Name: "looping", Definition: driver.Definition{Exec: crash}})
	looping.do(driver.Start)
	looping.await("a crash loop", func(now driver.Status, _ []string) bool {
		return now.State == driver.Failed && now.Active && now.Restarts > 0
	})
	if got := looping.do(driver.Stop); got.State != driver.Stopped || got.Active {
		t.Errorf("stopped: %+v", got)
	}
}
