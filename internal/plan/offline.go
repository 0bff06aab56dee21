package plan

import (
	"cmp"
	"fmt"

	"github.com/svckit/svckit/svc/driver"
)

// Offline gives the files of rendered sets for a host that has none of them yet,
// and the units that start at boot there.
func Offline(sets []*Set) (files []driver.File, enabled []driver.Unit, err error) {
	seen := map[string]bool{}
	add := func(file driver.File) {
		if !seen[file.Path] {
			files, seen[file.Path] = append(files, file), true
		}
	}
	for _, set := range sets {
		for _, unit := range set.Units {
			underivable := unit.Missing != nil && len(unit.Generated) == 0
			if set.Goal == Absent || underivable && set.IfInstalled {
				continue
			} else if underivable {
				return nil, nil, fmt.Errorf("%s: %w", unit, unit.Missing)
			}
			for _, file := range unit.Generated {
				add(file)
			}
			for _, file := range unit.Files {
				add(driver.File{Path: file.Asked, Data: file.Data, Mode: cmp.Or(file.Mode, file.NewMode)})
			}
			if set.Boot == driver.Enable {
				enabled = append(enabled, unit.Unit)
			}
		}
	}
	return files, enabled, nil
}
