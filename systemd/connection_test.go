//go:build linux

package systemd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/systemd"
)

var upheavals = []string{"daemon-reload", "daemon-reexec", "restart dbus.service"}

func TestUpheavalInMidRun(t *testing.T) {
	onBothTransports(t, func(m machine, transport string) {
		for i, upheaval := range upheavals {
			name := fmt.Sprint(transport, i)
			gate := "/run/" + name
			// Each instance waits for a shared lock, which the test holds back.
			m.install(name+"@.service", sleeper+"ExecStartPre=/bin/sh -c 'flock -s "+gate+" test %i != 3'\n")
			release := m.hold(gate)
			var errs []error
			var running sync.WaitGroup
			running.Go(func() {
				var names []string
				for _, id := range numbered(40) {
					names = append(names, name+"@"+id)
				}
				errs = m.backend.Do(m.Context(), driver.Start, unitsNamed(names...))
			})
			m.eventually("all are starting", func() bool { return strings.Count(systemctl("list-jobs"), name+"@") == 40 })
			m.sh("systemctl " + upheaval)
			release()
			running.Wait()
			for id, err := range errs {
				if id == 3 && !errors.Is(err, svc.ErrNotRunning) || id != 3 && err != nil {
					m.Errorf("after %s, instance %d gave %v", upheaval, id, err)
				}
			}
			m.holds(svc.Spec{Name: name + "@39"})
		}
	})
}

// https://github.com/coreos/go-systemd/issues/429
func TestAbandonedJobBlocksNothing(t *testing.T) {
	onBothTransports(t, func(m machine, name string) {
		m.install(name+"-slow.service", sleeper+"ExecStartPre=/bin/sleep infinity\n")
		m.install(name+".service", sleeper)
		ctx, cancel := context.WithCancel(m.Context())
		wait := m.background(ctx, svc.Spec{Name: name + "-slow"})
		m.awaitState(name+"-slow", svc.Starting)
		cancel()
		m.is(wait(), context.Canceled)
		m.changes(svc.Spec{Name: name}, "start")
		m.sh("systemctl daemon-reexec")
		m.holds(svc.Spec{Name: name})
	})
}

func TestHangingManager(t *testing.T) {
	const freezer = "/sys/fs/cgroup/init.scope/cgroup.freeze"
	onBothTransports(t, func(m machine, name string) {
		m.install(name+".service", sleeper+"ExecStartPre="+gated("/run/"+name)+"\n")
		units := unitsNamed(name)
		units[0].Timeout = 2 * time.Second
		started := make(chan error)
		go func() { started <- m.backend.Do(m.Context(), driver.Start, units)[0] }()
		m.awaitState(name, svc.Starting)
		m.write(freezer, "1")
		m.eventually("systemd hangs", func() bool {
			return strings.Contains(m.read("/sys/fs/cgroup/init.scope/cgroup.events"), "frozen 1")
		})

		fresh := on(m.TB, systemd.New(systemd.Options{}))
		ctx, cancel := context.WithTimeout(m.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := fresh.backend.Inspect(ctx, units, driver.Brief)
		m.is(err, context.DeadlineExceeded)
		_, err = m.backend.Inspect(m.Context(), units, driver.Brief)
		m.is(err, svc.ErrNoManager, "did not answer")
		m.is(<-started, nil)

		m.write(freezer, "0")
		m.write("/run/"+name, "")
		m.ensure(svc.Spec{Name: name})
	})
}

func TestRootNeedsNoBroker(t *testing.T) {
	inBox(t, func(m machine) {
		m.changes(owned("a", "/bin/sleep", "infinity"), "write refresh enable start")
		// The first call on the manager's own socket is the one that can get stuck.
		for range 200 {
			fresh := on(t, systemd.New(systemd.Options{}))
			fresh.status("a")
			m.must(fresh.Close())
		}
		_, err := on(t, systemd.New(systemd.Options{}).Via(brokerSocket, true)).Ensure(t.Context(), svc.Spec{Name: "a"})
		m.is(err, svc.ErrNoManager)
	}, systemdtest.NoBroker())
}

// events collects what Notify tells.
type events struct {
	mu  sync.Mutex
	ids []string
}

func (e *events) add(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ids = append(e.ids, id)
}

// saw reports whether id came since the last time that it reported so.
func (e *events) saw(id string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	saw := slices.Contains(e.ids, id)
	if saw {
		e.ids = nil
	}
	return saw
}

func TestNotifySurvivesUpheaval(t *testing.T) {
	onBothTransports(t, func(m machine, name string) {
		m.install(name+"@.service", "[Unit]\nStartLimitIntervalSec=0\n"+sleeper)
		id := name + "@a-1.service"
		ctx, cancel := context.WithCancel(m.Context())
		var seen events
		ended := make(chan error)
		go func() { ended <- m.backend.Notify(ctx, seen.add) }()
		for _, upheaval := range append([]string{"--version"}, upheavals...) {
			m.sh("systemctl " + upheaval)
			if name == "broker" || upheaval != "restart dbus.service" {
				m.eventually("it says to look again after "+upheaval, func() bool { return seen.saw("") })
			}
			m.eventually("it tells of a restart after "+upheaval, func() bool {
				m.sh("systemctl restart " + id)
				return seen.saw(id)
			})
		}
		cancel()
		m.must(<-ended)
	})
}

// https://github.com/coreos/go-systemd/issues/229, https://github.com/coreos/go-systemd/issues/502
func TestWatchingSeesEachChangeOnceAndIdles(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", sleeper)
		m.sh("systemctl start a")
		m, tap := m.tapped()
		ctx, cancel := context.WithCancel(t.Context())
		changes := make(chan svc.Status, 1000)
		var watching sync.WaitGroup
		defer watching.Wait()
		defer cancel()
		watching.Go(func() {
			defer close(changes)
			for change, err := range m.Changes(ctx, "a") {
				if err != nil {
					t.Error(err)
				}
				changes <- change.Status
			}
		})
		await := func(holds func(svc.Status) bool) svc.Status {
			for status := range changes {
				if holds(status) {
					return status
				}
			}
			t.Fatal("the watch ended")
			return svc.Status{}
		}
		first := await(func(s svc.Status) bool { return s.State == svc.Running })
		m.sh("systemctl restart a")
		await(func(s svc.Status) bool { return s.State == svc.Running && s.RunID != first.RunID })
		m.sh("systemctl stop a")
		await(func(s svc.Status) bool { return s.State == svc.Stopped })

		m.eventually("it has gone quiet", func() bool {
			tap.take()
			time.Sleep(1200 * time.Millisecond)
			return len(tap.take()) == 0
		})
		if len(changes) > 0 {
			t.Errorf("a further event: %+v", <-changes)
		}
	})
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	onBothTransports(t, func(m machine, name string) {
		defer goleak.VerifyNone(m, goleak.IgnoreCurrent())
		var seen events
		ended := make(chan error)
		go func() { ended <- m.backend.Notify(m.Context(), seen.add) }()
		m.eventually("it listens", func() bool { return seen.saw("") })
		spec := owned(name, "/bin/sh", "-c", "echo hello; exec sleep infinity")
		spec.Instances = numbered(40)
		m.ensure(spec)
		m.sh("systemctl daemon-reexec")
		m.holds(spec)
		for _, err := range m.Logs(m.Context(), name+"@1", svc.LogOptions{Lines: 1, Follow: true}) {
			m.must(err)
			break
		}
		m.must(m.Close())
		m.is(<-ended, nil, "closed")
		m.is(m.do(driver.Stop, name+"@1"), nil, "closed")
	})
}
