package svc

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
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
	tries      map[string]tries // by unit
}

type tries struct {
	count int
	next  time.Time
}

// restrain adjusts sets so that a run leaves alone what must wait. It gives a
// way to fingerprint each set as it was asked for.
func (p patience) restrain(sets []*plan.Set, files driver.FS, now time.Time) func(*plan.Set) fingerprint {
	known := map[*plan.Set]fingerprint{}
	for _, set := range sets {
		set.Supervised = true
		t := p[set.Name]
		if t == nil {
			continue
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
		if t.rolledBack || t.haltedBy != "" && now.Before(t.tries[t.haltedBy].next) {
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
		unit.Definition, unit.Files, unit.Watched, unit.Check, unit.Ready = Definition{}, nil, nil, nil, nil
	}
}

// learn notes what a run had to do, and gives the time of the next retry.
func (p patience) learn(sets []*plan.Set, outcome apply.Outcome, inputsOf func(*plan.Set) fingerprint, now time.Time) (retry time.Time, ok bool) {
	for _, set := range sets {
		t := p[set.Name]
		delete(p, set.Name)
		if t == nil {
			t = &trouble{tries: map[string]tries{}}
		}
		for _, job := range outcome.Jobs[set] {
			if next := t.learn(job, now); job.Err != nil && next.After(now) && (!ok || next.Before(retry)) {
				retry, ok = next, true
			} else if errors.Is(job.Err, errHeld) && !next.After(now) {
				retry, ok = now, true
			}
		}
		if t.rolledBack || len(t.tries) > 0 {
			t.inputs, p[set.Name] = inputsOf(set), t
		}
	}
	for name := range p {
		if !slices.ContainsFunc(sets, func(set *plan.Set) bool { return set.Name == name }) {
			delete(p, name)
		}
	}
	return retry, ok
}

func (t *trouble) learn(job *apply.Job, now time.Time) (next time.Time) {
	name := job.String()
	if halted, rolledBack := job.Halted(); halted && !job.Passive {
		t.haltedBy, t.rolledBack = name, rolledBack
	}
	try := t.tries[name]
	if now.Sub(try.next) > forgiveAfter {
		try = tries{}
		delete(t.tries, name)
	}
	if job.Run != "" && !errors.Is(job.Err, errHeld) && (job.Err != nil || job.Status.State != Running) {
		try.next = now.Add(min(firstPause<<min(try.count, 10), longestPause))
		try.count++
		t.tries[name] = try
	}
	return try.next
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
