//go:build unix

package launchd_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc/driver"
)

var awkwardText = []string{
	"", "two words", " padded ", "<&>\"'", "]]>", "<!-- a -->", "&amp;", "a\nb", "a\r\nb", "\t", "$HOME %i `x`", `\`, "né 日本 😀", "--",
}

// readBack has libplist, an independent parser, convert a plist to binary form.
func readBack(t *testing.T, data []byte) plistfile.Dict {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.plist")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	binary, err := exec.Command(testenv.Tool(t, "plistutil"), "-i", path, "-f", "bin").Output()
	if err != nil || !bytes.HasPrefix(binary, []byte("bplist")) {
		t.Fatalf("plistutil: %v: %s", err, binary)
	}
	dict, err := plistfile.Decode(binary)
	if err != nil {
		t.Fatal(err)
	}
	return dict
}

func (m *mac) plist(unit driver.Unit) []byte {
	m.t.Helper()
	rendering := m.render(unit)
	m.must(rendering.Err)
	if !driver.Marked(rendering.Files[0].Data) {
		m.t.Errorf("no mark in:\n%s", rendering.Files[0].Data)
	}
	return rendering.Files[0].Data
}

func expectKeys(t *testing.T, got plistfile.Dict, want keys) {
	t.Helper()
	for key, value := range want {
		if !reflect.DeepEqual(got[key], value) {
			t.Errorf("%s is %#v, want %#v", key, got[key], value)
		}
	}
}

func TestDefinitionBecomesAPlist(t *testing.T) {
	unit := driver.Unit{Name: "salt-proxy", Instance: "edge-1", Definition: driver.Definition{
		Exec: []string{"/opt/salt/salt-proxy", "--proxyid={instance}"}, User: "salt", Group: "staff", Dir: "/srv/{instance}",
		Env: map[string]string{"ID": "{instance}"}, Restart: driver.RestartAlways, OpenFiles: 4096,
		RestartDelay: 200 * time.Millisecond, StopTimeout: 30 * time.Second,
	}}
	expectKeys(t, readBack(t, newMac(t, launchdsim.Options{}).plist(unit)), keys{
		"Label": "com.saltstack.salt.proxy.edge-1", "ProgramArguments": []any{"/opt/salt/salt-proxy", "--proxyid=edge-1"},
		"UserName": "salt", "GroupName": "staff", "WorkingDirectory": "/srv/edge-1", "EnvironmentVariables": keys{"ID": "edge-1"},
		"RunAtLoad": true, "KeepAlive": true, "ThrottleInterval": uint64(1), "ExitTimeOut": uint64(30),
		"SoftResourceLimits": keys{"NumberOfFiles": uint64(4096)}, "HardResourceLimits": keys{"NumberOfFiles": uint64(4096)},
		"StandardErrorPath": "/var/log/svckit-com.saltstack.salt.proxy.edge-1.log",
	})
}

func TestNativeSettingsBecomeKeys(t *testing.T) {
	unit := owned("report", steady)
	unit.Instance = "a"
	unit.Native.Launchd = driver.LaunchdSettings{
		StartCalendarInterval: []driver.LaunchdCalendar{{Hour: new(3), Minute: new(0)}},
		WatchPaths:            []string{"/in/{instance}"},
		MachServices:          map[string]bool{"report.{instance}": true},
		Sockets:               map[string]driver.LaunchdSocket{"main": {SockPathName: "/var/run/{instance}", SockPathMode: "0660"}},
		SoftResourceLimits:    map[string]int{"Core": 0},
		ProcessType:           "Background", Umask: "027", Nice: 5, StandardOutPath: "/dev/null",
	}
	expectKeys(t, readBack(t, newMac(t, launchdsim.Options{}).plist(unit)), keys{
		"StartCalendarInterval": []any{keys{"Hour": uint64(3), "Minute": uint64(0)}},
		"WatchPaths":            []any{"/in/a"},
		"MachServices":          keys{"report.a": true},
		"Sockets":               keys{"main": keys{"SockPathName": "/var/run/a", "SockPathMode": uint64(0o660)}},
		"SoftResourceLimits":    keys{"Core": uint64(0)},
		"ProcessType":           "Background", "Umask": uint64(0o27), "Nice": uint64(5), "StandardOutPath": "/dev/null",
		"RunAtLoad": nil, "KeepAlive": nil,
	})
}

func TestTextSurvivesAnIndependentParser(t *testing.T) {
	unit := owned("worker", append([]string{steady}, awkwardText...)...)
	unit.Env = map[string]string{"A": strings.Join(awkwardText, "")}
	got := readBack(t, newMac(t, launchdsim.Options{}).plist(unit))
	if !slices.Equal(got.Texts("ProgramArguments"), unit.Exec) || got.Dict("EnvironmentVariables").Text("A") != unit.Env["A"] {
		t.Errorf("%q", got)
	}
}

func FuzzRender(f *testing.F) {
	for _, text := range append(awkwardText, "a\x01", "\uFFFE", "../x", "%41", strings.Repeat("é", 200)) {
		f.Add(text)
	}
	backend := launchd.New(launchd.Options{Root: f.TempDir()})
	f.Fuzz(func(t *testing.T, id string) {
		if !utf8.ValidString(id) {
			t.Skip()
		}
		unit := owned("worker", steady, "{instance}")
		unit.Instance = id
		rendering := backend.Render([]driver.Unit{unit})[0]
		if errors.Is(rendering.Err, driver.ErrInvalid) {
			return
		}
		file := rendering.Files[0]
		got, err := plistfile.Decode(file.Data)
		if err != nil || !slices.Equal(got.Texts("ProgramArguments"), []string{steady, id}) || got.Text("Label") != rendering.ID {
			t.Errorf("%q, %v", got, err)
		}
		if filepath.Dir(file.Path) != "/Library/LaunchDaemons" || len(filepath.Base(file.Path)) > 255 {
			t.Errorf("it goes to %s", file.Path)
		}
	})
}

func TestRefusals(t *testing.T) {
	type native = driver.LaunchdSettings
	for want, settings := range map[string]native{
		`ProcessType is "Fast"`:    {ProcessType: "Fast"},
		"Nice is 40":               {Nice: 40},
		"Hour is 24":               {StartCalendarInterval: []driver.LaunchdCalendar{{Hour: new(24)}}},
		"StartInterval is -1":      {StartInterval: -1},
		`Umask is "999"`:           {Umask: "999"},
		"give an absolute path":    {WatchPaths: []string{"here"}},
		"has an empty path":        {QueueDirectories: []string{""}},
		"to another directory":     {StandardOutPath: "/var/log/{instance}/out"},
		`is "Files"; give one of`:  {HardResourceLimits: map[string]int{"Files": 1}},
		"either SockServiceName":   {Sockets: map[string]driver.LaunchdSocket{"a": {}}},
		"takes no trigger":         {Oneshot: true, StartInterval: 5},
		"the character U+001B":     {AssociatedBundleIdentifiers: []string{"\x1b"}},
		"is for agents, and this ": {LimitLoadToSessionType: []string{"Aqua"}},
	} {
		unit := owned("worker", steady)
		unit.Instance, unit.Native.Launchd = "..", settings
		expectError(t, launchd.New(launchd.Options{Root: t.TempDir()}).Render([]driver.Unit{unit})[0].Err, nil, want)
	}

	m := newMac(t, launchdsim.Options{})
	foreign := m.daemon("foreign", steady)
	foreign.Args = []string{"-v"}
	expectError(t, m.render(foreign).Err, driver.ErrUnsupported, "someone else's")
	foreign.Args, foreign.Native.Launchd.Nice = nil, 1
	expectError(t, m.render(foreign).Err, driver.ErrUnsupported, "someone else's")

	numeric := owned("worker", steady)
	numeric.User = "501"
	expectError(t, m.render(numeric).Err, driver.ErrUnsupported, "by name")
	expectError(t, newMac(t, launchdsim.Options{User: true}).render(numeric).Err, driver.ErrUnsupported, "runs as its user")
}

func instance(name, id string) driver.Unit {
	unit := owned(name, steady, "{instance}")
	unit.Instance = id
	return unit
}

func TestCollisions(t *testing.T) {
	for _, c := range []struct {
		first, second driver.Unit
		want          string
	}{
		{instance("w", "edge"), instance("w", "Edge"), "only in case"},
		{owned("w", steady), owned("W", steady), "only in case"},
		{instance("w", "a.b"), instance("w.a", "b"), "also that of w@a.b"},
		{instance("w", "a"), owned("w.a", steady), "also that of w@a"},
		{owned("w.a", steady), driver.Unit{Name: "w", Instance: "a"}, "also that of w.a"},
	} {
		m := newMac(t, launchdsim.Options{})
		together := m.backend.Render([]driver.Unit{c.first, c.second})
		m.must(together[0].Err)
		expectError(t, together[1].Err, driver.ErrInvalid, c.want)
		m.define(c.first)
		expectError(t, m.render(c.second).Err, driver.ErrInvalid, c.want)
	}
}

func TestInstancesAreFoundAgainWithoutADefinition(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	ids := []string{"007", "a b/c", "core.example.com", "é\"--"}
	for _, id := range ids {
		made := m.define(instance("salt-proxy", id))
		before := m.plist(made)
		bare := m.define(driver.Unit{Name: "salt-proxy", Instance: id})
		if bare.ID != made.ID || !bytes.Equal(m.plist(bare), before) {
			t.Errorf("%q is %s with a definition, and %s without", id, made.ID, bare.ID)
		}
		m.do(driver.Restart, bare)
		m.expectArgs(made.ID, steady, id)
		m.do(driver.Stop, bare)
		m.expect(bare, "stopped")
	}
	m.daemon("com.saltstack.salt.proxy.foreign", steady)
	m.define(owned("com.saltstack.salt.proxy.plain", steady))
	m.define(instance("com.saltstack.salt.proxy.other", "set"))
	if got, err := m.backend.Instances(t.Context(), "salt-proxy"); err != nil || !slices.Equal(got, ids) {
		t.Errorf("the instances are %q, %v", got, err)
	}
}

func TestInstanceOfAnInstalledPlist(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	unit := driver.Unit{Name: "snmpd", Instance: "v6"}
	if r := m.render(unit); !errors.Is(r.Err, driver.ErrNotInstalled) || r.ID != "snmpd.v6" {
		t.Errorf("without the template: %+v", r)
	}

	template := keys{"KeepAlive": true, "Disabled": true, "Nice": 3, "EnvironmentVariables": keys{"A": "1"}}
	m.install("snmpd", template, steady, "-f")
	plain := m.define(driver.Unit{Name: "snmpd", Instance: "plain"})
	unit.Args, unit.Env, unit.Restart = []string{"id={instance}"}, map[string]string{"B": "2"}, driver.RestartNever
	expectKeys(t, readBack(t, m.plist(unit)), keys{
		"Label": "snmpd.v6", "ProgramArguments": []any{steady, "-f", "id=v6"}, "Nice": uint64(3),
		"EnvironmentVariables": keys{"A": "1", "B": "2"}, "Disabled": nil, "KeepAlive": nil, "RunAtLoad": true,
	})

	m.define(unit)
	m.install("snmpd", template, steady, "-upgraded")
	m.do(driver.Start, m.define(plain), m.define(driver.Unit{Name: "snmpd", Instance: "v6"}))
	m.expectArgs("snmpd.plain", steady, "-upgraded")
	m.expectArgs("snmpd.v6", steady, "-f", "id=v6")
	m.do(driver.Restart, m.define(driver.Unit{Name: "snmpd", Instance: "v6", Definition: driver.Definition{Args: []string{}}}))
	m.expectArgs("snmpd.v6", steady, "-upgraded")

	m.must(os.Chmod(m.Path("/Library/LaunchDaemons/snmpd.plist"), 0o600))
	if mode := m.render(unit).Files[0].Mode; mode != 0o600 {
		t.Errorf("the copy of a private plist has mode %v", mode)
	}
	m.install("snmpd", keys{"Sockets": keys{}}, steady)
	expectError(t, m.render(unit).Err, driver.ErrUnsupported, "Sockets")
}

func TestEnvFileIsReadAtEachStart(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	unit := owned("worker", steady, "a b")
	unit.EnvFile = "/etc/worker.env"
	m.do(driver.Start, m.define(unit))
	m.expect(unit, "failed active")
	if lines, _ := m.logs(unit, 1); !slices.Equal(lines, []string{"/etc/worker.env: cannot read the environment file"}) {
		t.Errorf("the log says %q", lines)
	}

	m.must(m.WriteFile(unit.EnvFile, []byte("TOKEN=hunter2\n"), 0o600))
	m.do(driver.Restart, unit)
	m.expectArgs("worker", steady, "a b")
	if !slices.Contains(m.Job("worker").Env, "TOKEN=hunter2") || bytes.Contains(m.plist(unit), []byte("hunter2")) {
		t.Errorf("environment %q, plist:\n%s", m.Job("worker").Env, m.plist(unit))
	}
}
