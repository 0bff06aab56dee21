//go:build unix

package launchd_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/svctest"
)

func TestMain(m *testing.M) {
	svctest.Daemon()
	os.Exit(m.Run())
}

// The programs on every test's Mac.
const (
	steady   = "/opt/bin/steady"
	crasher  = "/opt/bin/crasher"
	finisher = "/opt/bin/finisher"
	stubborn = "/opt/bin/stubborn"
)

type keys = map[string]any

// mac is a simulated Mac, driven through the backend alone.
type mac struct {
	*launchdsim.Sim
	t       testing.TB
	backend *launchd.Backend

	background bool // installed plists must do without a graphical session
}

func newMac(t testing.TB, opts launchdsim.Options) *mac {
	m := &mac{Sim: launchdsim.New(t.TempDir(), opts), t: t}
	m.backend = m.Backend()
	m.program(steady, launchdsim.Behavior{Log: "up", Reloads: true})
	m.program(crasher, launchdsim.Behavior{Log: "no pillar", Exits: true, After: 300 * time.Millisecond, Code: 3})
	m.program(finisher, launchdsim.Behavior{Exits: true, After: 200 * time.Millisecond})
	m.program(stubborn, launchdsim.Behavior{IgnoresTerm: true})
	return m
}

// variants are the dialects, and each answer to what the sources leave open.
func variants() map[string]launchdsim.Options {
	all := map[string]launchdsim.Options{
		"agent":                 {User: true},
		"agent without a login": {User: true, NoGUI: true},
		"lazy start":            {Quirks: launchdsim.Quirks{LazyStart: true}},
		"hanging kickstart":     {Quirks: launchdsim.Quirks{LazyStart: true, KickstartHangs: true}},
		"waiting bootout":       {Quirks: launchdsim.Quirks{BootoutWaits: true}},
		"lingering label":       {Quirks: launchdsim.Quirks{LabelLingers: true}},
		"batch hides errors":    {Quirks: launchdsim.Quirks{BatchHidesErrors: true}},
		"batch stops early":     {Quirks: launchdsim.Quirks{BatchStopsEarly: true}},
		"inert when disabled":   {Quirks: launchdsim.Quirks{DisabledIsInert: true}},
		"new print format":      {Quirks: launchdsim.Quirks{PrintChanged: true}},
	}
	for _, dialect := range launchdsim.Dialects() {
		all[dialect.String()] = launchdsim.Options{Dialect: dialect}
	}
	return all
}

func onEveryMac(t *testing.T, test func(t *testing.T, m *mac)) {
	for name, opts := range variants() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMac(t, opts)
			m.background = opts.NoGUI
			test(t, m)
		})
	}
}

func (m *mac) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// use puts a runner between the backend and the simulator.
func (m *mac) use(runner driver.Runner) {
	opts := m.BackendOptions()
	opts.Runner = runner
	m.backend = launchd.New(opts)
}

func (m *mac) program(path string, behavior launchdsim.Behavior) {
	m.must(m.Program(path, func(launchdsim.Process) launchdsim.Behavior { return behavior }))
}

// install writes a package's plist.
func (m *mac) install(label string, plist keys, argv ...string) driver.Unit {
	m.t.Helper()
	plist["ProgramArguments"] = argv
	if m.background {
		plist["LimitLoadToSessionType"] = "Background"
	}
	_, err := m.Install(label, plist)
	m.must(err)
	return driver.Unit{Name: label}
}

func (m *mac) daemon(label string, argv ...string) driver.Unit {
	return m.install(label, keys{"KeepAlive": true}, argv...)
}

func owned(name string, argv ...string) driver.Unit {
	return driver.Unit{Name: name, Definition: driver.Definition{Exec: argv}}
}

// define renders a unit and writes its files.
func (m *mac) define(unit driver.Unit) driver.Unit {
	m.t.Helper()
	rendering := m.render(unit)
	m.must(rendering.Err)
	m.must(errors.Join(m.backend.Traits().Host.FS.Write(rendering.Files)...))
	unit.ID = rendering.ID
	return unit
}

func (m *mac) render(unit driver.Unit) driver.Rendering {
	return m.backend.Render([]driver.Unit{unit})[0]
}

func (m *mac) try(op driver.Op, unit driver.Unit) error {
	return m.backend.Do(m.t.Context(), op, []driver.Unit{unit})[0]
}

func (m *mac) do(op driver.Op, units ...driver.Unit) {
	m.t.Helper()
	if err := errors.Join(m.backend.Do(m.t.Context(), op, units)...); err != nil {
		m.t.Fatalf("%s: %v", op, err)
	}
}

func (m *mac) status(unit driver.Unit) driver.Status {
	m.t.Helper()
	statuses, err := m.backend.Inspect(m.t.Context(), []driver.Unit{unit}, driver.Full)
	m.must(err)
	return statuses[0]
}

// expect checks a unit's state, followed by whichever of "active" and "disabled" hold.
func (m *mac) expect(unit driver.Unit, want string) driver.Status {
	m.t.Helper()
	status := m.status(unit)
	got := string(status.State)
	if status.Active {
		got += " active"
	}
	if !status.Enabled {
		got += " disabled"
	}
	if got != want {
		m.t.Fatalf("%s is %s, want %s: %+v", unit, got, want, status)
	}
	return status
}

func (m *mac) expectArgs(label string, want ...string) {
	m.t.Helper()
	if got := m.Job(label).Argv; !slices.Equal(got, want) {
		m.t.Fatalf("%s runs %q, want %q", label, got, want)
	}
}

// changes gives the calls that were not queries.
func (m *mac) changes() []string {
	var calls []string
	for _, call := range m.Calls() {
		if !slices.Contains([]string{"print", "print-disabled", "list"}, call[0]) {
			calls = append(calls, strings.Join(call, " "))
		}
	}
	return calls
}

// expectError checks an error's text, and its kind unless that is nil.
func expectError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want %v with %q", err, kind, text)
	}
}

func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint("n", i)
	}
	return ids
}
