//go:build unix

package launchd_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// ensure is one run, with its calls counted afresh.
func (m *mac) ensure(specs ...svc.Spec) svc.Report {
	m.t.Helper()
	m.ResetCalls()
	report, err := svc.New(m.backend).Ensure(m.t.Context(), specs...)
	m.must(err)
	return report
}

func (m *mac) expectNoChange(specs ...svc.Spec) {
	m.t.Helper()
	if report := m.ensure(specs...); report.Changed() || m.changes() != nil {
		m.t.Errorf("it did %q: %+v", m.changes(), report.Services[0])
	}
}

func TestGuardedLoad(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		const label = "com.example.agent"
		spec := svc.Spec{Name: label, IfInstalled: true}
		if result := m.ensure(spec).Services[0]; result.Skipped == "" || m.changes() != nil {
			t.Errorf("without the plist: %+v, %q", result, m.changes())
		}
		_, err := svc.New(m.backend).Ensure(t.Context(), svc.Spec{Name: label})
		expectError(t, err, svc.ErrNotInstalled, "/System/Library/Launch")

		path := m.status(m.install(label, keys{"RunAtLoad": true}, steady, "v1")).Source
		installed, err := m.ReadFile(path)
		m.must(err)
		m.ensure(spec)
		m.expectArgs(label, steady, "v1")
		m.expectNoChange(spec)

		m.Kill(m.Job(label).PID)
		m.ensure(spec)
		m.expectArgs(label, steady, "v1")
		if now, _ := m.ReadFile(path); !bytes.Equal(now, installed) {
			t.Error("the plist was written")
		}

		spec.RestartOn = []string{path}
		m.expectNoChange(spec)
		m.install(label, keys{"RunAtLoad": true}, steady, "v2")
		m.ensure(spec)
		m.expectArgs(label, steady, "v2")
		m.expectNoChange(spec)
	})
}

func TestIdleJobsSatisfyAndFollowTheirDefinition(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		m.install("finishes", keys{"RunAtLoad": true}, finisher)
		m.install("runs-at-load-too", keys{"RunAtLoad": true, "StartInterval": 60}, finisher)
		timer := svc.Spec{Name: "timer", Definition: svc.Definition{Exec: []string{steady, "v1"}}}
		timer.Native.Launchd.StartInterval = 60
		once := svc.Spec{Name: "once", Definition: svc.Definition{Exec: []string{finisher}}}
		once.Native.Launchd.Oneshot = true
		specs := []svc.Spec{timer, once, {Name: "finishes"}, {Name: "runs-at-load-too"}}
		for _, result := range m.ensure(specs...).Services {
			if result.Status.State != svc.Idle {
				t.Errorf("%+v", result)
			}
		}
		m.expectNoChange(specs...)

		timer.Exec[1] = "v2"
		m.ensure(specs...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, _ = m.Run(ctx, "launchctl", "kickstart", m.Job("timer").Domain+"/timer") // its trigger; this may hang
		m.Advance(time.Second)
		m.expectArgs("timer", steady, "v2")
	})
}

func TestFailureHasTheExitStatusAndLog(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		for range 2 { // the second run finds it in a crash loop
			_, err := svc.New(m.backend).Ensure(t.Context(), svc.Spec{Name: "proxy", Definition: svc.Definition{Exec: []string{crasher}}})
			expectError(t, err, svc.ErrNotRunning, "exit status 3")
			expectError(t, err, svc.ErrNotRunning, "no pillar")
		}
	})
}

func proxies(ids ...string) svc.Spec {
	return svc.Spec{Name: "salt-proxy", Instances: ids, Prune: svc.PruneOwned, Definition: svc.Definition{
		Exec: []string{steady, "--proxyid={instance}"}, Restart: svc.RestartAlways, StopTimeout: 30 * time.Second,
	}}
}

func TestCallBudget(t *testing.T) {
	all := variants()
	for _, name := range []string{"modern", "ventura", "legacy", "agent"} {
		t.Run(name, func(t *testing.T) {
			m, spec := newMac(t, all[name]), proxies(numbered(300)...)
			m.ensure(spec)
			if calls := m.Calls(); len(calls) > 10 {
				t.Errorf("a cold run made %d calls: %.60q", len(calls), calls)
			}
			t.Logf("a cold run made %d calls", len(m.Calls()))

			// A job that failed long ago costs no call of its own.
			for _, id := range spec.Instances[:100] {
				m.Kill(m.Job("com.saltstack.salt.proxy." + id).PID)
			}
			m.Advance(time.Hour)
			m.expectNoChange(spec)
			if calls := m.Calls(); len(calls) > 2 {
				t.Errorf("a run with no change made %d calls: %q", len(calls), calls)
			}
		})
	}
}

func TestProxyIsRestartedByNameAndPruned(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	const label = "com.saltstack.salt.proxy.edge-1"
	m.ensure(proxies("edge-1", "edge-2"))
	before := m.Job(label).PID
	m.must(svc.New(m.backend).Service("salt-proxy@edge-1").Restart(t.Context()))
	if m.expectArgs(label, steady, "--proxyid=edge-1"); m.Job(label).PID == before {
		t.Error("it kept its process")
	}
	m.expectNoChange(svc.Spec{Name: "salt-proxy@edge-1"})
	m.expectNoChange(proxies("edge-1", "edge-2"))

	m.do(driver.Disable, driver.Unit{Name: label})
	m.ensure(proxies("edge-2"))
	if ids, _ := m.backend.Instances(t.Context(), "salt-proxy"); !slices.Equal(ids, []string{"edge-2"}) || m.Job(label).Loaded {
		t.Errorf("left: %q, %+v", ids, m.Job(label))
	}
	if result := m.ensure(proxies("edge-1", "edge-2")).Services[0]; slices.Contains(result.Actions, svc.ActionEnable) {
		t.Errorf("the override outlived the job: %v", result.Actions)
	}
}

func TestServiceRestartsItselfOnANewPlist(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		spec := svc.Spec{Name: "updater", Definition: svc.Definition{Exec: []string{steady, "v1"}}}
		m.ensure(spec)
		m.RunInside(m.Job("updater").PID)
		spec.Exec[1] = "v2"
		if actions := m.ensure(spec).Services[0].Actions; !slices.Contains(actions, svc.ActionQueueRestart) {
			t.Errorf("actions: %v", actions)
		}
		m.expectArgs("updater", steady, "v1")
		m.Advance(time.Minute)
		m.expectArgs("updater", steady, "v2")
		m.expectNoChange(spec)
	})
}

func TestForeignLabelIsNotShadowed(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	m.install("vendor", keys{"Label": "worker"}, steady)
	_, err := svc.New(m.backend).Ensure(t.Context(), svc.Spec{Name: "worker", Definition: svc.Definition{Exec: []string{steady}}})
	expectError(t, err, svc.ErrForeign, "vendor.plist")
}

// BenchmarkNoChange leaves out the time that launchctl itself would take.
func BenchmarkNoChange(b *testing.B) {
	for name, spec := range map[string]svc.Spec{
		"installed":     {Name: "com.example.job0"},
		"absent":        {Name: "com.example.absent", IfInstalled: true},
		"300 instances": proxies(numbered(300)...),
	} {
		b.Run(name, func(b *testing.B) {
			m := newMac(b, launchdsim.Options{})
			for i := range 500 {
				m.daemon(fmt.Sprint("com.example.job", i), steady)
			}
			m.ensure(spec)
			for b.Loop() {
				m.ensure(spec)
			}
		})
	}
}

func TestNamingAnInstanceUndoesNothing(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	m.daemon("snmpd", steady)
	spec := svc.Spec{
		Name: "snmpd", Instances: []string{"v6"}, Owner: "ops", Definition: svc.Definition{Args: []string{"-6"}},
		Files: []svc.File{{Path: "/etc/snmpd.conf", Content: "# " + driver.Mark}},
	}
	m.ensure(spec)
	m.expectNoChange(svc.Spec{Name: "snmpd@v6"})
	m.expectNoChange(spec)

	spec.Args = []string{}
	m.ensure(spec)
	m.expectArgs("snmpd.v6", steady)
}
