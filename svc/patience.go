package svc

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = time.Minute

	// forgiveAfter is how long a service must need no help for its pauses to
	// start again from the shortest.
	forgiveAfter = time.Minute

	// A try at a change keeps other services waiting, so one that fails is followed
	// by a rest of changeRest times its length.
	changeRest        = 10
	longestChangeRest = 10 * time.Minute

	// freeKills is how often a service may be killed before the pauses grow.
	freeKills = 5
)

var errHeld = errors.New("waiting before the next try")

// patience is what Watch remembers of each set's troubles, by the set's name.
type patience map[string]*trouble

type fingerprint [sha256.Size]byte

// trouble lasts for as long as a set's inputs stay the same.
type trouble struct {
	inputs     fingerprint
	rolledBack bool
	haltedBy   string           // the unit whose failure stopped a change
	change     tries            // at bringing about all that the set asks for
	tries      map[string]tries // at each unit's own steps
}

type tries struct {
	count int
	next  time.Time
}

// again notes one more try. The first few are free where it may be an accident.
func (t tries) again(now time.Time, free int) tries {
	pause := firstPause << min(max(0, t.count-free), 10)
	return tries{t.count + 1, now.Add(min(pause, longestPause))}
}

// restrain adjusts sets so that a run leaves alone what must wait. It gives a
// way to fingerprint each set as it was asked for.
func (p patience) restrain(sets []*plan.Set, files driver.FS, now time.Time) func(*plan.Set) fingerprint {
	known := map[*plan.Set]fingerprint{}
	for _, set := range sets {
		t := p[set.Name]
		if t == nil {
			continue
		}
		for _, unit := range set.Units {
			unit.Ailing = t.tries[unit.String()].count > 1
		}
		if known[set] = fingerprintOf(set, files); known[set] != t.inputs {
			delete(p, set.Name)
			continue
		}
		for _, unit := range set.Units {
			if now.Before(t.tries[unit.String()].next) {
				unit.Held = errHeld
			}
		}
		// Holding back only the instance that failed would make another the canary.
		if t.rolledBack || now.Before(t.change.next) || t.haltedBy != "" && now.Before(t.tries[t.haltedBy].next) {
			keepAsItIs(set)
		}
	}
	return func(set *plan.Set) fingerprint {
		if inputs, ok := known[set]; ok {
			return inputs
		}
		return fingerprintOf(set, files)
	}
}

// keepAsItIs makes a set keep its services up on the files that they have.
func keepAsItIs(set *plan.Set) {
	set.Owner, set.Prune, set.Requires, set.IfInstalled = "", plan.PruneNone, nil, true
	for _, unit := range set.Units {
		// Check stays: the files that it has may be the ones that failed it.
		unit.LeaveDefinition()
		unit.Files, unit.Watched, unit.Ready = nil, nil, nil
	}
}

// learn notes what a run had to do, and gives the time of the next retry, if any.
func (p patience) learn(sets []*plan.Set, outcome apply.Outcome, inputsOf func(*plan.Set) fingerprint, began time.Time) (retry time.Time) {
	now := time.Now()
	soonest := func(next time.Time) {
		if retry.IsZero() || next.Before(retry) {
			retry = next
		}
	}
	before := maps.Clone(p)
	clear(p)
	for _, set := range sets {
		t := cmp.Or(before[set.Name], &trouble{tries: map[string]tries{}})
		stuck := false
		for _, job := range outcome.Jobs[set] {
			stuck = t.learn(job, now) || stuck
			if try, tried := t.tries[job.String()]; tried && job.Err != nil && (try.next.After(now) || errors.Is(job.Err, errHeld)) {
				soonest(try.next)
			}
		}
		switch asked := set.Owner != ""; {
		case asked && stuck:
			t.change = t.change.again(now.Add(max(shortestRest, min(changeRest*now.Sub(began), longestChangeRest))), 0)
			soonest(now) // to keep it up on the files that it has
		case asked:
			t.change = tries{}
		case t.change.next.After(now) && !t.rolledBack:
			soonest(t.change.next)
		}
		if t.rolledBack || t.change.count+len(t.tries) > 0 {
			t.inputs, p[set.Name] = inputsOf(set), t
		}
	}
	return retry
}

// learn reports whether the job leaves a change that is to be tried again.
func (t *trouble) learn(job *apply.Job, now time.Time) (stuck bool) {
	name := job.String()
	halted, rolledBack := job.Halted()
	if halted && !job.Passive {
		t.haltedBy, t.rolledBack = name, rolledBack
	}
	if now.Sub(t.tries[name].next) > forgiveAfter {
		delete(t.tries, name)
	}
	acted := slices.ContainsFunc(job.Done, func(step plan.Step) bool { return step != plan.Install })
	switch exit := job.Status.Exit; {
	case errors.Is(job.Err, errHeld):
	case job.Err != nil && !acted:
		return true
	case job.Err != nil && !rolledBack:
		t.tries[name] = t.tries[name].again(now, 0)
	case !acted || job.Run == "" || job.Status.State == Running:
	case exit != nil && exit.Signal == 0:
		t.tries[name] = t.tries[name].again(now, 0)
	default:
		t.tries[name] = t.tries[name].again(now, freeKills)
	}
	return halted && !rolledBack
}

// fingerprintOf covers all that a set asks for, and the files that it watches.
func fingerprintOf(set *plan.Set, files driver.FS) fingerprint {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	seen := map[string]bool{}
	_, _ = fmt.Fprintln(hash, set.Goal, set.Boot, set.Settle)
	for _, requirement := range set.Requires {
		_, _ = fmt.Fprintln(hash, requirement.Name)
	}
	for i, unit := range set.Units {
		if unit.Pruned {
			continue
		}
		if i == 0 {
			_ = encoder.Encode([]any{unit.Definition, unit.Check, unit.Ready})
		}
		_, _ = fmt.Fprintf(hash, "%q\n", unit.Instance)
		for _, file := range unit.Files {
			if !seen[file.Asked] {
				_, _ = fmt.Fprintf(hash, "%q %v %q %q %x\n", file.Asked, file.Mode, file.Owner, file.Group, sha256.Sum256(file.Data))
			}
			seen[file.Asked] = true
		}
		for _, path := range unit.Watched {
			if !seen[path] {
				sum, _ := files.Sum(path)
				_, _ = fmt.Fprintf(hash, "%q %x\n", path, sum.SHA256)
			}
			seen[path] = true
		}
	}
	return fingerprint(hash.Sum(nil))
}
