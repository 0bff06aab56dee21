//go:build unix

package salt_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/manifest"
)

const (
	proxyFile = "/etc/salt/proxy.d/svckit.conf"

	// Salt stays up this long on a config that it cannot use.
	slowFailure = 5500 * time.Millisecond
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lifeOfAHost takes examples/salt.yaml through an operator's week.
func lifeOfAHost(t *testing.T, m *svc.Manager, readFile func(string) ([]byte, error)) {
	example, err := os.ReadFile("../../examples/salt.yaml")
	must(t, err)
	text, runs := string(example), map[string]string{}
	names := []string{"salt-master", "salt-minion", "salt-proxy@edge-1", "salt-proxy@core.example.com", "salt-proxy@edge-10"}
	var specs []svc.Spec

	// edit applies an edit, and checks which services then have a new run or none.
	edit := func(old, replacement string, wantErr error, disturbed ...string) {
		t.Helper()
		text = strings.Replace(text, old, replacement, 1)
		loaded, err := manifest.Read(strings.NewReader(text), manifest.Options{Name: "salt.yaml"})
		must(t, err)
		specs = loaded.Specs
		if _, err := m.Ensure(t.Context(), specs...); !errors.Is(err, wantErr) {
			t.Fatalf("%q: got %v, want %v", replacement, err, wantErr)
		}
		for _, name := range names {
			status, _ := m.Service(name).Status(t.Context())
			if (status.RunID != runs[name]) != slices.Contains(disturbed, name) {
				t.Fatalf("%q: %s went from run %q to %+v", replacement, name, runs[name], status)
			}
			listed := strings.Contains(text, strings.TrimPrefix(name, "salt-proxy@")+",") || !strings.Contains(name, "@") ||
				strings.Contains(text, strings.TrimPrefix(name, "salt-proxy@")+"]")
			if (status.State == svc.Running) != listed || status.Enabled != listed {
				t.Fatalf("%q: %s is %+v", replacement, name, status)
			}
			runs[name] = status.RunID
		}
	}
	edit("", "", nil, names[:4]...)
	edit("", "", nil)
	edit("core.example.com]", "core.example.com, edge-10]", nil, names[4])
	edit("edge-1, ", "", nil, names[2])
	edit("dummy", "other", nil, names[3], names[4])
	edit("other", "broken", svc.ErrNotRunning, names[3])
	if config, _ := readFile(proxyFile); !strings.Contains(string(config), "other") {
		t.Errorf("after the bad change the config is %q", config)
	}

	_, err = m.Remove(t.Context(), specs...)
	must(t, err)
	if status, _ := m.Service(names[3]).Status(t.Context()); status.Active {
		t.Errorf("after the removal: %+v", status)
	}
	if _, err := readFile(proxyFile); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after the removal, reading the drop-in gave %v", err)
	}
}

func brokenProxy(argv []string, readFile func(string) ([]byte, error)) bool {
	config, _ := readFile(proxyFile)
	return strings.Contains(fmt.Sprint(argv), "--proxyid") && strings.Contains(string(config), "broken")
}

func TestExampleOnSimulatedMac(t *testing.T) {
	for _, dialect := range launchdsim.Dialects() {
		t.Run(dialect.String(), func(t *testing.T) {
			sim := launchdsim.New(t.TempDir(), launchdsim.Options{Dialect: dialect})
			for _, role := range []string{"master", "minion", "proxy"} {
				must(t, sim.Program("/opt/salt/salt-"+role, func(p launchdsim.Process) launchdsim.Behavior {
					return launchdsim.Behavior{Exits: brokenProxy(p.Argv, sim.ReadFile), After: slowFailure, Code: 1}
				}))
			}
			for _, role := range []string{"master", "minion"} {
				_, err := sim.Install("com.saltstack.salt."+role,
					map[string]any{"ProgramArguments": []string{"/opt/salt/salt-" + role}, "RunAtLoad": true, "KeepAlive": true})
				must(t, err)
			}
			sim.Disable("com.saltstack.salt.master") // as Salt's package leaves it
			lifeOfAHost(t, svc.New(sim.Backend()), sim.ReadFile)
		})
	}
}

func TestExampleOnSimulatedOpenBSD(t *testing.T) {
	for _, port := range []rcdsim.Salt{{}, {Titles: true, OpenPattern: true}} {
		t.Run(fmt.Sprint("titles=", port.Titles), func(t *testing.T) {
			sim, err := rcdsim.New(t.TempDir())
			must(t, err)
			port.Program = func(p rcdsim.Process) rcdsim.Behavior {
				return rcdsim.Behavior{Exits: brokenProxy(p.Argv, sim.ReadFile), After: slowFailure, Code: 1}
			}
			must(t, sim.InstallSalt(port))
			lifeOfAHost(t, svc.New(sim.Backend()), sim.ReadFile)
		})
	}
}
