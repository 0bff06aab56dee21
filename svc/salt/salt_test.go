package salt_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/salt"
)

const (
	header     = "# Managed by svckit. Edits will be overwritten.\n"
	minionFile = "/etc/salt/minion.d/svckit.conf"
)

func saltHost() *fake.Backend {
	b := fake.New()
	for _, name := range []string{"salt-master", "salt-minion", "salt-proxy"} {
		b.Add(name)
	}
	return b
}

func ensure(t *testing.T, b *fake.Backend, host salt.Host) (svc.Report, error) {
	host.ConfigDir = "/etc/salt"
	specs, err := host.Specs()
	if err != nil {
		return svc.Report{}, err
	}
	return svc.New(b).Ensure(t.Context(), specs...)
}

func TestMinionConfig(t *testing.T) {
	two := []string{"salt1", "salt2"}
	const rest = "master_port: 4506\nhash_type: sha256\n"
	for _, test := range []struct {
		minion salt.Minion
		want   string
	}{
		{salt.Minion{}, "master: \"saltmaster\"\nmaster_type: str\n" + rest},
		{salt.Minion{Master: two, MasterFailback: true}, "master:\n  - \"salt1\"\n  - \"salt2\"\nmaster_type: failover\n" +
			"random_master: false\nmaster_failback: true\nmaster_alive_interval: 30\nretry_dns: 0\n" + rest},
		{salt.Minion{MasterType: salt.Disable, ID: "no"}, "master_type: disable\n" + rest + "id: \"no\"\n"},
		{
			salt.Minion{Master: []string{"a.b"}, MasterType: salt.Func, MasterPort: 1, HashType: "SHA512", Config: "x: yes\ny: '1.10'"},
			"x: yes\ny: '1.10'\nmaster: \"a.b\"\nmaster_type: func\nrandom_master: false\nmaster_port: 1\nhash_type: sha512\n",
		},
	} {
		b := saltHost()
		_, err := ensure(t, b, salt.Host{Minion: &test.minion})
		if got, _ := b.ReadFile(minionFile); got != header+test.want || err != nil {
			t.Errorf("%+v gave %v and\n%s", test.minion, err, got)
		}
	}
}

func TestImpossibleCombinationsAreRefused(t *testing.T) {
	two := []string{"a", "b"}
	minion := func(m salt.Minion) salt.Host { return salt.Host{Minion: &m} }
	proxies := func(p salt.Proxies) salt.Host { return salt.Host{Proxies: &p} }
	for want, host := range map[string]salt.Host{
		"master_type can be":       minion(salt.Minion{MasterType: "list"}),
		"needs master_type":        minion(salt.Minion{Master: two, MasterType: salt.Str, MasterFailback: true}),
		"master cannot be set":     minion(salt.Minion{Master: two, MasterType: salt.Disable}),
		"module.function":          minion(salt.Minion{Master: []string{"a.b.c"}, MasterType: salt.Func}),
		"at least two":             minion(salt.Minion{MasterType: salt.Distributed}),
		"write several as a list":  minion(salt.Minion{Master: []string{"a, b"}}),
		"retry_dns to be 0":        minion(salt.Minion{Master: two, Config: "retry_dns: 30"}),
		"interval above 0":         minion(salt.Minion{Master: two, Config: "master_alive_interval: 0"}),
		"a setting of its own":     minion(salt.Minion{Config: "id: x"}),
		"must be a mapping":        minion(salt.Minion{Config: "- x"}),
		"already defined":          minion(salt.Minion{Config: "x: 1\nx: 2"}),
		"is not a port":            minion(salt.Minion{MasterPort: 70000}),
		"hash_type can be":         minion(salt.Minion{HashType: "crc"}),
		"or a version":             minion(salt.Minion{Management: salt.Management{PackageEnsure: "newest"}}),
		"package_ensure is absent": minion(salt.Minion{Management: salt.Management{PackageEnsure: "absent", State: svc.Running}}),
		"need a list":              proxies(salt.Proxies{}),
		"Salt accepts":             proxies(salt.Proxies{Instances: []string{"a/b"}}),
		"they would all take it":   proxies(salt.Proxies{Instances: two, Config: "id: x"}),
		"not among the instances":  proxies(salt.Proxies{Instances: two, InstanceConfig: map[string]salt.Config{"c": "x: 1"}}),
	} {
		if _, err := host.Specs(); !errors.Is(err, svc.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOtherDropIns(t *testing.T) {
	host := salt.Host{
		Minion:  &salt.Minion{Master: []string{"a", "b"}, Config: "grains: {role: db}"},
		Proxies: &salt.Proxies{Instances: []string{"p"}},
	}
	for _, test := range []struct{ path, content, fails, notes string }{
		{path: "minion.d/_schedule.conf", content: "schedule: {}"},
		{path: "minion.d/z.conf", content: "grains: {rack: 1}\nhash_type: sha256"},
		{path: "minion.d/z.conf.bak", content: "master: c"},
		{path: "minion", content: "master: c"},
		{path: "minion.d/a.conf", content: "master_port: 1", notes: "a.conf also sets master_port"},
		{path: "minion.d/a.conf", content: "master: [c]", fails: "a.conf also sets master"},
		{path: "minion.d/z.conf", content: "grains: {role: web}", fails: "z.conf also sets grains:role"},
		{path: "proxy", content: "id: one", fails: "every proxy would take"},
	} {
		b := saltHost()
		b.WriteFile("/etc/salt/"+test.path, test.content)
		report, err := ensure(t, b, host)
		notes := strings.Join(report.Services[0].Notes, " ")
		if (err == nil) != (test.fails == "") || !strings.Contains(fmt.Sprint(err), test.fails) ||
			(notes == "") != (test.notes == "") || !strings.Contains(notes, test.notes) {
			t.Errorf("%+v gave %v and %q", test, err, notes)
		}
	}
}

func TestConfigOfOneProxyRestartsOnlyThatOne(t *testing.T) {
	b := saltHost()
	proxies := salt.Proxies{Instances: []string{"a", "b"}, Master: []string{"localhost"}}
	for _, step := range []struct {
		config      map[string]salt.Config
		actions, on string
	}{
		{nil, "[write enable start] [write enable start]", ""},
		{map[string]salt.Config{"b": "x: 1"}, "[] [write restart]", header + "x: 1\n"},
		{nil, "[] [write restart]", ""},
	} {
		proxies.InstanceConfig = step.config
		report, err := ensure(t, b, salt.Host{Proxies: &proxies})
		got, _ := b.ReadFile("/etc/salt/proxy.d/b/svckit.conf")
		if actions := fmt.Sprint(report.Services[0].Actions, report.Services[1].Actions); actions != step.actions || got != step.on || err != nil {
			t.Errorf("%v gave %s, %q and %v", step.config, actions, got, err)
		}
	}
}

func TestSlowFailureIsSeenByDefault(t *testing.T) {
	b := saltHost()
	b.Inject("salt-proxy", fake.Fault{CrashAfter: 5500 * time.Millisecond})
	if _, err := ensure(t, b, salt.Host{Proxies: &salt.Proxies{Instances: []string{"a"}}}); !errors.Is(err, svc.ErrNotRunning) {
		t.Errorf("got %v", err)
	}
}

func TestManagement(t *testing.T) {
	t.Setenv("container", "test")
	for want, management := range map[string][]salt.Management{
		"[write]":        {{SkipService: true}, {SkipServiceInContainer: true}},
		"[enable start]": {{SkipConfig: true}, {SkipConfig: true, SkipPackage: true, PackageEnsure: "latest"}},
		"[write enable]": {{State: svc.Stopped}},
		"[write start]":  {{Enabled: svc.Off}},
	} {
		for _, m := range management {
			report, err := ensure(t, saltHost(), salt.Host{Minion: &salt.Minion{Management: m}})
			if got := fmt.Sprint(report.Services[0].Actions); got != want || err != nil {
				t.Errorf("%+v gave %s and %v, want %s", m, got, err, want)
			}
		}
	}
}

func TestFakeHostNeverRunsAPackageManager(t *testing.T) {
	if _, err := ensure(t, fake.New(), salt.Host{Minion: &salt.Minion{}}); !errors.Is(err, svc.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func ExampleHost() {
	specs, _ := salt.Host{
		Minion:  &salt.Minion{Master: []string{"salt1", "salt2"}},
		Proxies: &salt.Proxies{Master: []string{"salt1"}, Instances: []string{"edge-1", "edge-2"}, Prune: svc.PruneOwned},
	}.Specs()
	for _, spec := range specs {
		fmt.Println(spec.Name, spec.Instances, *spec.Settle)
	}
	// Output:
	// salt-minion [] 8s
	// salt-proxy [edge-1 edge-2] 8s
}
