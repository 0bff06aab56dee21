package salt

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// neighbours is the prerequisite that no other drop-in undoes ours. Salt reads
// them in sorted order: a later value wins, maps merge and lists are joined.
type neighbours struct {
	dropIns []dropIn

	// proxyFile is the proxies' main config. It and their shared drop-ins, which
	// come first in dropIns, must not set an id.
	proxyFile string
}

func (n neighbours) String() string { return "Salt's other drop-ins" }

// Meet is never due: other people's files are not ours to change.
func (n neighbours) Meet(context.Context, driver.Host) error { return nil }

func (n neighbours) Check(_ context.Context, host driver.Host, _ bool) (svc.Finding, error) {
	var notes []string
	for i, ours := range n.dropIns {
		var wanted map[string]any
		if err := ours.settings.Decode(&wanted); err != nil {
			return svc.Finding{}, err
		}
		paths, err := otherDropIns(host.FS, ours.dir)
		if err != nil {
			return svc.Finding{}, err
		}
		sharedByProxies := i == 0 && n.proxyFile != ""
		if sharedByProxies {
			paths = append(paths, n.proxyFile)
		}
		for _, path := range paths {
			theirs, err := readSettings(host.FS, path)
			if err != nil {
				return svc.Finding{}, err
			}
			if sharedByProxies && theirs["id"] != nil {
				return svc.Finding{}, fmt.Errorf("%s sets id, which every proxy would take; remove it there", path)
			}
			if path == n.proxyFile {
				continue // any drop-in replaces the main file's keys
			}
			lost, won := clashes(wanted, theirs, filepath.Base(path) > dropInName)
			if len(lost) > 0 {
				return svc.Finding{}, fmt.Errorf("%s also sets %s, and Salt would not use the value asked for; remove it there",
					path, strings.Join(lost, ", "))
			}
			if len(won) > 0 {
				notes = append(notes, fmt.Sprintf("%s also sets %s, which %s overrides", path, strings.Join(won, ", "), dropInName))
			}
		}
	}
	return svc.Finding{Met: true, Note: strings.Join(notes, "; ")}, nil
}

func otherDropIns(files driver.FS, dir string) ([]string, error) {
	names, err := files.List(dir)
	var paths []string
	for _, name := range names {
		if strings.HasSuffix(name, ".conf") && name != dropInName && name[0] != '.' {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths, err
}

// readSettings gives no settings for a file that does not parse: Salt's own
// verdict on it shows when the service starts.
func readSettings(files driver.FS, path string) (map[string]any, error) {
	target, err := files.Resolve(path)
	if err != nil {
		return nil, err
	}
	read, errs := files.Read([]string{target})
	var settings map[string]any
	_ = yaml.Unmarshal(read[0].Data, &settings)
	return settings, errs[0]
}

// clashes names the settings of ours that theirs would change, and those of
// theirs that ours would.
func clashes(ours, theirs map[string]any, theirsLater bool) (lost, won []string) {
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		other, both := theirs[key]
		if !both || reflect.DeepEqual(ours[key], other) {
			continue
		}
		ourMap, isMap := ours[key].(map[string]any)
		theirMap, alsoMap := other.(map[string]any)
		_, isList := ours[key].([]any)
		_, alsoList := other.([]any)
		switch {
		case isMap && alsoMap:
			innerLost, innerWon := clashes(ourMap, theirMap, theirsLater)
			lost, won = append(lost, within(key, innerLost)...), append(won, within(key, innerWon)...)
		case theirsLater || isList && alsoList:
			lost = append(lost, key)
		default:
			won = append(won, key)
		}
	}
	return lost, won
}

func within(key string, inner []string) []string {
	for i := range inner {
		inner[i] = key + ":" + inner[i]
	}
	return inner
}
