package process

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/proc"
)

// sightings are the processes that Inspect last found, by service. The zero ID
// stands for none.
type sightings struct {
	mu   sync.Mutex
	byID map[string]proc.ID
}

func (s *sightings) note(id string, found finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[string]proc.ID{}
	}
	if s.byID[id] = (proc.ID{}); found.alive {
		s.byID[id] = found.run.ID
	}
}

func (s *sightings) all() map[string]proc.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.byID)
}

// Notify implements [driver.Notifier] for the services that have been inspected.
// Once a second it names those whose process is not there, which takes a
// fraction of the time of reading their run files.
func (b *Backend) Notify(ctx context.Context, changed func(id string)) error {
	changed("")
	for (host.Clock{}).Sleep(ctx, time.Second) == nil {
		for id, process := range b.sighted.all() {
			if now, err := proc.Find(process.PID); process.PID == 0 || err != nil || now.Zombie || !now.Is(process) {
				changed(id)
			}
		}
	}
	return nil
}
