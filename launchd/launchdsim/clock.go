package launchdsim

import (
	"context"
	"slices"
	"sort"
	"time"
)

type event struct {
	at     time.Time
	happen func()
}

// Now implements [driver.Clock].
func (s *Sim) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// Sleep implements [driver.Clock]. It passes virtual time and returns at once.
func (s *Sim) Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() == nil {
		s.Advance(d)
	}
	return ctx.Err()
}

// Advance passes virtual time, in which processes start and end.
func (s *Sim) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(d)
}

// advance may be entered again by an event that blocks.
func (s *Sim) advance(d time.Duration) {
	end := s.now.Add(d)
	for len(s.events) > 0 && !s.events[0].at.After(end) {
		next := s.events[0]
		s.events, s.now = s.events[1:], next.at
		next.happen()
	}
	if end.After(s.now) {
		s.now = end
	}
}

func (s *Sim) after(d time.Duration, happen func()) {
	at := s.now.Add(max(d, 0))
	i := sort.Search(len(s.events), func(i int) bool { return s.events[i].at.After(at) })
	s.events = slices.Insert(s.events, i, event{at, happen})
}

// block passes the time for which a command waits. One that would miss its
// deadline passes none, because commands that hang together share their wait.
func (s *Sim) block(ctx context.Context, d time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok && d > time.Until(deadline) {
		return context.DeadlineExceeded
	}
	s.advance(d)
	return nil
}
