package svc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func TestRolloutOrder(t *testing.T) {
	for _, test := range []struct {
		batch svc.Batch
		want  string
	}{
		{svc.Batch{}, "start 7, restart 1, restart 2 3, restart 4 5, restart 6 8"},
		{svc.Batch{Count: 4}, "start 7, restart 1, restart 2 3 4 5, restart 6 8"},
		{svc.Batch{Percent: 100}, "start 7, restart 1, restart 2 3 4 5 6 8"},
	} {
		b := newBench(t, "work")
		b.ensure(workers(8, "one"))
		b.Kill("work@7")
		var steps []string
		b.Manager = svc.New(b.Backend, svc.WithProgress(func(p svc.Progress) {
			if strings.HasSuffix(p.Step, "start") {
				steps = append(steps, p.Step+" "+strings.ReplaceAll(strings.Join(p.Services, " "), "work@", ""))
			}
		}))
		spec := workers(8, "two")
		spec.Batch = test.batch
		b.ensure(spec)
		b.want(strings.Join(steps, ", "), test.want)
	}
}

func TestBadConfigDisturbsOneOfAHundred(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work")
	b.ensure(workers(100, "good"))
	for range 3 {
		before := b.pids()
		report, err := b.Ensure(t.Context(), workers(100, "bad"))
		b.wantError(err, "work@1: failed to stay up: exit status 3", "bad config")
		b.want(fmt.Sprint(changedPIDs(before, b.pids()), len(b.pids()), b.content(configPath)), "[work@1] 100good")
		b.want(report.Services[1].Skipped, "the change was rolled back when work@1 failed")
	}
}

func TestLateFailureRollsBackEarlierBatchesAndGoesFirstNextTime(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work@4")
	b.ensure(workers(8, "good"))
	for _, want := range []string{"[work@1 work@2 work@3 work@4 work@5]", "[work@4]"} {
		before := b.pids()
		_, err := b.Ensure(t.Context(), workers(8, "bad"))
		b.wantError(err, "work@4")
		b.want(fmt.Sprint(changedPIDs(before, b.pids())), want)
	}
}

func TestCrashAfterItsOwnWindowStillStopsTheRollout(t *testing.T) {
	b := newBench(t, "work")
	b.Inject("work", fake.Fault{CrashAfter: 1500 * time.Millisecond, IfFile: configPath, Contains: "bad"})
	b.ensure(workers(8, "good"))
	before := b.pids()
	_, err := b.Ensure(t.Context(), workers(8, "bad"))
	b.wantError(err, "work@1")
	b.want(fmt.Sprint(changedPIDs(before, b.pids()), b.content(configPath)), "[work@1 work@2 work@3]good")
}

func TestBrokenInstanceDoesNotHoldUpTheOthers(t *testing.T) {
	b := newBench(t, "work")
	b.Inject("work@2", fake.Fault{StartFails: true})
	for _, config := range []string{"one", "two"} {
		before := b.pids()
		_, err := b.Ensure(t.Context(), workers(4, config))
		b.wantError(err, "work@2")
		b.want(fmt.Sprint(len(changedPIDs(before, b.pids())) == len(before), len(b.pids()), b.content(configPath)), "true 3"+config)
	}
}

// If no restart can succeed, each new try must not take one more instance.
func TestOutageNeverCostsMoreThanOneInstance(t *testing.T) {
	b := newBench(t, "work")
	b.ensure(workers(4, "one"))
	b.Inject("work", fake.Fault{StartFails: true})
	for range 5 {
		_, err := b.Ensure(t.Context(), workers(4, "two"))
		b.wantError(err, "work@1", "on the earlier files")
	}
	b.want(fmt.Sprint(len(b.pids())), "3")
}

func TestBadWatchedFileStopsAtOneAndStaysPending(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work")
	spec := svc.Spec{Name: "work", Instances: numbered(3), RestartOn: []string{configPath}}
	b.WriteFile(configPath, "good")
	b.ensure(spec)
	before := b.pids()
	b.WriteFile(configPath, "bad")
	for range 3 {
		report, err := b.Ensure(t.Context(), spec)
		b.wantError(err, "work@1")
		b.want(fmt.Sprint(changedPIDs(before, b.pids()), report.Services[2].PendingRestart, b.content(configPath)), "[work@1] truebad")
	}
	b.WriteFile(configPath, "better")
	b.want(b.ensure(spec), "work@1[start] work@2[restart] work@3[restart]")
}

func TestFailedCheckRestartsNothing(t *testing.T) {
	b := newBench(t, "work")
	b.Inject("work", fake.Fault{CheckFails: true, Log: "line 3: unknown key", IfFile: configPath, Contains: "bad"})
	b.ensure(workers(2, "good"))
	before, spec := b.pids(), workers(2, "bad")
	spec.Check = []string{"work", "--check"}
	report, err := b.Ensure(t.Context(), spec)
	b.wantError(err, "check failed", "line 3")
	b.want(fmt.Sprint(changedPIDs(before, b.pids()), report.Changed(), b.content(configPath)), "[] falsegood")
}

func TestProbes(t *testing.T) {
	b := newBench(t, "work")
	b.Inject("work", fake.Fault{NotReady: true, IfFile: configPath, Contains: "bad"})
	good, bad := workers(2, "good"), workers(2, "bad")
	good.Ready = &svc.Probe{TCP: "localhost:80{instance}"}
	bad.Ready = good.Ready
	b.ensure(good)
	if _, err := b.Ensure(t.Context(), bad); !errors.Is(err, svc.ErrNotReady) || b.content(configPath) != "good" {
		t.Errorf("a change that is never ready gave %v", err)
	}

	b.Inject("work@2", fake.Fault{NotReady: true})
	if err := b.Service("work@2").Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	if report, err := b.Ensure(t.Context(), good); !errors.Is(err, svc.ErrNotReady) || report.Changed() {
		t.Errorf("a run without changes gave %s and %v", summary(report), err)
	}
}

func TestFirstInstallIsNotRolledBack(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work")
	_, err := b.Ensure(t.Context(), workers(2, "bad"))
	b.wantError(err, "work@1", "work@2")
	b.want(b.content(configPath), "bad")
}

func TestCrashLoopIsFoundWhicheverWayItIsCaught(t *testing.T) {
	for _, after := range []time.Duration{12500 * time.Millisecond, 16500 * time.Millisecond} { // running; waiting
		b := newBench(t)
		b.Inject("slow", fake.Fault{CrashAfter: 5 * time.Second})
		b.ensure(owned("slow"))
		b.Advance(after)
		if _, err := b.Ensure(t.Context(), owned("slow")); !errors.Is(err, svc.ErrNotRunning) {
			t.Errorf("after %v: got %v", after, err)
		}
	}
}

func TestOneRespawnLongAgoIsHealthy(t *testing.T) {
	b := newBench(t)
	b.ensure(owned("agent"))
	b.Kill("agent")
	b.Advance(time.Hour)
	b.want(b.ensure(owned("agent")), "agent[]")
}

func TestRunningServiceIsAdoptedAndThenTracked(t *testing.T) {
	b := newBench(t, "work")
	b.WriteFile(configPath, "one")
	b.ensure(svc.Spec{Name: "work"})
	spec := svc.Spec{Name: "work", RestartOn: []string{configPath}}
	b.want(b.ensure(spec), "work[]")
	b.WriteFile(configPath, "two")
	b.want(b.ensure(svc.Spec{Name: "work"}), "work[]") // naming it neither restarts nor forgets
	b.want(b.ensure(spec), "work[restart]")
}

func TestWatchingWhatAnotherSpecWrites(t *testing.T) {
	b := newBench(t, "web", "certs")
	b.ensure(svc.Spec{Name: "web"})
	specs := []svc.Spec{
		{Name: "web", RestartOn: []string{"/etc/ssl"}},
		{Name: "certs", Files: []svc.File{{Path: "/etc/ssl/web.pem", Content: "new"}}},
	}
	planned, _ := b.Plan(t.Context(), specs...)
	b.want(summary(planned), "web[restart] certs[write enable start]")
	b.want(b.ensure(specs...), summary(planned))
	b.want(b.ensure(specs...), "web[] certs[]")
}

func TestRestartRollsAndCanLeaveStoppedOnesAlone(t *testing.T) {
	b := newBench(t, "work")
	spec := svc.Spec{Name: "work", Instances: numbered(3)}
	b.ensure(spec)
	b.ensure(svc.Spec{Name: "work@2", State: svc.Stopped})
	spec.State = svc.Keep
	report, _ := b.Restart(t.Context(), spec)
	b.want(summary(report), "work@1[restart] work@2[] work@3[restart]")
}

// inside is a backend whose caller runs inside the service "agent", and whose
// queued restarts wait for the test.
type inside struct {
	*fake.Backend
	queued int
}

func (i *inside) Inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	statuses, err := i.Backend.Inspect(ctx, units, depth)
	for n := range statuses {
		statuses[n].Self = depth == driver.Full && units[n].Name == "agent"
	}
	return statuses, err
}

func (i *inside) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	if op == driver.QueueRestart {
		i.queued++
		return make([]error, len(units))
	}
	return i.Backend.Do(ctx, op, units)
}

func TestOwnRestartIsQueuedLastAndOnlyAgainIfLost(t *testing.T) {
	b := newBench(t)
	later := owned("later", "two")
	later.After = []string{"agent"}
	b.ensure(owned("agent", "one"), owned("later", "one"))
	var last string
	backend := &inside{Backend: b.Backend}
	b.Manager = svc.New(backend, svc.WithProgress(func(p svc.Progress) { last = p.Step }))

	b.want(b.ensure(owned("agent", "two"), later), "agent[write refresh queue-restart] later[write refresh restart]")
	b.want(last, "queue-restart")
	b.want(b.ensure(owned("agent", "two")), "agent[]")
	b.Advance(time.Hour)
	b.want(b.ensure(owned("agent", "two")), "agent[queue-restart]")

	b.Do(t.Context(), driver.Restart, []driver.Unit{{Name: "agent"}})
	b.Advance(time.Hour)
	b.want(fmt.Sprint(b.ensure(owned("agent", "two")), backend.queued), "agent[]2")
}

func TestFileThatChangesDuringARunStillRestarts(t *testing.T) {
	for _, config := range []string{"two", "bad"} {
		b := newBench(t, "work", "web", "old")
		b.crashOnBad("work")
		web := svc.Spec{Name: "web", RestartOn: []string{certPath}}
		b.ensure(workers(1, "one"), web, svc.Spec{Name: "old"})
		meddled := svc.New(b.Backend, svc.WithProgress(func(p svc.Progress) {
			if p.Step == "stop" {
				b.WriteFile(certPath, "renewed")
			}
		}))
		_, _ = meddled.Ensure(t.Context(), workers(1, config), web, svc.Spec{Name: "old", State: svc.Stopped})
		b.want(b.ensure(web), "web[restart]")
	}
}

func TestUnreadyInstanceDoesNotHoldUpAGoodChangeOrHideABadOne(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work")
	b.Inject("work@1", fake.Fault{NotReady: true})
	b.ensure(workers(4, "one"))
	for _, step := range []struct{ config, want string }{{"two", "[work@1 work@2 work@3 work@4]two"}, {"bad", "[work@2]two"}} {
		before, spec := b.pids(), workers(4, step.config)
		spec.Ready = &svc.Probe{TCP: "localhost:1"}
		_, err := b.Ensure(t.Context(), spec)
		b.wantError(err, "work@")
		b.want(fmt.Sprint(changedPIDs(before, b.pids()), b.content(configPath)), step.want)
		if step.config == "two" {
			again, _ := b.Ensure(t.Context(), spec)
			b.want(summary(again), "work@1[] work@2[] work@3[] work@4[]")
		}
	}
}

func TestBadChangeWithANewInstanceKeepsToThatOne(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work")
	b.ensure(workers(2, "good"))
	before := b.pids()
	for range 2 {
		_, err := b.Ensure(t.Context(), workers(3, "bad"))
		b.wantError(err, "work@3")
	}
	b.want(fmt.Sprint(changedPIDs(before, b.pids())), "[]")
}

func TestWatchingNeitherSkipsNorMakesACircle(t *testing.T) {
	b := newBench(t, "front", "app")
	front := svc.Spec{Name: "front", RestartOn: []string{"/etc/front.d"}}
	app := svc.Spec{Name: "app", Files: []svc.File{{Path: "/etc/front.d/app", Content: "one"}}}
	b.Inject("app", fake.Fault{StartFails: true})
	report, _ := b.Ensure(t.Context(), front, app)
	b.want(summary(report), "front[enable start] app[write enable start]")

	b.Inject("app", fake.Fault{})
	app.After, app.Files[0].Content = []string{"front"}, "two"
	b.want(b.ensure(front, app)+" "+b.ensure(front, app), "front[] app[write start] front[restart] app[]")
}

func TestRefusedStepIsNoChange(t *testing.T) {
	b := newBench(t, "work")
	b.ensure(workers(1, "one"))
	b.Inject("work", fake.Fault{Denied: true})
	report, err := b.Ensure(t.Context(), workers(1, "two"))
	b.wantError(err, "cannot restart")
	b.want(fmt.Sprint(report.Changed(), report.Services[0].PendingRestart, report.Services[0].Files), "false false []")
}

func TestRollbackIsNotJudgedByAProbeThatCameWithTheChange(t *testing.T) {
	b := newBench(t, "work")
	b.Inject("work", fake.Fault{NotReady: true})
	b.ensure(workers(1, "one"))
	spec := workers(1, "two")
	spec.Ready = &svc.Probe{TCP: "localhost:2"}
	_, err := b.Ensure(t.Context(), spec)
	b.want(fmt.Sprint(err), "work@1: not ready: the probe got no answer")
	b.want(b.ensure(workers(1, "one")), "work@1[]")
}

func TestYoungServicesShareOneWindowWhateverTheirOrder(t *testing.T) {
	b := newBench(t, "c")
	specs := []svc.Spec{owned("a"), owned("b")}
	specs[1].After = []string{"a"}
	b.Inject("b", fake.Fault{CrashAfter: 900 * time.Millisecond})
	if _, err := svc.New(b.Backend, svc.WithSettle(0)).Ensure(t.Context(), specs...); err != nil {
		t.Fatal(err)
	}
	clock := b.Traits().Host.Clock
	before := clock.Now()
	// A record to write makes the run look closely, and so learn their age.
	specs[0].RestartOn = []string{certPath}
	_, err := b.Ensure(t.Context(), specs...)
	b.wantError(err, "b: failed to stay up")
	b.want(clock.Now().Sub(before).String(), "1s")
}

func TestInterruptedRollbackStillPutsEveryInstanceBack(t *testing.T) {
	b := newBench(t, "work")
	b.crashOnBad("work@4")
	b.ensure(workers(8, "good"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var onBad map[string]int
	_, err := svc.New(b.Backend, svc.WithProgress(func(p svc.Progress) {
		if p.Step == "rollback" {
			onBad = b.pids()
			cancel()
		}
	})).Ensure(ctx, workers(8, "bad"))
	b.wantError(err, "work@4", "the next run resumes it")
	b.want(fmt.Sprint(changedPIDs(onBad, b.pids()), len(b.pids()), b.content(configPath)), "[work@1 work@2 work@3 work@5] 8good")
}
