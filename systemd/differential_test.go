//go:build linux

package systemd_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/systemd"
)

// agrees reports whether a status is a fair reading of `systemctl is-enabled`.
func agrees(s svc.Status, word string) bool {
	if masked := strings.HasPrefix(word, "masked"); masked || s.Masked {
		return masked == s.Masked
	}
	switch word {
	case "enabled":
		return s.Installed && !s.Static && (s.Enabled || s.PartlyEnabled)
	case "enabled-runtime":
		return s.Installed && (s.PartlyEnabled || s.Static)
	case "disabled", "linked", "linked-runtime":
		return s.Installed && !s.Enabled && !s.PartlyEnabled && !s.Static
	case "static", "generated", "transient":
		return s.Installed && s.Static
	case "indirect":
		return s.Installed
	}
	return !s.Installed
}

func TestEnablementOfTheDistributionsUnitsAgreesWithSystemctl(t *testing.T) {
	inBox(t, func(m machine) {
		m.sh("systemctl preset-all --preset-mode=enable-only 2>/dev/null || true")
		count := 0
		for line := range strings.Lines(systemctl("list-unit-files", "--no-legend", "--full")) {
			fields := strings.Fields(line)
			name, word := fields[0], fields[1]
			if strings.Contains(name, "@") {
				continue
			}
			count++
			s := m.status(name)
			if word == "alias" {
				m.says(s.ID, "show", "--value", "-p", "Id", "--", name)
			} else if generatedFromScript := strings.HasPrefix(s.Source, "/etc/init.d/"); !generatedFromScript && !agrees(s, word) {
				t.Errorf("%s is %s, but got %+v", name, word, s)
			}
		}
		if count < 50 {
			t.Errorf("compared only %d units", count)
		}
	})
}

// TestLinksAgreeWithSystemctl takes two images through the same random steps,
// one by systemctl and one by the backend.
func TestLinksAgreeWithSystemctl(t *testing.T) {
	inBox(t, func(m machine) {
		files := map[string]string{
			"plain.service":    sleeper + wanted,
			"static.service":   sleeper,
			"two.service":      sleeper + "[Install]\nWantedBy=a.target \\\n# note\n b.target\nRequiredBy=c.target\n",
			"reset.service":    sleeper + wanted + "WantedBy=\nWantedBy=b.target\n",
			"aliased.service":  sleeper + wanted + "Alias=nick.service\n",
			"indirect.service": sleeper + "[Install]\nAlso=indirect.socket\n",
			"indirect.socket":  socketUnit,
			"dropped.service":  sleeper,
			"t@.service":       sleeper + wanted,
			"s@.service":       sleeper + "[Install]\nWantedBy=for-%p@%i.target\n",

			"dropped.service.d/x.conf": wanted,
		}
		names := []string{"plain", "static", "two", "reset", "aliased", "indirect", "indirect.socket", "dropped", "t@1", "t@2", "s@x"}
		for name, content := range files {
			m.write("/theirs"+vendorDir+name, content)
			m.write("/ours"+vendorDir+name, content)
		}
		m.sh("ln -s usr/lib /theirs/lib; ln -s usr/lib /ours/lib")
		ours := on(t, systemd.New(systemd.Options{Root: "/ours"}))
		links := func(root string) string {
			return m.sh("cd " + root + "; find . -path './etc/*' -type l -printf '%p %l\n' | sed 's, /usr, ,' | sort")
		}
		random := rand.New(rand.NewPCG(1, 2))
		for step := range 120 {
			name := names[random.IntN(len(names))]
			op := []driver.Op{driver.Enable, driver.Enable, driver.Disable, driver.Mask, driver.Unmask, driver.Unmask}[random.IntN(6)]
			// systemctl skips a masked unit, and lifts an instance's mask on disabling it.
			if op == driver.Disable && ours.status(name).Masked || op == driver.Mask && strings.HasPrefix(name, "indirect") {
				continue
			}
			systemctl("--root=/theirs", string(op), name)
			_ = ours.do(op, name) // the links tell
			if got, want := links("/ours"), links("/theirs"); got != want {
				t.Fatalf("step %d, %s %s:\ngot\n%s\nwant\n%s", step, op, name, got, want)
			}
			if s, word := ours.status(name), systemctl("--root=/theirs", "is-enabled", name); !agrees(s, word) || s.PartlyEnabled {
				t.Fatalf("step %d: %s is %s, but got %+v", step, name, word, s)
			}
		}
	})
}

func TestProcessesOfALargeSetAgreeWithSystemctl(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("t@.service", sleeper+"Restart=always\nRestartSec=0\n")
		m.write(etc+"t@1.service.d/x.conf", "[Service]\nExecStart=\nExecStart=/bin/sh -c 'sleep infinity & exec sleep infinity'\n")
		m.write(etc+"t@2.service.d/x.conf", "[Service]\nSlice=other.slice\n")
		m.write(etc+"t@3.service.d/x.conf", "[Service]\nType=forking\nGuessMainPID=no\nExecStart=\nExecStart=/bin/sh -c 'sleep infinity &'\n")
		m.write(etc+"t@6.service.d/x.conf", "[Service]\nExitType=cgroup\nExecStart=\nExecStart=/bin/sh -c 'sleep infinity &'\n")
		m.write(etc+"t@7.service.d/x.conf", "[Service]\nKillMode=none\n")
		var names []string
		for _, id := range numbered(40) {
			names = append(names, "t@"+id)
		}
		m.must(m.do(driver.Start, names...))
		m.sh("systemctl kill t@4")
		m.eventually("t@4 is back", func() bool { s := m.status("t@4"); return s.Restarts == 1 && s.State == svc.Running })
		m.eventually("t@6 has no main process", func() bool { return systemctl("show", "--value", "-p", "MainPID", "t@6") == "0" })
		m.write(etc+"t@7.service.d/y.conf", "[Service]\nSlice=other.slice\n")
		m.sh("systemctl stop t@7; systemctl daemon-reload; systemctl start t@7") // its old process stays behind
		m.must(os.Remove("/run/systemd/units/invocation:t@5.service"))

		shown := strings.Split(systemctl(append([]string{"show", "-p", "MainPID,NRestarts,InvocationID"}, names...)...), "\n\n")
		for i, s := range m.inspect(names...) {
			want := strings.Fields(shown[i])
			slices.Sort(want)
			got := []string{"InvocationID=" + s.RunID, "MainPID=" + strconv.Itoa(s.PID), fmt.Sprint("NRestarts=", s.Restarts)}
			if !slices.Equal(got, want) || s.Since.IsZero() {
				t.Errorf("%s: got %v since %v, want %v", names[i], got, s.Since, want)
			}
		}
	})
}

func TestSourceAgreesWithSystemctl(t *testing.T) {
	inBox(t, func(m machine) {
		for _, dir := range []string{vendorDir, "/usr/local/lib/systemd/system/", "/run/systemd/system/", etc, "/etc/systemd/system.control/"} {
			m.write(dir+"a.service", sleeper)
			m.sh("systemctl daemon-reload")
			want, err := filepath.EvalSymlinks(systemctl("show", "--value", "-p", "FragmentPath", "a"))
			m.must(err)
			if got := m.status("a").Source; got != want {
				t.Errorf("Source = %s, want %s", got, want)
			}
		}
	})
}

// restartsAgree kills services, and compares what is then reported with systemctl.
func (m machine) restartsAgree(names ...string) {
	m.Helper()
	for _, name := range names {
		m.sh("systemctl kill -s KILL " + name)
		m.eventually(name+" is back", func() bool {
			return systemctl("show", "--value", "-p", "NRestarts", name) == "1" && systemctl("is-active", name) == "active"
		})
	}
	for _, s := range m.inspect(names...) {
		if s.Restarts != 1 {
			m.Errorf("%s: Restarts = %d, want 1", s.ID, s.Restarts)
		}
	}
}

const respawning = "[Service]\nRestart=always\nRestartSec=0\n"

func TestRestartsAreCountedWhenTheFileIsNewerThanTheManager(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper+respawning)
		m.sh("systemctl start a")
		m.install("a.service", sleeper)
		m.restartsAgree("a")
	})
}

func TestDropInsAgreeWithSystemctl(t *testing.T) {
	inBox(t, func(m machine) {
		const oneshot, simple = "[Service]\nType=oneshot\n", "[Service]\nType=simple\n"
		for _, name := range []string{"real", "t@", "web-a", "web-b"} {
			m.install(name+".service", sleeper)
		}
		m.must(os.Symlink("real.service", vendorDir+"nick.service"))
		m.write(etc+"nick.service.d/x.conf", oneshot)
		m.write(vendorDir+"t@1.service.d/x.conf", simple)
		m.write(etc+"t@.service.d/x.conf", oneshot)
		m.write(etc+"t@2.service.d/x.conf", simple)
		m.write(vendorDir+"web-a.service.d/x.conf", simple)
		m.write(etc+"web-.service.d/x.conf", oneshot+wanted)
		for _, name := range []string{"real", "t@1", "t@2", "web-a", "web-b"} {
			s := m.status(name)
			if kind := systemctl("show", "--value", "-p", "Type", name); s.Oneshot != (kind == "oneshot") {
				t.Errorf("%s has the type %s, but got %+v", name, kind, s)
			}
			if word := systemctl("is-enabled", name); !agrees(s, word) {
				t.Errorf("%s is %s, but got %+v", name, word, s)
			}
		}
	})
}

func TestRunThatEndsDuringTheLookIsNotRunning(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper)
		m.sh("systemctl start a")
		m, tap := m.tapped()
		// The missing unit is asked about after the list, and before the properties.
		tap.before("GetUnitFileState", func() { systemctl("stop", "a") })
		if s := m.inspect("a", "missing")[0]; s.State != svc.Stopped {
			t.Errorf("got %+v", s)
		}
	})
}
