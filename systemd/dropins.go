package systemd

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// dropIns gives the files that adjust a unit, in the order in which they apply.
func (t *tree) dropIns(id string) []*unitFile {
	name := parseName(id)
	own := []string{id}
	if name.instance != "" {
		own = append(own, name.template())
	}
	dirs := t.dropInDirs(id)
	for _, owner := range own {
		for _, alias := range t.aliasesWithDropIns(owner) {
			dirs = append(dirs, t.dropInDirs(alias)...)
		}
	}
	dirs = append(dirs, t.entries[strings.TrimPrefix(name.suffix, ".")+".d"]...)

	holders := map[string]entry{} // of two files with one name, the first wins
	for _, dir := range dirs {
		for _, e := range t.list(dir.path()) {
			if _, taken := holders[e.Name()]; !taken && path.Ext(e.Name()) == ".conf" && e.Name()[0] != '.' {
				holders[e.Name()] = dir
			}
		}
	}
	var files []*unitFile
	for _, base := range slices.Sorted(maps.Keys(holders)) {
		file, _ := t.read(holders[base].path() + "/" + base)
		if file == nil {
			continue
		}
		// systemctl looks for [Install] under the unit's own names only.
		if !slices.Contains(own, strings.TrimSuffix(holders[base].name, ".d")) {
			file.settings = slices.DeleteFunc(file.settings, func(line setting) bool { return line.section == "Install" })
		}
		files = append(files, file)
	}
	return files
}

// dropInDirs gives the directories for one name, by falling priority: first by
// their place on the search path, then from the exact name to its shortest prefix.
func (t *tree) dropInDirs(id string) []entry {
	name := parseName(id)
	dirs := slices.Clone(t.entries[id+".d"])
	if name.instance != "" {
		dirs = append(dirs, t.entries[name.template()+".d"]...)
	}
	for i := len(name.prefix) - 2; i > 0; i-- {
		if name.prefix[i] == '-' {
			dirs = append(dirs, t.entries[name.prefix[:i+1]+name.suffix+".d"]...)
		}
	}
	slices.SortStableFunc(dirs, func(a, b entry) int { return slices.Index(t.search, *a.dir) - slices.Index(t.search, *b.dir) })
	return dirs
}

// aliasesWithDropIns gives those other names of a unit that have a directory.
func (t *tree) aliasesWithDropIns(id string) []string {
	if t.aliases == nil {
		t.aliases = map[string][]string{}
		for dir := range t.entries {
			alias, ok := strings.CutSuffix(dir, ".d")
			if !ok {
				continue
			}
			target := alias
			for hops := 0; hops < maxAliasHops && t.mayBeAlias(target) && t.fragment(target).alias != ""; hops++ {
				target = t.fragment(target).alias
			}
			if target != alias {
				t.aliases[target] = append(t.aliases[target], alias)
			}
		}
	}
	return slices.Sorted(slices.Values(t.aliases[id]))
}
