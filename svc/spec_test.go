package svc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func TestBadRequestsAreRefusedWhole(t *testing.T) {
	type def = svc.Definition
	one, file := []string{"1"}, []svc.File{{Path: "/etc/x"}}
	for want, specs := range map[string][]svc.Spec{
		"needs a name":               {{}},
		"cannot hold '/'":            {{Name: "../a"}},
		"cannot begin with '-'":      {{Name: "-a"}},
		"template cannot run":        {{Name: "a@"}},
		"cannot have instances":      {{Name: "a@1", Instances: one}},
		"asked for twice":            {{Name: "a@1"}, {Name: "a", Instances: one}},
		"listed twice":               {{Name: "a", Instances: []string{"1", "1"}}},
		"id is empty":                {{Name: "a", Instances: []string{""}}},
		"not text":                   {{Name: "a", Instances: []string{"\xff"}}},
		"cannot be asked for":        {{Name: "a", State: svc.Failed}},
		"cannot be enabled":          {{Name: "a", State: svc.Masked, Enabled: svc.On}},
		"give an empty list":         {{Name: "a", Prune: svc.PruneOwned}},
		"absolute path of":           {{Name: "a", Definition: def{Exec: []string{"sleep 1"}}}},
		"has no instances":           {owned("a", "{instance}")},
		"environment variable":       {{Name: "a", Definition: def{Env: map[string]string{"a-b": ""}}}},
		"restart policy":             {{Name: "a", Definition: def{Restart: "sometimes"}}},
		"a after b after a":          {{Name: "a", After: []string{"b"}}, {Name: "b", After: []string{"a"}}},
		"not among the services":     {{Name: "a", After: []string{"b"}}},
		"a also writes /etc/x":       {{Name: "a", Files: file}, {Name: "b", Files: []svc.File{{Path: "/etc/./x"}}}},
		"written twice":              {{Name: "a", Files: append(file, file...)}},
		"cannot hold /etc/x/y":       {{Name: "a", Files: append(file, svc.File{Path: "/etc/x/y"})}},
		"its path needs {instance}":  {{Name: "a", Instances: one, Files: []svc.File{{Path: "/x", Content: "{instance}"}}}},
		"cannot be part of the path": {{Name: "a", Instances: []string{".."}, Files: []svc.File{{Path: "/etc/{instance}/x"}}}},
		"the source of":              {{Name: "a", Files: []svc.File{{Path: "/x", Source: t.TempDir()}}}},
		"read as an option":          {{Name: "a", Instances: []string{"--help"}, Check: []string{"a", "{instance}"}}},
		"exactly one of":             {{Name: "a", Ready: &svc.Probe{}}},
		"HOST:PORT":                  {{Name: "a", Ready: &svc.Probe{TCP: "80"}}},
		"the limit is":               {{Name: "a", Instances: make([]string, svc.MaxServices)}},
	} {
		b := newBench(t)
		_, err := b.Ensure(t.Context(), append([]svc.Spec{owned("good")}, specs...)...)
		b.wantError(err, want)
		if !errors.Is(err, svc.ErrInvalid) || len(b.Calls())+len(b.Files()) > 0 {
			t.Errorf("%s: got %v, %v and %v", want, err, b.Calls(), b.Files())
		}
	}
}

func TestPerBackendNameAndDefinition(t *testing.T) {
	b := newBench(t)
	spec := owned("agent")
	spec.Names = map[string]string{"fake": "com.example.agent", "rcd": "no"}
	spec.Definitions = map[string]svc.Definition{"fake": {Exec: []string{"/opt/agent"}}}
	b.want(b.ensure(spec), "agent[write refresh enable start]")
	b.want(fmt.Sprint(b.Processes()[0].Name, b.Processes()[0].Argv), "com.example.agent[/opt/agent]")
}

func TestFaultsHaveTheirErrors(t *testing.T) {
	for fault, want := range map[fake.Fault]error{
		{StartFails: true}: svc.ErrNotRunning,
		{Hangs: true}:      context.DeadlineExceeded,
		{Denied: true}:     svc.ErrPermission,
	} {
		b := newBench(t, "a", "b", "c", "d")
		b.Inject("a", fault)
		report, err := b.Ensure(t.Context(),
			svc.Spec{Name: "d", After: []string{"c"}}, svc.Spec{Name: "c", After: []string{"a"}}, svc.Spec{Name: "b"}, svc.Spec{Name: "a"})
		if !errors.Is(err, want) || report.Services[0].Skipped == "" {
			t.Errorf("%+v gave %v", fault, err)
		}
		b.want(fmt.Sprint(changedPIDs(b.pids(), nil)), "[b]")
	}
}

// cancelling ends a context at a given call to the manager.
type cancelling struct {
	*fake.Backend
	calls  int
	cancel func()
}

func (c *cancelling) count() {
	if c.calls--; c.calls == 0 {
		c.cancel()
	}
}

func (c *cancelling) Inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	c.count()
	return c.Backend.Inspect(ctx, units, depth)
}

func (c *cancelling) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	c.count()
	return c.Backend.Do(ctx, op, units)
}

func TestCancellationAtAnyCallIsReportedAndResumed(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for _, config := range []string{"two", "bad"} {
		for point := 1; ; point++ {
			b := newBench(t, "work")
			b.crashOnBad("work")
			b.ensure(workers(4, "one"))
			before := b.pids()
			ctx, cancel := context.WithCancel(t.Context())
			backend := &cancelling{b.Backend, point, cancel}
			report, err := svc.New(backend).Ensure(ctx, workers(4, config))
			cancel()
			if backend.calls > 0 {
				break
			}
			for _, result := range report.Services {
				if result.Err == nil && result.Skipped == "" && b.pids()[result.Name] == before[result.Name] {
					t.Errorf("call %d: %s was not restarted, and the report does not say so", point, result.Name)
				}
			}
			if !errors.Is(err, context.Canceled) {
				t.Errorf("call %d: got %v", point, err)
			}
			_, err = b.Ensure(t.Context(), workers(4, config))
			got := fmt.Sprint(err == nil, len(b.pids()), len(changedPIDs(before, b.pids())), b.content(configPath))
			b.want(got, map[string]string{"two": "true 4 4two", "bad": "false 4 1one"}[config])
		}
	}
}

// fakePackage brings a service, which its install script starts.
type fakePackage struct {
	b          bench
	have, want *string
}

func (p fakePackage) String() string { return "package web" }

func (p fakePackage) Check(context.Context, driver.Host, bool) (svc.Finding, error) {
	return svc.Finding{Met: *p.have == *p.want, Version: *p.have}, nil
}

func (p fakePackage) Meet(ctx context.Context, _ driver.Host) error {
	*p.have = *p.want
	p.b.Add("web")
	p.b.Add("web-helper")
	return p.b.Do(ctx, driver.Start, []driver.Unit{{Name: "web"}})[0]
}

func TestPrerequisiteComesFirstAndItsChangeRestarts(t *testing.T) {
	b := newBench(t)
	have, want := "", "1"
	spec := withFile(svc.File{Path: sitePath, Content: "ours"})
	spec.Requires = []svc.Prerequisite{fakePackage{b, &have, &want}}
	specs := []svc.Spec{spec, {Name: "web-helper"}}
	for _, step := range []struct{ have, want, actions string }{
		{"", "1", "web[install write enable start] web-helper[enable start]"},
		{"1", "1", "web[] web-helper[]"},
		{"1", "2", "web[install restart] web-helper[]"},
		{"3", "3", "web[restart] web-helper[]"}, // someone else upgraded it
	} {
		have, want = step.have, step.want
		planned, _ := b.Plan(t.Context(), specs...)
		b.want(summary(planned), step.actions)
		b.want(b.ensure(specs...), step.actions)
	}
	if calls := fmt.Sprint(b.Calls()); !strings.HasPrefix(calls, "[start web stop web enable") {
		t.Errorf("what the package started was not stopped before its config came: %s", calls)
	}
}

func TestIgnoredServiceIsNeverRestarted(t *testing.T) {
	b := newBench(t, "web")
	b.ensure(svc.Spec{Name: "web"})
	spec := withFile(svc.File{Path: sitePath, Content: "ours"})
	spec.State = svc.Ignore
	b.want(b.ensure(spec)+b.ensure(spec), "web[write]web[]")
	spec.State = svc.Running
	b.want(b.ensure(spec), "web[restart]")
}
