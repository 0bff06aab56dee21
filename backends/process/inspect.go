package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

// Inspect implements [driver.Backend].
func (b *Backend) Inspect(ctx context.Context, units []driver.Unit, _ driver.Depth) ([]driver.Status, error) {
	s, err := b.newSurvey()
	if err != nil {
		return nil, err
	}
	statuses := make([]driver.Status, len(units))
	const share = 128 // fewer are not worth a goroutine
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for first := 0; first < len(units); first += share {
		group.Go(func() (err error) {
			for i := first; i < min(first+share, len(units)) && err == nil; i++ {
				statuses[i], err = s.status(units[i])
				err = cmp.Or(err, ctx.Err())
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return statuses, nil
}

// survey is one look at many services. They share one reading of the process
// table, which most surveys never need.
type survey struct {
	*Backend
	bootID   string
	ownGroup int
	groups   func() (map[int][]proc.Info, error)
}

func (b *Backend) newSurvey() (*survey, error) {
	boot, err := b.boot()
	return &survey{b, boot, proc.OwnGroup(), sync.OnceValues(liveGroups)}, cmp.Or(err, b.err)
}

// liveGroups gives the members of each process group, zombies aside.
func liveGroups() (map[int][]proc.Info, error) {
	all, err := proc.All()
	groups := map[int][]proc.Info{}
	for _, p := range all {
		if !p.Zombie {
			groups[p.Group] = append(groups[p.Group], p)
		}
	}
	return groups, err
}

// finding is what there is of a service.
type finding struct {
	run   run  // the oldest that is alive, or else the last; zero if there is none
	alive bool // of run

	// leaders head the process groups that belong to the service, though they
	// may themselves have ended.
	leaders []proc.ID
}

func (s *survey) status(unit driver.Unit) (driver.Status, error) {
	status := driver.Status{ID: unit.String(), State: driver.Stopped, Detail: "not started"}
	path := s.path(unit, definitionExt)
	if _, err := os.Lstat(path); err == nil {
		status.Installed, status.Source = true, path
	} else if !errors.Is(err, fs.ErrNotExist) {
		return status, err
	}
	found, err := s.look(unit)
	status.Active = len(found.leaders) > 0
	s.sighted.note(status.ID, found)
	switch r := found.run; {
	case found.alive:
		status.State, status.Detail = driver.Running, "running, unsupervised"
		status.PID, status.Since, status.Self = r.PID, r.Since, r.PID == s.ownGroup
		status.RunID = fmt.Sprintf("%s-%d-%d", r.Boot, r.PID, r.Start)
	case status.Active:
		status.State, status.Exit = driver.Failed, r.Exit
		status.Detail = "ended, leaving other processes behind; it must stay in the foreground"
	case !status.Installed:
		status.State, status.Detail = driver.NotInstalled, notInstalledHint
	case r.Exit != nil:
		status.Exit, status.Detail = r.Exit, ""
		if *r.Exit != (driver.Exit{}) {
			status.State = driver.Failed
		}
	case r.PID != 0:
		status.State, status.Detail = driver.Failed, "ended while nothing watched it"
	}
	return status, err
}

func (s *survey) look(unit driver.Unit) (finding, error) {
	var found finding
	runs, err := s.runs(unit)
	if err != nil {
		return found, err
	}
	for _, r := range runs {
		alive, occupied, err := s.examine(unit, r)
		if err != nil {
			return found, err
		}
		if !found.alive {
			found.run, found.alive = r, alive
		}
		if occupied {
			found.leaders = append(found.leaders, r.ID)
		}
	}
	if !found.alive && found.run.PID != 0 && found.run.Exit == nil {
		found.run.Exit, err = s.lateExit(unit, found.run)
	}
	return found, err
}

// lateExit gives the exit of a child that ended after its run file was read.
func (s *survey) lateExit(unit driver.Unit, ended run) (*driver.Exit, error) {
	s.children.Collect(ended.PID)
	runs, _, err := readRuns(s.path(unit, runExt), s.bootID)
	if i := slices.IndexFunc(runs, func(r run) bool { return r.ID == ended.ID }); i >= 0 {
		return runs[i].Exit, err
	}
	return nil, err
}

// runs gives the recorded runs, and the one whose starter did not live to
// record it: the newest group leader that writes to the service's log.
func (s *survey) runs(unit driver.Unit) ([]run, error) {
	runs, unfinished, err := readRuns(s.path(unit, runExt), s.bootID)
	if err != nil || !unfinished {
		return runs, err
	}
	groups, err := s.groups()
	logs := s.logsFor(unit)
	var newest proc.ID
	for group, members := range groups {
		for _, p := range members {
			recorded := slices.ContainsFunc(runs, func(r run) bool { return r.Is(p.ID) })
			if p.PID == group && p.Start >= newest.Start && !recorded && logs(p) {
				newest = p.ID
			}
		}
	}
	if newest.PID != 0 {
		runs = append(runs, run{ID: newest, Boot: s.bootID})
	}
	return runs, err
}

// examine reports whether a run's own process is alive, and whether any of its
// group is.
func (s *survey) examine(unit driver.Unit, r run) (alive, occupied bool, err error) {
	leader, err := proc.Find(r.PID)
	gone := errors.Is(err, proc.ErrGone)
	switch {
	case err != nil && !gone:
		return false, false, err
	case !gone && !leader.Is(r.ID):
		return false, false, nil // a pid is not reused while its group has members
	case !gone && !leader.Zombie:
		return true, true, nil
	case errors.Is(proc.SendGroup(r.PID, proc.Probe), proc.ErrGone):
		return false, false, nil
	}
	groups, err := s.groups()
	members := slices.DeleteFunc(slices.Clone(groups[r.PID]), func(p proc.Info) bool { return p.PID == r.PID })
	if gone {
		// The number may since have gone to another group whose leader has left.
		return false, slices.ContainsFunc(members, s.logsFor(unit)), err
	}
	return false, len(members) > 0, err
}

// logsFor gives a test of whether a process writes to the unit's log.
func (s *survey) logsFor(unit driver.Unit) func(proc.Info) bool {
	log, err := os.Stat(s.path(unit, logExt))
	return func(p proc.Info) bool { return err == nil && proc.WritesTo(p.PID, log) }
}
