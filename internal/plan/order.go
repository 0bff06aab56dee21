package plan

import (
	"cmp"
	"slices"

	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// Waves groups sets so that each comes after all that it depends on. Where they
// depend on each other in a circle, it gives that instead.
func Waves(sets []*Set) (waves [][]*Set, circle []*Set) {
	const visiting = -1
	depths := map[*Set]int{}
	var trail []*Set
	var depth func(set *Set) int
	depth = func(set *Set) int {
		if known, ok := depths[set]; ok {
			if known == visiting && circle == nil {
				circle = append(slices.Clone(trail[slices.Index(trail, set):]), set)
			}
			return known
		}
		depths[set], trail = visiting, append(trail, set)
		deepest := 0
		for _, earlier := range slices.Concat(set.After, set.Behind) {
			deepest = max(deepest, depth(earlier)+1)
		}
		depths[set], trail = deepest, trail[:len(trail)-1]
		return deepest
	}
	for _, set := range sets {
		n := depth(set)
		for len(waves) <= n {
			waves = append(waves, nil)
		}
		waves[n] = append(waves[n], set)
	}
	return waves, circle
}

// Follows reports whether s is, or must be dealt with after, other.
func (s *Set) Follows(other *Set) bool {
	seen := map[*Set]bool{}
	var visit func(*Set) bool
	visit = func(set *Set) bool {
		if seen[set] {
			return false
		}
		seen[set] = true
		return set == other || slices.ContainsFunc(set.After, visit) || slices.ContainsFunc(set.Behind, visit)
	}
	return visit(s)
}

// BatchSize is how many of the set's instances may restart at once.
func (s *Set) BatchSize() int {
	if s.BatchCount > 0 {
		return s.BatchCount
	}
	listed := 0
	for _, unit := range s.Units {
		if !unit.Pruned {
			listed++
		}
	}
	return max(1, listed*cmp.Or(s.BatchPercent, 25)/100)
}

// Rounds orders the units to run and watch: first those that are down or need
// only watching, then one more, then batches.
func (c *Change) Rounds() [][]*Work {
	var first, rest []*Work
	for _, w := range c.Work {
		switch {
		case !w.Verify:
		case w.Run == "" || w.Status.State != driver.Running:
			first = append(first, w)
		default:
			rest = append(rest, w)
		}
	}
	if len(rest) == 0 {
		return [][]*Work{first}
	}
	// The instance that a bad change has hit before is the one to hit again.
	canary := slices.IndexFunc(rest, func(w *Work) bool { return w.stored.Trouble == state.Suspect })
	if canary < 0 {
		canary = max(0, slices.IndexFunc(rest, func(w *Work) bool { return !w.Broken }))
	}
	rounds := [][]*Work{first, {rest[canary]}}
	if !slices.ContainsFunc(first, func(w *Work) bool { return w.InChange && !c.Excused(w) }) {
		rounds = [][]*Work{append(first, rest[canary])} // they would prove nothing
	}
	return slices.AppendSeq(rounds, slices.Chunk(slices.Delete(rest, canary, canary+1), c.Set.BatchSize()))
}

// Excused reports whether w was failing before the change, while some other
// unit can show whether the change is good.
func (c *Change) Excused(w *Work) bool {
	return w.Broken && slices.ContainsFunc(c.Work, func(other *Work) bool { return other.InChange && other.Verify && !other.Broken })
}
