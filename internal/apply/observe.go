package apply

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// survey prepares the request, loads the state and observes every set.
func (r *run) survey(ctx context.Context, depth driver.Depth) (*plan.Facts, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := r.prepare(); err != nil {
		return nil, err
	}
	if err := r.loadState(); err != nil {
		return nil, err
	}
	if r.mode < Observe {
		if err := r.addPruned(ctx); err != nil {
			return nil, err
		}
	}
	return r.observe(ctx, r.sets, depth)
}

func (r *run) loadState() (err error) {
	if r.store, err = state.Load(r.FS, filepath.Join(r.StateDir, r.Backend.Name())); err != nil {
		return err
	}
	r.Notes = nil
	if r.store.Hidden == nil {
		return nil
	}
	// Specs that only name services can be judged without the state.
	if r.locked || r.mode == Apply && slices.ContainsFunc(r.sets, func(set *plan.Set) bool { return set.Owner != "" }) {
		return r.store.Hidden
	}
	r.Notes = []string{"Pending changes may be missing from this report: " + r.store.Hidden.Error()}
	return nil
}

// observe gathers what a plan for sets depends on.
func (r *run) observe(ctx context.Context, sets []*plan.Set, depth driver.Depth) (*plan.Facts, error) {
	facts := &plan.Facts{
		Traits:   r.Traits,
		Key:      r.store.Key,
		Records:  r.store.Services,
		Journals: r.store.Journals,
		Wanted:   r.wanted,
		Lenient:  r.mode != Apply,
	}
	if err := r.observeUnits(ctx, facts, sets, depth); err != nil {
		return nil, err
	}
	facts.Now = r.Clock.Now()
	if r.mode < Observe {
		if err := r.checkRequirements(ctx, facts, sets); err != nil {
			return nil, err
		}
		r.lookUp(facts, sets)
	}
	r.observeFiles(facts, sets)
	return facts, r.loadOriginals(facts, sets)
}

func (r *run) observeUnits(ctx context.Context, facts *plan.Facts, sets []*plan.Set, depth driver.Depth) error {
	facts.Status = map[*plan.Unit]driver.Status{}
	ask := func(depth driver.Depth, needed func(*plan.Set, *plan.Unit) bool) error {
		var asked []*plan.Unit
		var batch []driver.Unit
		for _, set := range sets {
			for _, unit := range set.Units {
				if needed(set, unit) {
					asked, batch = append(asked, unit), append(batch, unit.Unit)
				}
			}
		}
		statuses, err := r.Inspect(ctx, batch, depth)
		for i, status := range statuses {
			facts.Status[asked[i]] = status
		}
		return err
	}
	if err := ask(depth, func(*plan.Set, *plan.Unit) bool { return true }); err != nil {
		return err
	}
	if depth == driver.Brief {
		// Only trouble, or a change that is under way, is worth a closer look.
		err := ask(driver.Full, func(set *plan.Set, unit *plan.Unit) bool {
			status := facts.Status[unit]
			return status.State == driver.Failed || status.Restarts > 0 ||
				facts.Journals[set.Name] != nil || facts.Records[unit.ID].Queued.RunID != ""
		})
		if err != nil {
			return err
		}
	}
	return refuseAliases(facts, sets)
}

// refuseAliases finds the collisions that only the manager knows of.
func refuseAliases(facts *plan.Facts, sets []*plan.Set) error {
	named := make(map[string]*plan.Unit, len(facts.Status))
	for _, set := range sets {
		for _, unit := range set.Units {
			id := facts.Status[unit].ID
			if other := named[id]; other != nil && id != "" {
				return &SetError{set, sameService(other, unit, id)}
			}
			named[id] = unit
		}
	}
	return nil
}

func (r *run) checkRequirements(ctx context.Context, facts *plan.Facts, sets []*plan.Set) error {
	facts.Findings = map[*plan.Set][]plan.Seen[plan.Finding]{}
	for _, set := range sets {
		installed := slices.ContainsFunc(set.Units, func(unit *plan.Unit) bool {
			return facts.Status[unit].Installed && !unit.Owned()
		})
		for i, requirement := range set.Requires {
			bounded, cancel := context.WithTimeout(ctx, r.Timeout)
			finding, err := requirement.Check(bounded, installed && i == 0)
			cancel()
			if errors.Is(err, driver.ErrInvalid) && !r.acted {
				return &SetError{set, err}
			}
			facts.Installing = facts.Installing || err == nil && !finding.Met
			facts.Findings[set] = append(facts.Findings[set], plan.Seen[plan.Finding]{Value: finding, Err: err})
		}
	}
	return ctx.Err()
}

// lookUp finds the accounts and programs that sets refer to, once each.
func (r *run) lookUp(facts *plan.Facts, sets []*plan.Set) {
	user, group := memo(r.Lookup.User), memo(r.Lookup.Group)
	program := memo(func(path string) (int, error) {
		if target, err := r.FS.Resolve(path); err == nil && r.wanted[target] {
			return 0, nil // the request itself writes it
		}
		return 0, r.Lookup.Program(path)
	})
	groupOf := memo(func(dir string) (int, error) {
		if dirs, _ := r.FS.Read([]string{dir}); dirs[0].Owner != nil {
			return dirs[0].Owner.GID, nil
		}
		return -1, nil // it is yet to be made
	})
	facts.Obstacle, facts.Owners = map[*plan.Unit]error{}, map[*plan.File]plan.Seen[driver.Owner]{}
	for _, set := range sets {
		for _, unit := range set.Units {
			err := errors.Join(user(unit.Expand(unit.User)).Err, group(unit.Expand(unit.Group)).Err)
			if err == nil && unit.Owned() {
				err = program(unit.Expand(unit.Exec[0])).Err
			}
			if err == nil && len(unit.Check) > 0 && filepath.IsAbs(unit.Check[0]) {
				err = program(unit.Check[0]).Err
			}
			if err != nil && !errors.Is(err, fs.ErrPermission) && !unit.AsItIs {
				facts.Obstacle[unit] = err
			}
			for _, file := range unit.Files {
				if file.Owner != "" || file.Group != "" || file.GroupOfDir {
					uid, gid := user(file.Owner), group(file.Group)
					if file.GroupOfDir {
						gid = groupOf(filepath.Dir(file.Path))
					}
					facts.Owners[file] = plan.Seen[driver.Owner]{
						Value: driver.Owner{UID: uid.Value, GID: gid.Value},
						Err:   errors.Join(uid.Err, gid.Err),
					}
				}
			}
		}
	}
}

// memo remembers the answers of find. An empty name is not looked up.
func memo(find func(name string) (int, error)) func(string) plan.Seen[int] {
	known := map[string]plan.Seen[int]{"": {}}
	return func(name string) plan.Seen[int] {
		seen, ok := known[name]
		if !ok {
			seen.Value, seen.Err = find(name)
			known[name] = seen
		}
		return seen
	}
}

// observeFiles reads what sets write and hashes what they watch.
func (r *run) observeFiles(facts *plan.Facts, sets []*plan.Set) {
	read, watch, secret := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, set := range sets {
		for _, unit := range set.Units {
			record := facts.Records[unit.ID]
			for _, path := range unit.Paths(record) {
				read[path] = true
			}
			if source := facts.Status[unit].Source; source != "" && (unit.Owned() || unit.Pruned || set.Goal.Removes()) {
				read[source] = true
			}
			for _, path := range unit.Watched {
				watch[path] = true
			}
			for key := range record.Inputs {
				if plan.IsPath(key) {
					watch[key] = true
				}
			}
			if unit.EnvFile != "" {
				secret[unit.Expand(unit.EnvFile)] = true
			}
		}
	}

	paths := slices.Sorted(maps.Keys(read))
	files, errs := r.FS.Read(paths)
	facts.Disk = make(map[string]plan.Seen[driver.File], len(paths))
	facts.Content = make(map[string]plan.Seen[state.Content], len(paths)+len(watch))
	for i, path := range paths {
		files[i].Private = files[i].Private || secret[path]
		facts.Disk[path] = plan.Seen[driver.File]{Value: files[i], Err: errs[i]}
		facts.Content[path] = plan.Seen[state.Content]{Value: facts.Key.File(files[i]), Err: errs[i]}
	}
	for path := range watch {
		if read[path] {
			continue
		}
		switch sum, err := r.FS.Sum(path); {
		case errors.Is(err, fs.ErrNotExist):
			facts.Content[path] = plan.Seen[state.Content]{Value: state.Absent}
		default:
			facts.Content[path] = plan.Seen[state.Content]{Value: facts.Key.Sum(sum), Err: err}
		}
	}
	for set, findings := range facts.Findings {
		for i, finding := range findings {
			if finding.Value.Version != "" {
				facts.Content[set.Requires[i].Input()] = plan.Seen[state.Content]{Value: state.Version(finding.Value.Version)}
			}
		}
	}
}

// loadOriginals reads the originals if some unit may give a file back. Under
// the lock it always does, so that damage shows before anything is changed.
func (r *run) loadOriginals(facts *plan.Facts, sets []*plan.Set) error {
	needed := r.locked || slices.ContainsFunc(sets, func(set *plan.Set) bool {
		return slices.ContainsFunc(set.Units, func(unit *plan.Unit) bool {
			return unit.Pruned || set.Goal.Removes() || set.Owner != "" && unit.Drops(facts.Records[unit.ID])
		})
	})
	if !needed {
		return nil
	}
	originals, err := r.store.Originals()
	switch {
	case err == nil:
		facts.Originals.Value = originals.Files
	case errors.Is(err, fs.ErrPermission) && !r.locked:
		facts.Originals.Err = err
	default:
		return err
	}
	return nil
}
