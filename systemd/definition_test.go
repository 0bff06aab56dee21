//go:build linux

package systemd_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// waiter is a program that stays, with whatever arguments follow.
var waiter = []string{"/bin/sh", "-c", "sleep infinity; :", "sh"}

var awkward = []string{
	"", " ", "one two", "%", "%%", "100%H", "/a%3Ab", "%i", "$", "$$", "p$word", "${PATH}", "$HOME", `"`, "'", `\`, `\n`,
	`c:\dir\`, `\x2d`, "\n", "\r", "\t", "\x01", "\x7f", "\nUser=nobody", ";", "#", "-", "@", "+", "!", ":", "é", "日本", "😀",
	"\u2028", "\ufeff", "edge-1", "db.socket", "007", "/", "..", "*", "=", "{", "`id`",
}

// https://github.com/ddollar/foreman/issues/668, https://github.com/systemd/systemd/issues/36248,
// https://github.com/jkingsman/Remote-Terminal-for-MeshCore/issues/159
func TestTextArrivesByteForByte(t *testing.T) {
	inBox(t, func(m machine) {
		random := rand.New(rand.NewPCG(7, 11))
		texts := slices.Clone(awkward)
		for range 120 {
			var text string
			for range 2 + random.IntN(3) {
				text += awkward[random.IntN(len(awkward))]
			}
			texts = append(texts, text)
		}
		spec := owned("w", slices.Concat(waiter, []string{"{instance}", "%{instance}$"}, texts)...)
		spec.Description, spec.Env = "Worker {instance}", map[string]string{"ID": "{instance}"}
		for i, text := range texts {
			spec.Env[fmt.Sprint("V", i)] = text
		}
		spec.Instances = slices.Compact(slices.Sorted(slices.Values(texts)))[1:] // all but the empty one

		native := owned("n", "/bin/false")
		native.Instances = awkward[1:]
		native.Native.Systemd = driver.SystemdSettings{"Service": {
			"ExecStart":   {`/bin/sh -c "sleep infinity; :" sh {instance} "<{instance}>"`},
			"Environment": {"ID={instance}"},
		}}

		report := m.ensure(spec, native)
		for i, id := range spec.Instances {
			pid := report.Services[i].Status.PID
			want := driver.Unit{Instance: id, Definition: spec.Definition}.Expanded()
			if got := m.launched(pid, "cmdline"); !slices.Equal(got, want.Exec) {
				t.Fatalf("%q: got the arguments\n%q, want\n%q", id, got, want.Exec)
			}
			env := m.launched(pid, "environ")
			for name, value := range want.Env {
				if !slices.Contains(env, name+"="+value) {
					t.Fatalf("%q: %s=%q did not arrive", id, name, value)
				}
			}
		}
		for i, id := range native.Instances {
			pid := report.Services[len(spec.Instances)+i].Status.PID
			argv, env := m.launched(pid, "cmdline"), m.launched(pid, "environ")
			if !slices.Equal(argv[len(waiter):], []string{id, "<" + id + ">"}) || !slices.Contains(env, "ID="+id) {
				t.Errorf("%q in native settings: got %q and %q", id, argv, env)
			}
		}
		m.holds(spec, native)
		if ids, err := m.backend.Instances(t.Context(), "w"); !slices.Equal(ids, spec.Instances) {
			t.Errorf("Instances = %q, %v", ids, err)
		}
	})
}

// https://github.com/kardianos/service/issues/63
func TestEveryFieldTakesEffect(t *testing.T) {
	inBox(t, func(m machine) {
		const dir = `/opt/my "dir" 100% $x`
		m.write(dir+"/secrets", "TOKEN=s3cret\n")
		m.sh("install -D /bin/sleep '/opt/a b%$/sleep'")
		spec := svc.Spec{Name: "a", Definition: svc.Definition{
			Exec: []string{"/opt/a b%$/sleep", "infinity"}, Description: "100% \"sure\"\n", User: "nobody", Group: "daemon",
			Dir: dir, EnvFile: dir + "/secrets", Restart: svc.RestartAlways, RestartDelay: 1500 * time.Millisecond,
			StopTimeout: 7 * time.Second, OpenFiles: 321,
			Native: svc.Native{Systemd: driver.SystemdSettings{"Service": {"Nice": {"5"}}}},
		}}
		pid := m.changes(spec, "write refresh enable start").Status.PID
		if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); cwd != dir || !slices.Contains(m.launched(pid, "environ"), "TOKEN=s3cret") {
			t.Errorf("it runs in %q with %q", cwd, m.launched(pid, "environ"))
		}
		for property, want := range map[string]string{
			"Description": `100% "sure"`, "User": "nobody", "Group": "daemon", "Restart": "always", "Type": "exec",
			"RestartUSec": "1.500000s", "TimeoutStopUSec": "7s", "LimitNOFILE": "321", "Nice": "5",
		} {
			m.says(want, "show", "--value", "-p", property, "a")
		}
		if complaints := m.sh("systemd-analyze verify " + etc + "a.service 2>&1 | grep -v nobody || true"); complaints != "" {
			t.Error(complaints)
		}
	})
}

// https://github.com/napalm-automation/napalm-salt/pull/37
func TestInstalledTemplateGetsTheExactID(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("raw@.service", "[Unit]\nDescription=%I\n"+sleeper+"Environment=ID=%i\n")
		m.install("esc@.service", "[Unit]\nDescription=%i\n"+sleeper+"Environment=\"ID=%I\"\n")
		for name, ids := range map[string][]string{"raw": {"a@b", "sw-1.lab"}, "esc": {".a b/é", "a@b", "sw-1.lab"}} {
			for i, result := range m.ensure(svc.Spec{Name: name, Instances: ids}).Services {
				if env := m.launched(result.Status.PID, "environ"); !slices.Contains(env, "ID="+ids[i]) {
					t.Errorf("%s got %q", result.Name, env)
				}
			}
			if got, err := m.backend.Instances(t.Context(), name); !slices.Equal(got, ids) {
				t.Errorf("Instances = %q, %v", got, err)
			}
		}
		m.says("active", "is-active", m.sh("systemd-escape --template esc@.service '.a b/é'"))
		m.fails(svc.Spec{Name: "raw", Instances: []string{"a b"}}, svc.ErrInvalid, "%i")
	})
}

// https://github.com/ansible/ansible/issues/87365
func TestRestartOfASet(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("t@.service", sleeper)
		set := svc.Spec{Name: "t", Instances: numbered(3)}
		before := m.ensure(set)
		after, err := m.Restart(t.Context(), set)
		m.must(err)
		for i, result := range after.Services {
			if result.Status.PID == 0 || result.Status.PID == before.Services[i].Status.PID {
				t.Errorf("got %+v", result)
			}
		}
	})
}

// https://github.com/systemd/systemd/issues/15620
func TestPruneFindsRunningAndEnabledInstances(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("t@.service", sleeper+wanted)
		m.sh("systemctl enable t@linked; systemctl start t@running")
		m.ensure(svc.Spec{Name: "t", Instances: []string{"kept"}, Prune: svc.PruneAll})
		m.says("disabled\nenabled", "is-enabled", "t@linked", "t@kept")
		m.says("inactive\nactive", "is-active", "t@running", "t@kept")
		m.fails(svc.Spec{Name: "t", Instances: []string{""}}, svc.ErrInvalid)
	})
}

// https://github.com/pyinfra-dev/pyinfra/pull/1001
func TestDotsInNames(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("t@.service", sleeper)
		m.install("a.service", sleeper)
		m.install("s@.timer", "[Timer]\nOnActiveSec=1d\nUnit=a.service\n")
		for name, id := range map[string]string{
			"t@r1.example.com": "t@r1.example.com.service", "t@db.socket": "t@db.socket.service",
			"t@x.service": "t@x.service", "s@x.timer": "s@x.timer", "a.service": "a.service",
		} {
			m.changes(svc.Spec{Name: name}, "start")
			m.says("active", "is-active", id)
		}
		m.holds(svc.Spec{Name: "a"})
	})
}

// https://github.com/saltstack-formulas/systemd-formula/issues/65
func TestBareTemplateIsNotStarted(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("t@.service", sleeper+wanted)
		m.fails(svc.Spec{Name: "t@.service"}, svc.ErrInvalid)
		m.fails(svc.Spec{Name: "t"}, svc.ErrNotInstalled, "name an instance")
	})
}

// https://github.com/saltstack/salt/issues/66864
func TestEveryEditIsLoadedBeforeTheRestart(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper)
		spec := svc.Spec{Name: "a"}
		m.ensure(spec)
		spec.Env = map[string]string{"A": "1"}
		m.changes(spec, "write refresh restart")
		spec.Files = []svc.File{{Path: etc + "a.service.d/b.conf", Content: "[Service]\nEnvironment=B=2\n"}}
		m.changes(spec, "write refresh restart")

		// Someone else's edit, in a new directory and without a reload.
		m.write("/run/systemd/system/a.service.d/c.conf", "[Service]\nEnvironment=C=3\n")
		m.must(m.Service("a").Restart(t.Context()))
		env := m.launched(m.status("a").PID, "environ")
		if !slices.Contains(env, "A=1") || !slices.Contains(env, "B=2") || !slices.Contains(env, "C=3") {
			t.Errorf("it runs with %q", env)
		}
	})
}

// https://github.com/ansible/ansible/issues/10498
func TestRestartIsOwedByTheFileAlone(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper)
		m.write("/etc/a.conf", "1")
		spec := svc.Spec{Name: "a", RestartOn: []string{"/etc/a.conf"}}
		m.ensure(spec)
		m.write("/etc/a.conf", "2")
		m.sh("touch -d 2001-01-01 /etc/a.conf; systemctl daemon-reload")
		m.changes(spec, "restart")
	})
}

// https://github.com/ansible/ansible/issues/86347
func TestDryRunOfANewUnitTouchesNothing(t *testing.T) {
	inBox(t, func(m machine) {
		m, tap := m.tapped()
		report, err := m.Plan(t.Context(), owned("a", "/bin/sleep", "infinity"))
		m.must(err)
		if got := fmt.Sprint(report.Services[0].Actions); got != "[write refresh enable start]" || present(etc+"a.service") {
			t.Errorf("it would do %s", got)
		}
		m.onlyReads(tap.take())
	})
}

// https://github.com/ansible/ansible/issues/81674
func TestChangeDoesNotStartAStoppedService(t *testing.T) {
	inBox(t, func(m machine) {
		spec := owned("a", "/bin/sleep", "1000")
		m.ensure(spec)
		m.sh("systemctl stop a")
		spec.Exec[1], spec.State = "2000", svc.Keep
		m.changes(spec, "write refresh")
		m.says("inactive", "is-active", "a")
	})
}

func TestForeignDefinitionsAreNotShadowed(t *testing.T) {
	inBox(t, func(m machine) {
		for name, path := range map[string]string{
			"vendor": vendorDir + "vendor.service", "local": etc + "local.service", "run": "/run/systemd/system/run.service",
			"made": "/run/systemd/generator.late/made.service", "t@1": vendorDir + "t@.service", "t@a b": vendorDir + "t@.service",
			"own@1": vendorDir + "own@1.service",
		} {
			m.write(path, sleeper)
			spec := owned(name, "/bin/sleep", "1000")
			if template, id, ok := strings.Cut(name, "@"); ok {
				spec.Name, spec.Instances = template, []string{id}
			}
			m.fails(spec, svc.ErrForeign, path)
		}
		if present("/lib/systemd/systemd-sysv-install") {
			m.write("/etc/init.d/script", "#!/bin/sh\n")
			m.fails(owned("script", "/bin/sleep", "1000"), svc.ErrForeign, "/etc/init.d/script")
		}
	})
}

func TestRemoveLeavesNothing(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("vendor.service", sleeper)
		m.sh("systemctl start vendor")
		before := m.sh("find /etc/systemd | sort")
		set := owned("w", slices.Concat(waiter, []string{"{instance}"})...)
		set.Instances = []string{"plain", "not plain"}
		specs := []svc.Spec{set, owned("a", "/bin/sleep", "1000"), {Name: "vendor", Definition: svc.Definition{OpenFiles: 99}}}
		m.ensure(specs...)
		_, err := m.Remove(t.Context(), specs...)
		m.must(err)
		if after := m.sh("find /etc/systemd | sort"); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		m.says("", "list-units", "--all", "--no-legend", "w@*", "a.service")
		m.says("active", "is-active", "vendor")
	})
}
