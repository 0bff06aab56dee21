package svc_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// watched is a Watch that runs in a bubble, where time passes at once.
type watched struct {
	bench
	mu    sync.Mutex
	specs []svc.Spec
	err   error
	log   strings.Builder
}

func (w *watched) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *watched) load() ([]svc.Spec, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.specs, w.err
}

func (w *watched) edit(err error, specs ...svc.Spec) {
	w.mu.Lock()
	w.specs, w.err = specs, err
	w.mu.Unlock()
	w.pass(2 * time.Second)
}

func (w *watched) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *watched) count(op driver.Op, name string) int {
	return len(slices.DeleteFunc(w.Calls(), func(call fake.Call) bool { return call != fake.Call{Op: op, Name: name} }))
}

func watch(t *testing.T, spec svc.Spec, scenario func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{bench: newBench(t, "work"), specs: []svc.Spec{spec}}
		w.crashOnBad("work")
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- w.Watch(ctx, w.load, slog.New(slog.NewTextHandler(w, nil))) }()
		synctest.Wait()
		scenario(w)
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}

func TestWatchBringsBackWhatDies(t *testing.T) {
	watch(t, workers(3, "one"), func(w *watched) {
		for range 3 {
			w.Kill("work@2")
			w.pass(2 * time.Second)
			w.want(fmt.Sprint(len(w.pids())), "3")
		}
		calls := len(w.Calls())
		w.pass(time.Hour)
		w.want(fmt.Sprint(len(w.Calls())), fmt.Sprint(calls))
	})
}

func TestWatchBacksOffAndStillMindsTheOthers(t *testing.T) {
	watch(t, workers(3, "one"), func(w *watched) {
		w.Inject("work@1", fake.Fault{StartFails: true})
		w.Kill("work@1")
		w.pass(10 * time.Minute)
		if starts := w.count(driver.Start, "work@1"); starts < 10 || starts > 20 {
			w.Errorf("%d starts in ten minutes", starts)
		}
		w.Kill("work@2")
		w.pass(2 * time.Second)
		w.want(fmt.Sprint(len(w.pids())), "2")

		w.Inject("work@1", fake.Fault{})
		w.pass(time.Minute)
		w.want(fmt.Sprint(len(w.pids())), "3")
	})
}

func TestWatchAppliesEditsAndKeepsTheLastGoodSpecs(t *testing.T) {
	watch(t, workers(1, "one"), func(w *watched) {
		w.edit(nil, workers(2, "two"))
		w.want(fmt.Sprint(len(w.pids()), w.content(configPath)), "2two")

		w.edit(errors.New("line 3: half saved"))
		w.edit(nil, svc.Spec{Name: "../bad"})
		w.Kill("work@2")
		w.pass(time.Minute)
		w.want(fmt.Sprint(len(w.pids()), strings.Count(w.log.String(), "keeping the last good specs")), "2 2")
	})
}

func TestWatchDoesNotRetryARolledBackChange(t *testing.T) {
	watch(t, workers(3, "one"), func(w *watched) {
		w.edit(nil, workers(3, "bad"))
		w.pass(time.Hour)
		w.want(fmt.Sprint(w.count(driver.Restart, "work@1"), w.content(configPath)), "2one") // there and back

		w.Kill("work@3")
		w.pass(2 * time.Second)
		w.want(fmt.Sprint(len(w.pids()), w.content(configPath)), "3one")

		w.edit(nil, workers(3, "two"))
		w.want(w.content(configPath), "two")
	})
}

func TestWatchStopsABadWatchedFileAtOneInstance(t *testing.T) {
	watch(t, svc.Spec{Name: "work", Instances: numbered(3), RestartOn: []string{configPath}}, func(w *watched) {
		before := w.pids()
		w.WriteFile(configPath, "bad")
		w.pass(time.Hour)
		w.want(fmt.Sprint(changedPIDs(before, w.pids())), "[work@1]")
		w.WriteFile(configPath, "good")
		w.pass(5 * time.Second)
		w.want(fmt.Sprint(len(w.pids()), len(changedPIDs(before, w.pids()))), "3 3")
	})
}

func TestWatchRefusesABadFirstRequest(t *testing.T) {
	err := newBench(t).Watch(t.Context(), func() ([]svc.Spec, error) { return []svc.Spec{{}}, nil }, nil)
	if !errors.Is(err, svc.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestChangesNoticesAQuickRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, "web")
		web := b.Service("web")
		next := []func(context.Context) error{web.Start, web.Restart, web.Stop}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var seen []string
		for change, err := range b.Changes(ctx, "web") {
			if len(next) > 0 {
				err, next = errors.Join(err, next[0](ctx)), next[1:]
			}
			seen = append(seen, fmt.Sprint(change.Status.State, " ", change.Status.PID, " ", err))
		}
		b.want(strings.Join(seen, ", "), "stopped 0 <nil>, running 101 <nil>, running 102 <nil>, stopped 0 <nil>")
	})
}

func TestWatchKeepsAServiceUpThroughAnEditThatCannotBeApplied(t *testing.T) {
	good, typo := owned("agent"), owned("agent")
	good.Restart, typo.Restart, typo.Exec = svc.RestartNever, svc.RestartNever, []string{"/bin/agnet"}
	watch(t, good, func(w *watched) {
		w.Without("/bin/agnet")
		w.edit(nil, typo)
		for range 3 {
			w.Kill("agent")
			w.pass(2 * time.Second)
			w.want(fmt.Sprint(len(w.pids())), "1")
			w.pass(time.Minute)
		}
		w.want(fmt.Sprint(strings.Count(w.log.String(), "no such executable") <= 4), "true")
	})
}

func TestWatchOutlivesAMissingSource(t *testing.T) {
	source := filepath.Join(t.TempDir(), "source")
	if err := os.WriteFile(source, []byte("one"), 0o644); err != nil {
		t.Fatal(err)
	}
	watch(t, svc.Spec{Name: "work", Files: []svc.File{{Path: configPath, Source: source}}}, func(w *watched) {
		if err := os.Remove(source); err != nil {
			w.Fatal(err)
		}
		w.Kill("work")
		w.pass(time.Minute)
		w.want(fmt.Sprint(len(w.pids()), strings.Count(w.log.String(), "the source of"), w.content(configPath)), "1 1one")
	})
}

// Time on the fake passes only while a run waits, so it shows any waiting.
func TestWatchDoesNotWaitOnAServiceThatItBringsBack(t *testing.T) {
	spec := workers(2, "one")
	spec.Ready = &svc.Probe{TCP: "localhost:1"}
	watch(t, spec, func(w *watched) {
		clock := w.Traits().Host.Clock
		before := clock.Now()
		w.Inject("work@1", fake.Fault{NotReady: true})
		w.Kill("work@1")
		w.pass(time.Minute)
		w.want(fmt.Sprint(len(w.pids()), clock.Now().Sub(before), strings.Count(w.log.String(), "service is not ready")), "2 0s 1")
	})
}

// hopeless is a prerequisite that cannot be met.
type hopeless struct{ tries *atomic.Int64 }

func (hopeless) String() string { return "package hopeless" }

func (hopeless) Check(context.Context, driver.Host, bool) (svc.Finding, error) {
	return svc.Finding{}, nil
}

func (h hopeless) Meet(context.Context, driver.Host) error {
	h.tries.Add(1)
	return errors.New("no such package")
}

func TestWatchBacksOffAFailingInstall(t *testing.T) {
	var tries atomic.Int64
	watch(t, svc.Spec{Name: "work", Requires: []svc.Prerequisite{hopeless{&tries}}}, func(w *watched) {
		w.pass(10 * time.Minute)
		if n := tries.Load(); n < 5 || n > 20 {
			w.Errorf("%d tries in ten minutes", n)
		}
	})
}

func TestWatchNeverStartsPastAFailedCheck(t *testing.T) {
	spec := svc.Spec{Name: "work", RestartOn: []string{configPath}, Check: []string{"work", "--check"}}
	watch(t, spec, func(w *watched) {
		w.Inject("work", fake.Fault{CheckFails: true})
		w.WriteFile(configPath, "rejected")
		w.pass(time.Minute)
		w.Kill("work")
		w.pass(time.Hour)
		w.want(fmt.Sprint(len(w.pids())), "0")
	})
}

func TestWatchGoesOnWithFullRunsWhileAnEditIsRefused(t *testing.T) {
	for delay := time.Duration(0); delay < 2*time.Second; delay += 300 * time.Millisecond {
		watch(t, workers(1, "one"), func(w *watched) {
			w.edit(nil, workers(1, "one"), svc.Spec{Name: "x", After: []string{"typo"}})
			w.pass(delay)
			w.Kill("work@1")
			w.pass(5 * time.Second)
			w.WriteFile(configPath, "tampered")
			w.pass(5 * time.Second)
			w.want(w.content(configPath), "one")
		})
	}
}

func TestWatchHoldsBackWhatComesAfterAServiceThatNeverStayedUp(t *testing.T) {
	watch(t, svc.Spec{Name: "idle", IfInstalled: true}, func(w *watched) {
		later := owned("later")
		later.After = []string{"work"}
		w.edit(nil, workers(1, "bad"), later)
		w.pass(time.Hour)
		w.want(fmt.Sprint(w.count(driver.Start, "later")), "0")
		w.edit(nil, workers(1, "good"), later)
		w.want(fmt.Sprint(len(w.pids())), "2")
	})
}
