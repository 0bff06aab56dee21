package svc

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// pollEvery is how often a manager that sends no events is asked.
const pollEvery = time.Second

// Change is a service's new status.
type Change struct {
	Name   string
	Status Status
}

// Changes yields the status of each named service, and then each change to its
// state or run, until ctx ends. A restart is noticed however quick it is, by
// its new RunID. After an error from the manager it goes on; after an invalid
// name it ends.
func (m *Manager) Changes(ctx context.Context, names ...string) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		units, err := m.units(names...)
		if err != nil {
			yield(Change{}, err)
			return
		}
		monitor := m.monitor(ctx)
		defer monitor.close()
		seen := make([]Status, len(units))
		for asked := everyIndex(units); ctx.Err() == nil; asked = monitor.wait(ctx, units, seen, nil) {
			statuses, err := m.engine.Inspect(ctx, pick(units, asked), driver.Full)
			if err != nil {
				if monitor.retry(); ctx.Err() != nil || !yield(Change{}, err) {
					return
				}
			}
			for n, status := range statuses {
				i := asked[n]
				changed := !sameRun(seen[i], status) || seen[i].RunID != status.RunID
				if seen[i] = status; changed && !yield(Change{names[i], status}, nil) {
					return
				}
			}
		}
	}
}

func sameRun(a, b Status) bool { return a.State == b.State && a.PID == b.PID }

func pick[T any](items []T, indexes []int) []T {
	picked := make([]T, len(indexes))
	for n, i := range indexes {
		picked[n] = items[i]
	}
	return picked
}

// monitor tells which units are worth another look: those that the manager has
// spoken of or, where it does not speak, all of them once a second.
type monitor struct {
	close func()
	wake  chan struct{}
	tick  *time.Ticker

	mu        sync.Mutex
	listening bool
	named     map[string]bool // "" stands for all
}

func (m *Manager) monitor(ctx context.Context) *monitor {
	mon := &monitor{wake: make(chan struct{}, 1), tick: time.NewTicker(pollEvery), named: map[string]bool{}}
	ctx, cancel := context.WithCancel(ctx)
	var listener sync.WaitGroup
	mon.close = func() {
		cancel()
		listener.Wait()
		mon.tick.Stop()
	}
	if notifier, ok := m.engine.Backend.(driver.Notifier); ok {
		listener.Go(func() {
			_ = notifier.Notify(ctx, mon.note) // without events, polling takes over
			mon.mu.Lock()
			defer mon.mu.Unlock()
			mon.listening = false
		})
	}
	return mon
}

func (mon *monitor) note(id string) {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	mon.named[id], mon.listening = true, true
	select {
	case mon.wake <- struct{}{}:
	default:
	}
}

// retry has the next tick look at everything.
func (mon *monitor) retry() {
	mon.mu.Lock()
	defer mon.mu.Unlock()
	mon.named[""] = true
}

func everyIndex(units []driver.Unit) []int {
	indexes := make([]int, len(units))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// wait gives the indexes of the units to look at, which may be none, after the
// next event or tick. It also returns at the alarm.
func (mon *monitor) wait(ctx context.Context, units []driver.Unit, seen []Status, alarm <-chan time.Time) []int {
	ticked := false
	select {
	case <-ctx.Done():
	case <-alarm:
	case <-mon.wake:
	case <-mon.tick.C:
		ticked = true
	}
	mon.mu.Lock()
	defer mon.mu.Unlock()
	defer clear(mon.named)
	if mon.named[""] || ticked && !mon.listening {
		return everyIndex(units)
	}
	var indexes []int
	for i, unit := range units {
		if len(mon.named) > 0 && (mon.named[unit.ID] || mon.named[seen[i].ID]) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
