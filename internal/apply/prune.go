package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// addPruned adds to each set the instances that it no longer lists.
func (r *run) addPruned(ctx context.Context) error {
	r.Unmanaged = nil
	var listed map[string]bool
	for _, set := range r.sets {
		if set.Template == nil || set.Prune == plan.PruneNone && set.Goal != plan.Undone {
			continue
		}
		if listed == nil {
			listed = r.listed()
		}
		owners, err := r.instancesOf(ctx, set)
		if err != nil {
			return err
		}
		var extra []driver.Unit
		for _, instance := range slices.Sorted(maps.Keys(owners)) {
			unit := *set.Template
			unit.Instance = instance
			switch owner := owners[instance].owner; {
			case listed[unit.String()]:
			case owner == set.Owner && takesUnlisted(set), owner == "" && set.Prune == plan.PruneAll && set.Goal != plan.Undone:
				extra = append(extra, unit)
			default:
				r.Unmanaged = append(r.Unmanaged, unit.String())
			}
		}
		for i, rendering := range r.renderLeniently(extra) {
			unit := &plan.Unit{Unit: extra[i], Generated: rendering.Files, Pruned: true}
			if unit.ID = owners[unit.Instance].id; unit.ID == "" {
				unit.ID = rendering.ID
			}
			if unit.ID == "" {
				r.Unmanaged = append(r.Unmanaged, unit.String())
			} else if !listed[unit.ID] {
				set.Units, listed[unit.ID] = append(set.Units, unit), true
			}
		}
	}
	return nil
}

// takesUnlisted reports whether the owner's unlisted instances are the set's own.
// Manifests that name no owner may each have some of an installed template.
func takesUnlisted(set *plan.Set) bool {
	return set.Prune != plan.PruneNone || set.Template.Owned() || set.Owner != plan.DefaultOwner
}

// listed has the names and the IDs of all units in the request.
func (r *run) listed() map[string]bool {
	listed := map[string]bool{}
	for _, set := range r.sets {
		for _, unit := range set.Units {
			listed[unit.String()], listed[unit.ID] = true, true
		}
	}
	return listed
}

// renderLeniently is for units on their way out, which may no longer render.
func (r *run) renderLeniently(units []driver.Unit) []driver.Rendering {
	if len(units) == 0 {
		return nil
	}
	renderings := r.Backend.Render(units)
	for i := range renderings {
		if renderings[i].Err != nil {
			renderings[i].Files = nil
		}
	}
	return renderings
}

type recorded struct{ id, owner string }

// instancesOf finds a set's instances in the records and in the manager.
func (r *run) instancesOf(ctx context.Context, set *plan.Set) (map[string]recorded, error) {
	found := map[string]recorded{}
	if lister, ok := r.Backend.(driver.Lister); ok {
		bounded, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		instances, err := lister.Instances(bounded, set.Template.Name)
		if err != nil {
			return nil, fmt.Errorf("list the instances of %s: %w", set.Spec, err)
		}
		for _, instance := range instances {
			found[instance] = recorded{}
		}
	}
	for id, record := range r.store.Services {
		if record.Name == set.Template.Name && record.Instance != "" && record.Owner != "" {
			found[record.Instance] = recorded{id, record.Owner}
		}
	}
	return found, nil
}
