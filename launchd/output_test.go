package launchd

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/svc/driver"
)

func recorded(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.Corpus(t), "launchd", "outputs", name+".txt"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func code(n int) *driver.Exit { return &driver.Exit{Code: n} }

func same(t *testing.T, name string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", name, got, want)
	}
}

func TestRecordedServices(t *testing.T) {
	wazuh := "/Library/LaunchDaemons/com.wazuh.agent.plist"
	for name, want := range map[string]row{
		"daemon-running-2023":       {pid: 928, state: "running", runs: 1, path: "/System/Library/LaunchDaemons/com.apple.akd.plist"},
		"exited-2026":               {exit: code(0), state: "not running", runs: 1, path: "(submitted by smd.321)"},
		"never-ran-2026":            {state: "not running", path: "/System/Library/LaunchAgents/com.apple.enhancedloggingd.plist"},
		"oneshot-done-2024.partial": {exit: code(0), state: "not running", runs: 1, path: "/Library/LaunchDaemons/org.nixos.activate-system.plist"},
		"running-10.12.partial":     {pid: 3318, exit: code(0), state: "running", runs: 2, path: wazuh},
		"running-10.14.partial":     {pid: 1486, exit: code(0), state: "running", runs: 3, path: wazuh},
		"running-2026":              {pid: 98634, state: "running", runs: 1, path: "(submitted by smd.93299)"},
		"spawn-scheduled.partial":   {exit: code(78), state: stateRespawning, runs: 2},
	} {
		same(t, name, parseService(recorded(t, "print-service-"+name)), want)
	}
}

func TestRecordedTables(t *testing.T) {
	rows, ok := parseDomain(recorded(t, "print-domain-system-2023"))
	same(t, "domain", []any{rows, ok},
		[]any{map[string]row{"com.apple.lskdd": {}, "com.apple.runningboardd": {pid: 184}, "com.apple.relatived": {}}, true})
	same(t, "row", parseRows([]string{recorded(t, "print-domain-row-2017")}), map[string]row{"homebrew.mxcl.ntp": {pid: 90549}})
	same(t, "list", parseList(recorded(t, "list-inspec")), map[string]row{
		"org.openbsd.ssh-agent": {pid: 2892}, "com.apple.FilesystemUI": {}, "org.example.killed-agent": {exit: &driver.Exit{Signal: 15}},
	})
	same(t, "failed once", parseList(recorded(t, "list-row-running-after-failure")),
		map[string]row{"homebrew.mxcl.spotifyd": {pid: 5150, exit: code(101)}})
	same(t, "failed", parseList(recorded(t, "list-rows-2016"))["homebrew.mxcl.postgresql"], row{exit: code(78)})
}

func TestRecordedOverrides(t *testing.T) {
	for _, c := range []struct {
		output string
		count  int
		some   map[string]bool
	}{
		{recorded(t, "print-disabled-true-false-2021"), 15, map[string]bool{"com.docker.helper": false, "com.apple.Siri.agent": true}},
		{recorded(t, "print-disabled-words-2023"), 2, map[string]bool{"org.nixos.nix-daemon": true}},
		{recorded(t, "print-domain-system-2023"), 3, map[string]bool{"com.apple.ftpd": true}},
		{"disabled services = {\n" + recorded(t, "print-disabled-rows-26") + "}", 2, map[string]bool{"com.docker.helper": false}},
	} {
		got, ok := parseOverrides(c.output)
		same(t, "count", []any{len(got), ok}, []any{c.count, true})
		maps.DeleteFunc(got, func(label string, _ bool) bool { _, named := c.some[label]; return !named })
		same(t, "overrides", got, c.some)
	}
}

func TestUnusualRows(t *testing.T) {
	rows, _ := parseDomain("services = {\n 0 (pe) a\n 0 -9 with space\n 7 ??? b\n}\n")
	same(t, "rows", rows, map[string]row{"a": {}, "with space": {exit: &driver.Exit{Signal: 9}}, "b": {pid: 7}})

	output := "a = {\n\tstate = not running\n\targuments = {\n\t\tpid = 5\n\t\t}\nstate = running\n\t}\n\tlast terminating signal = Killed: 9\n}\n"
	same(t, "service", parseService(output), row{state: "not running", exit: &driver.Exit{Signal: 9}})
}

func TestUnknownFormatsAreNotTakenForEmpty(t *testing.T) {
	for _, output := range []string{"", "system = {\n}", "services = {\n 1 0 cut.short", "services = {\n a => 1\n}"} {
		if rows, ok := parseDomain(output); ok {
			t.Errorf("%q gave %v", output, rows)
		}
	}
	if overrides, ok := parseOverrides("disabled services = {\n\"a\" => off\n}"); ok {
		t.Errorf("a third spelling gave %v", overrides)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("system = {\n\tservices = {\n\t\t1 - a\n\t}\n\tdisabled services = {\n\t\t\"a\" => true\n\t}\n}")
	f.Add("a = {\n\tpid = 1\n\tlast exit code = 78: EX_CONFIG\n\tlast terminating signal = \n}")
	f.Add("  1  0 Mon Mar  2 09:00:00 2026\n")
	f.Fuzz(func(t *testing.T, output string) {
		rows, _ := parseDomain(output)
		maps.Copy(rows, parseList(output))
		for label, r := range rows {
			if label == "" || r.pid < 0 || !strings.Contains(output, label) {
				t.Errorf("%q: %+v", label, r)
			}
		}
		parseOverrides(output)
		parseService(output)
		parseProcesses(output)
	})
}
