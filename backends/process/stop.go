package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

const (
	defaultStopTimeout = 10 * time.Second
	longestPause       = 50 * time.Millisecond
)

func (d definition) stopTimeout() time.Duration { return cmp.Or(d.StopTimeout, defaultStopTimeout) }

// ending is a process group that was asked to end.
type ending struct {
	unit   int // its place in the batch
	leader proc.ID
	asked  time.Time
	grace  time.Duration
}

// stop signals every group at once and then waits for them together, so a slow
// one holds up no other.
func (b *Backend) stop(ctx context.Context, s *survey, units []driver.Unit) []error {
	errs := make([]error, len(units))
	var endings []ending
	for i, unit := range units {
		var found finding
		if found, errs[i] = s.look(unit); errs[i] != nil {
			continue
		}
		def, _ := b.load(unit) // it must stop even if its definition is gone
		// A queued restart goes first, or it would take over.
		for _, leader := range slices.Backward(found.leaders) {
			endings = append(endings, ending{i, leader, time.Now(), def.stopTimeout()})
			// If this fails, so does the first look at it.
			_ = proc.SendGroup(leader.PID, proc.Terminate)
		}
	}
	for pause := time.Millisecond; len(endings) > 0; pause = min(2*pause, longestPause) {
		interrupted := host.Clock{}.Sleep(ctx, pause)
		groups := sync.OnceValues(liveGroups)
		endings = slices.DeleteFunc(endings, func(e ending) bool {
			ended, err := b.ended(e.leader, groups)
			if !ended && err == nil {
				err = cmp.Or(interrupted, e.press(units[e.unit]))
			}
			errs[e.unit] = cmp.Or(errs[e.unit], err)
			return ended || err != nil
		})
	}
	for i, unit := range units {
		if errs[i] == nil {
			errs[i] = remove(b.path(unit, runExt))
		}
	}
	return errs
}

// ended reports whether nothing but zombies is left of a group.
func (b *Backend) ended(leader proc.ID, groups func() (map[int][]proc.Info, error)) (bool, error) {
	b.children.Collect(leader.PID)
	now, err := proc.Find(leader.PID)
	switch {
	case err == nil && !now.Zombie:
		return !now.Is(leader), nil
	case err != nil && !errors.Is(err, proc.ErrGone):
		return false, err
	case errors.Is(proc.SendGroup(leader.PID, proc.Probe), proc.ErrGone):
		return true, nil
	}
	live, err := groups()
	return len(live[leader.PID]) == 0, err
}

// press kills a group that has had its time, and gives up at the unit's Timeout.
func (e ending) press(unit driver.Unit) error {
	waited, sig := time.Since(e.asked), proc.Probe
	if waited >= e.grace {
		sig = proc.Kill
	}
	// macOS also refuses a signal to a group that has just been left to zombies.
	if err := proc.SendGroup(e.leader.PID, sig); errors.Is(err, driver.ErrPermission) && waited > time.Second {
		return err
	}
	switch {
	case unit.Timeout <= 0 || waited < unit.Timeout:
		return nil
	case waited < e.grace:
		return fmt.Errorf("%w, and SIGKILL is due only after its stop timeout of %v; allow a longer timeout", batch.TimedOut(unit), e.grace)
	}
	return batch.TimedOut(unit)
}
