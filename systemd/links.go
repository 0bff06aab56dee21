package systemd

import (
	"path"
	"slices"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

// link is a symlink by which a unit is enabled.
type link struct {
	path string
	role role
}

// linksTo gives the links by which other units pull this one in.
func (t *tree) linksTo(id string) []link {
	if t.wants == nil {
		t.wants = map[string][]link{}
		for name, dirs := range t.entries {
			if ext := path.Ext(name); ext == ".wants" || ext == ".requires" || ext == ".upholds" {
				for _, dir := range dirs {
					t.indexLinks(dir)
				}
			}
		}
	}
	return t.wants[id]
}

func (t *tree) indexLinks(dir entry) {
	parent := dir.path()
	for _, e := range t.list(parent) {
		l := link{parent + "/" + e.Name(), dir.dir.role}
		// A regular file here means nothing, and a link to /dev/null the opposite.
		if target := t.readlink(l.path); target == "" || target == devNull {
			continue
		}
		id := e.Name()
		if t.mayBeAlias(id) {
			id = t.find(id).id
		}
		t.wants[id] = append(t.wants[id], l)
	}
}

// rules are what a unit's [Install] section asks for.
type rules struct {
	wants   []string // the paths of links in .wants directories and the like
	aliases []string
	also    []string
	unsure  bool // only the manager can expand them
}

// futureInstall gives the [Install] section as it will be once the unit's files
// are written.
func (t *tree) futureInstall(found installed, unit driver.Unit) settings {
	native := unit.Native.Systemd["Install"]
	if !unit.Owned() && !adjusts(unit) {
		return found.install
	}
	var own settings
	if _, replaced := native["WantedBy"]; unit.Owned() && !replaced {
		own = settings{{"Install", "WantedBy", t.target}}
	}
	for key, values := range native {
		for _, value := range values {
			own = append(own, setting{"Install", key, unit.Expand(value)})
		}
	}
	all, pending := found.settings.installSection(), own
	if unit.Owned() {
		all, pending = own, nil
	}
	for _, dropIn := range found.dropIns {
		if name := path.Base(dropIn.path); name >= dropInName {
			all, pending = append(all, pending...), nil
		}
		if unit.Owned() || dropIn.path != t.dropInPath(found.id) {
			all = append(all, dropIn.settings.installSection()...)
		}
	}
	return append(all, pending...).effective()
}

func (t *tree) rulesOf(id string, install settings) (r rules) {
	name := parseName(id)
	for _, line := range install {
		for word := range strings.FieldsSeq(line.value) {
			if word = name.expand(strings.Trim(word, `"'`)); !madeOf(word, plainPunctuation+`\`) || parseName(word).suffix == "" {
				r.unsure = r.unsure || line.key != "DefaultInstance"
				continue
			}
			switch line.key {
			case "WantedBy":
				r.wants = append(r.wants, t.config+"/"+word+".wants/"+id)
			case "RequiredBy":
				r.wants = append(r.wants, t.config+"/"+word+".requires/"+id)
			case "UpheldBy":
				r.wants = append(r.wants, t.config+"/"+word+".upholds/"+id)
			case "Also":
				r.also = append(r.also, word)
			case "Alias":
				alias := parseName(word)
				if alias.templated && alias.instance == "" {
					word = alias.with(name.instance)
				}
				if word != id && alias.suffix == name.suffix && alias.templated == name.templated {
					r.aliases = append(r.aliases, word)
				}
			}
		}
	}
	return r
}

// expand fills in the specifiers that depend on nothing but the unit's name.
func (n unitName) expand(word string) string {
	if !strings.Contains(word, "%") {
		return word
	}
	stem := n.prefix
	if n.templated {
		stem += "@" + n.instance
	}
	last := n.prefix[strings.LastIndexByte(n.prefix, '-')+1:]
	return strings.NewReplacer("%n", stem+n.suffix, "%N", stem, "%p", n.prefix, "%i", n.instance, "%j", last).Replace(word)
}

// companions gives the units under Also= that can be enabled.
func (t *tree) companions(r rules) []installed {
	var found []installed
	for _, id := range r.also {
		if name := parseName(id); name.templated && name.instance == "" {
			instance := t.find(id).install.last("Install", "DefaultInstance")
			if instance == "" {
				continue
			}
			id = name.with(instance)
		}
		if unit := t.find(id); unit.exists() && !unit.masked() {
			found = append(found, unit)
		}
	}
	return found
}

// comparison sets a unit's links against its rules.
type comparison struct {
	present []link   // all that disabling removes
	missing []string // asked for and not there
	extra   []string // there for good, and not asked for
	taken   string   // the path of an alias that belongs to another unit
	kept    int      // how many are there for good, as asked
	fixed   []link   // those that a package, a generator or `--global` made
}

func (t *tree) compare(unit installed, r rules) (c comparison) {
	links := t.linksTo(unit.id)
	for _, l := range links {
		if l.role != persistent && l.role != temporary {
			c.fixed = append(c.fixed, l)
			continue
		}
		c.present = append(c.present, l)
		if l.role == persistent && slices.Contains(r.wants, l.path) {
			c.kept++
		} else if l.role == persistent {
			c.extra = append(c.extra, l.path)
		}
	}
	for _, want := range r.wants {
		if !slices.Contains(links, link{want, persistent}) {
			c.missing = append(c.missing, want)
		}
	}
	for _, alias := range r.aliases {
		t.compareAlias(&c, unit, alias)
	}
	return c
}

func (t *tree) compareAlias(c *comparison, unit installed, alias string) {
	settled := false
	for _, e := range t.entries[alias] {
		target := t.readlink(e.path())
		ours := target != "" && path.Base(target) == path.Base(unit.path)
		if ours && (e.dir.role == persistent || e.dir.role == temporary) {
			c.present = append(c.present, link{e.path(), e.dir.role})
		}
		switch {
		case e.dir.role != persistent:
		case ours:
			c.kept, settled = c.kept+1, true
		case target == devNull || exists(t.real(e.path())):
			c.taken, settled = e.path(), true
		}
	}
	if !settled {
		c.missing = append(c.missing, t.config+"/"+alias)
	}
}

func (c comparison) fixedBy(r role) (link, bool) {
	i := slices.IndexFunc(c.fixed, func(l link) bool { return l.role == r })
	if i < 0 {
		return link{}, false
	}
	return c.fixed[i], true
}

// enablement is a unit's place at boot, in the terms of [driver.Status].
type enablement struct {
	enabled, partly, static bool
	unsure                  bool // the manager must be asked
}

// enablement judges a unit by the given [Install] section. Seen holds the units
// whose Also= led here.
func (t *tree) enablement(unit installed, install settings, seen ...string) enablement {
	if unit.script != "" {
		return enablement{enabled: t.scriptEnabled(unit.script)}
	}
	r := t.rulesOf(unit.id, install)
	c := t.compare(unit, r)
	_, everyUser := c.fixedBy(global)
	_, byGenerator := c.fixedBy(generated)
	e := enablement{unsure: r.unsure || unit.opaque}
	switch hasRules := len(r.wants)+len(r.aliases) > 0; {
	case unit.role == generated:
		return enablement{static: true, enabled: len(c.fixed)+len(c.present) > 0}
	case everyUser:
		e.enabled = true
	case hasRules && len(c.present) == 0 && (byGenerator || len(c.fixed) > 0 && parseName(unit.id).templated):
		e.enabled, e.static = true, true // as systemctl sees it, and no link of ours could undo it
	case hasRules:
		e.enabled = c.kept > 0 && len(c.missing) == 0 && !t.outdated(unit, c.extra)
		e.partly = !e.enabled && len(c.present) > 0
	case len(c.extra) > 0:
		e.enabled = true // by `systemctl add-wants`, which disabling undoes
	case len(r.also) > 0:
		return t.enablementThrough(r, append(seen, unit.id))
	default:
		e.enabled, e.static = len(c.fixed) > 0, unit.exists()
	}
	return e
}

// outdated reports whether one of the extra links is asked for by the section on
// disk, which svckit is about to replace. Any other may be an administrator's.
func (t *tree) outdated(unit installed, extra []string) bool {
	return slices.ContainsFunc(extra, func(name string) bool {
		return slices.Contains(t.rulesOf(unit.id, unit.install).wants, name)
	})
}

// enablementThrough judges an indirect unit by those that enabling it enables.
func (t *tree) enablementThrough(r rules, seen []string) enablement {
	all, some, count, unsure := true, false, 0, r.unsure
	for _, other := range t.companions(r) {
		if slices.Contains(seen, other.id) {
			continue
		}
		if e := t.enablement(other, other.install, seen...); !e.static {
			all, some, count, unsure = all && e.enabled, some || e.enabled || e.partly, count+1, unsure || e.unsure
		}
	}
	return enablement{enabled: count > 0 && all, partly: some && !all, static: count == 0, unsure: unsure}
}

// enablementFrom reads the answer of GetUnitFileState.
func enablementFrom(state string) enablement {
	switch state {
	case "enabled":
		return enablement{enabled: true}
	case "enabled-runtime":
		return enablement{partly: true}
	case "static", "generated", "transient":
		return enablement{static: true}
	}
	return enablement{}
}
