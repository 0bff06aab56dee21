package plan

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// Facts is everything that a plan may depend on.
type Facts struct {
	Traits driver.Traits
	Now    time.Time

	Key       state.Key
	Records   map[string]state.Service
	Journals  map[string]*state.Journal
	Originals Seen[map[string]driver.File] // read only where files may be given back

	// Wanted are the paths that some Spec of the request asks for.
	Wanted map[string]bool

	Status   map[*Unit]driver.Status
	Obstacle map[*Unit]error // a missing user, group or program
	Findings map[*Set][]Seen[Finding]
	Owners   map[*File]Seen[driver.Owner]

	// Disk has the paths that svckit writes, and the definitions that it might
	// shadow. Content has those, and the paths that it only watches.
	Disk    map[string]Seen[driver.File]
	Content map[string]Seen[state.Content]

	// Installing is set while a prerequisite of the request is unmet. What is
	// missing until then may come with it.
	Installing bool

	// Lenient takes what the caller may not read to be unchanged, with a note.
	Lenient bool
}

// Seen is a value, or why it could not be had.
type Seen[T any] struct {
	Value T
	Err   error
}

// within reports whether path is dir or lies under it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == filepath.Separator)
}

// cached reports whether the manager reads path only on a refresh.
func (f *Facts) cached(path string) bool {
	return slices.ContainsFunc(f.Traits.DefinitionDirs, func(dir string) bool { return within(path, dir) })
}

// IsPath reports whether a record's input is a path, not a requirement.
func IsPath(input string) bool { return !strings.HasPrefix(input, requirementPrefix) }

// Fresh gives record as it is for a process that starts on what is there now. An
// input that cannot be read keeps its digest.
func (f *Facts) Fresh(record state.Service) state.Service {
	return runningOn(record, func(key string) (state.Content, bool) {
		seen, ok := f.Content[key]
		if seen.Err != nil {
			return state.Unreadable, ok
		}
		return seen.Value, ok
	})
}
