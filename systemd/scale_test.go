//go:build linux

package systemd_test

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/systemd"
)

func (m machine) onlyReads(calls map[string]int) {
	m.Helper()
	for method := range calls {
		if method != "Ping" && !strings.HasPrefix(method, "Get") && !strings.HasPrefix(method, "List") {
			m.Errorf("a changing call was sent: %v", calls)
		}
	}
}

// allUp checks with systemctl that so many instances run and are enabled.
func (m machine) allUp(template string, count int) {
	m.Helper()
	running := strings.Count(systemctl("list-units", "--no-legend", "--state=running", template+"@*"), "running")
	if links := m.sh("ls " + wantsDir + " | grep -c ^" + template + "@"); running != count || links != strconv.Itoa(count) {
		m.Errorf("%d run and %s are enabled, want %d", running, links, count)
	}
}

func TestThousandInstances(t *testing.T) {
	inBox(t, func(m machine) {
		m, tap := m.tapped()
		spec := owned("w", "/bin/sleep", "infinity")
		spec.Instances = numbered(1000)
		m.ensure(spec)
		m.allUp("w", 1000)
		if calls := tap.take(); calls["Reload"] != 1 || calls["StartUnit"] != 0 {
			t.Errorf("the first run sent %v", calls)
		}
		m.write("/run/stamp", "")
		m.holds(spec)
		m.onlyReads(tap.take())
		if written := m.sh("find /etc/systemd /var/lib/svckit -newer /run/stamp"); written != "" {
			t.Errorf("the second run wrote %s", written)
		}
	})
}

func TestRollingChangeReloadsOnce(t *testing.T) {
	inBox(t, func(m machine) {
		m, tap := m.tapped()
		spec := owned("w", "/bin/sleep", "1000")
		spec.Instances = numbered(20)
		m.ensure(spec)
		tap.take()
		spec.Exec[1] = "2000"
		last := m.ensure(spec).Services[19]
		if calls := tap.take(); calls["Reload"] != 1 || calls["RestartUnit"] != 20 {
			t.Errorf("it sent %v", calls)
		}
		if argv := m.launched(last.Status.PID, "cmdline"); argv[1] != "2000" {
			t.Errorf("it runs %q", argv)
		}
	})
}

func TestSixHundredSlowStarts(t *testing.T) {
	onBothTransports(t, func(m machine, name string) {
		m.install(name+"@.service", sleeper+"ExecStartPre=/bin/sleep 1\n"+wanted)
		m.ensure(svc.Spec{Name: name, Instances: numbered(600)})
		m.allUp(name, 600)
	})
}

func TestFailuresInALargeSetStayApart(t *testing.T) {
	inBox(t, func(m machine) {
		for template, odd := range map[string]string{
			"fails":   "[Service]\nExecStartPre=/bin/false\n",
			"lacks":   "[Unit]\nRequires=nowhere.service\n",
			"refuses": "[Unit]\nRefuseManualStart=yes\n",
			"invalid": sleeper,
		} {
			m.install(template+"@.service", sleeper)
			m.write(etc+template+"@7.service.d/odd.conf", odd)
			report, _ := m.Ensure(t.Context(), svc.Spec{Name: template, Instances: numbered(40)})
			for i, result := range report.Services {
				if (result.Err != nil) != (i == 7) || (result.Status.State == svc.Running) == (i == 7) {
					t.Errorf("%s: %v, %v", result.Name, result.Status.State, result.Err)
				}
			}
		}
	})
}

// cpu gives the processor time of this process with its children, and of systemd.
func (m machine) cpu() (client, manager time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		m.must(syscall.Getrusage(who, &usage))
		client += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	_, err := fmt.Sscan(m.read("/proc/1/schedstat"), &manager)
	m.must(err)
	return client, manager
}

// measure runs one side of a comparison, and adds processor time to the figures.
// Reset, which may be nil, follows each round and is not counted.
func measure(b *testing.B, name string, round func(m machine), reset func(m machine)) {
	b.Run(name, func(b *testing.B) {
		var client, manager time.Duration
		for b.Loop() {
			m := on(b, systemd.New(systemd.Options{}))
			clientBefore, managerBefore := m.cpu()
			round(m)
			m.must(m.Close())
			b.StopTimer()
			clientAfter, managerAfter := m.cpu()
			client, manager = client+clientAfter-clientBefore, manager+managerAfter-managerBefore
			if reset != nil {
				reset(m)
			}
			b.StartTimer()
		}
		b.ReportMetric(client.Seconds()*1000/float64(b.N), "client-cpu-ms/op")
		b.ReportMetric(manager.Seconds()*1000/float64(b.N), "systemd-cpu-ms/op")
	})
}

func (m machine) observe(names []string, depth driver.Depth) {
	units := unitsNamed(names...)
	for i, rendering := range m.backend.Render(units) {
		units[i].ID = rendering.ID
	}
	_, err := m.backend.Inspect(m.Context(), units, depth)
	m.must(err)
}

// fleet installs a template, or as many different units, and gives their names.
func (m machine) fleet(prefix string, count int) (names []string) {
	for _, id := range numbered(count) {
		names = append(names, prefix+id)
		if strings.HasSuffix(prefix, "@") {
			id = ""
		}
		m.install(prefix+id+".service", sleeper+"Restart=on-failure\n"+wanted)
	}
	return names
}

func BenchmarkObserve(b *testing.B) {
	if !systemdtest.Enter(b) {
		return
	}
	m := on(b, systemd.New(systemd.Options{}))
	for _, names := range [][]string{m.fleet("one", 1), m.fleet("vendor", 300), m.fleet("t@", 1000)} {
		m.must(m.do(driver.Enable, names...))
		m.must(m.do(driver.Start, names...))
		m.sh("systemctl daemon-reload") // it answers once it has caught up
		m.must(m.backend.Close())       // while connected, it would be sent every signal
		m = on(b, systemd.New(systemd.Options{}))
		size := strconv.Itoa(len(names))
		measure(b, size+"/brief", func(m machine) { m.observe(names, driver.Brief) }, nil)
		measure(b, size+"/full", func(m machine) { m.observe(names, driver.Full) }, nil)
		measure(b, size+"/systemctl", func(machine) {
			systemctl(append([]string{"is-active"}, names...)...)
			systemctl(append([]string{"is-enabled"}, names...)...)
		}, nil)
	}
}

func BenchmarkColdStart(b *testing.B) {
	if !systemdtest.Enter(b) {
		return
	}
	m := on(b, systemd.New(systemd.Options{}))
	for _, count := range []int{300, 1000} {
		names := m.fleet("t@", count)
		reset := func(m machine) {
			m.sh("rm " + wantsDir + "t@*; systemctl stop system-t.slice; systemctl daemon-reload")
		}
		measure(b, fmt.Sprint(count, "/ensure"), func(m machine) {
			m.ensure(svc.Spec{Name: "t", Instances: numbered(count)})
		}, reset)
		measure(b, fmt.Sprint(count, "/systemctl"), func(m machine) {
			m.output(exec.Command("systemctl", append([]string{"enable", "--now"}, names...)...))
		}, reset)
	}
}
