package systemd

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

// Instances implements [driver.Lister]. Failed instances count as well.
func (b *Backend) Instances(ctx context.Context, template string) ([]string, error) {
	r, err := b.newRequest([]driver.Unit{{Name: template}})
	if err != nil {
		return nil, err
	}
	t := r.tree
	id, _ := t.unitID(driver.Unit{Name: template}) // newRequest has checked it
	name := parseName(t.find(parseName(id).template()).id)
	spelling := t.spellingOf(name.template())

	ids := map[string]bool{}
	add := func(unit string) {
		n := parseName(unit)
		// A name that no id leads back to would have another unit acted on.
		if id := spelling.decode(n.instance); n.instance != "" && unit == name.with(spelling.encode(id)) {
			ids[id] = true
		}
	}
	t.linksTo("")
	for unit, links := range t.wants {
		if slices.ContainsFunc(links, func(l link) bool { return l.role == persistent || l.role == temporary }) {
			add(unit)
		}
	}
	for entry := range t.entries {
		if !strings.HasPrefix(entry, name.prefix+"@") {
			continue
		}
		if unit, isDir := strings.CutSuffix(entry, ".d"); isDir && exists(t.real(t.dropInPath(unit))) {
			add(unit)
		} else if !isDir && t.fragment(entry).file != nil {
			add(entry)
		}
	}
	if r.manager != nil {
		rows, err := r.manager.matching(ctx, name.with("*"))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if row.active != "inactive" || row.job != "" {
				add(row.id)
			}
		}
	}
	return slices.Sorted(maps.Keys(ids)), t.err
}
