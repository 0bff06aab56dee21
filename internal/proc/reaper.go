package proc

import (
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// sweepPause keeps a burst of exits from costing one sweep each.
const sweepPause = 10 * time.Millisecond

// Reaper collects children as they end, with one goroutine while it has any.
// [os.Process.Wait] would hold a thread for each. The zero value is ready.
type Reaper struct {
	mu       sync.Mutex
	children map[int]func(driver.Exit)
	wake     chan os.Signal // nil while no goroutine runs
}

// Adopt takes over waiting for a child, and calls ended with its exit.
func (r *Reaper) Adopt(pid int, ended func(driver.Exit)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wake == nil {
		r.children, r.wake = map[int]func(driver.Exit){}, make(chan os.Signal, 1)
		notifyChildEnded(r.wake)
		go r.run(r.wake)
	}
	r.children[pid] = ended
	r.collect(pid) // its signal may have come already
}

// Collect deals with pid now, if that is a child and has ended.
func (r *Reaper) Collect(pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.children[pid] != nil {
		r.collect(pid)
	}
}

func (r *Reaper) collect(pid int) {
	exit, ended := tryWait(pid)
	if !ended {
		return
	}
	if exit != nil {
		r.children[pid](*exit)
	}
	delete(r.children, pid)
	if len(r.children) == 0 {
		signal.Stop(r.wake)
		close(r.wake)
		r.wake = nil
	}
}

func (r *Reaper) run(wake <-chan os.Signal) {
	for range wake {
		r.mu.Lock()
		for pid := range r.children {
			r.collect(pid)
		}
		r.mu.Unlock()
		time.Sleep(sweepPause)
	}
}
