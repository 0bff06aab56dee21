package systemd

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

const (
	// dropInName sorts before the override.conf of `systemctl edit`, which so wins.
	dropInName = "50-svckit.conf"

	header = "# " + driver.Mark + ". Changes are overwritten; use `systemctl edit` for your own.\n"

	defaultRestartDelay = time.Second
)

// Render implements [driver.Backend].
func (b *Backend) Render(units []driver.Unit) []driver.Rendering {
	r := renderer{tree: readTree(b.layout)}
	renderings := make([]driver.Rendering, len(units))
	for i, unit := range units {
		out := &renderings[i]
		if out.ID, out.Err = r.unitID(unit); out.Err != nil {
			continue
		}
		if !unit.Owned() && r.mayBeAlias(out.ID) {
			out.ID = r.find(out.ID).id
		}
		out.Files, out.Err = r.files(out.ID, unit)
	}
	return renderings
}

// mayBeAlias spares reading the file of a unit that cannot be one.
func (t *tree) mayBeAlias(id string) bool {
	isLink := func(e entry) bool { return e.link }
	return slices.ContainsFunc(t.entries[id], isLink) || slices.ContainsFunc(t.entries[parseName(id).template()], isLink)
}

// renderer remembers the last template, which the instances of a set share.
type renderer struct {
	*tree
	of       *driver.Unit
	template []driver.File
}

// adjusts reports whether a unit that svckit does not own gets a drop-in.
func adjusts(unit driver.Unit) bool { return !unit.Empty() || len(unit.Native.Systemd) > 0 }

// ownedPath is the file that defines an owned unit, and whether it is a template.
func (l layout) ownedPath(id string, unit driver.Unit) (string, bool) {
	if unit.Instance != "" && madeOf(unit.Instance, plainPunctuation) {
		return l.config + "/" + parseName(id).template(), true
	}
	return l.config + "/" + id, false
}

func (l layout) dropInPath(id string) string { return l.config + "/" + id + ".d/" + dropInName }

func (r *renderer) files(id string, unit driver.Unit) ([]driver.File, error) {
	if !adjusts(unit) {
		return nil, nil
	}
	if err := r.supports(id, unit.Definition); err != nil {
		return nil, err
	}
	// A drop-in is per instance: other instances of the template are not ours.
	path, q := r.dropInPath(id), &quoter{instance: unit.Instance}
	if unit.Owned() {
		path, q.shared = r.ownedPath(id, unit)
	}
	// An id that begins or ends with a dot can make ".." of a path that suits the others.
	dotted := strings.Trim(unit.Instance, ".") != unit.Instance
	if q.shared && !dotted && r.of != nil && r.of.Name == unit.Name && reflect.DeepEqual(&r.of.Definition, &unit.Definition) {
		return r.template, nil
	}
	text := q.format(q.override(r.settingsFor(q, unit.Definition), unit.Native.Systemd, id))
	if q.err != nil {
		return nil, q.err
	}
	files := []driver.File{{Path: path, Data: text, Mode: 0o644}}
	if q.shared {
		r.of, r.template = new(unit), files
	}
	return files, nil
}

func (l layout) supports(id string, d driver.Definition) error {
	switch {
	case len(d.Args) > 0:
		return driver.Errorf(driver.ErrUnsupported,
			"systemd cannot add args to an installed unit; use env if the unit reads a variable, or a native ExecStart")
	case l.user && d.User+d.Group != "":
		return driver.Errorf(driver.ErrUnsupported, "a user's own systemd cannot change the user or group; leave them out")
	case d.Restart == driver.RestartAlways && nativeType(d) == "oneshot":
		return driver.Errorf(driver.ErrUnsupported, "systemd does not restart a oneshot always; use on-failure or never")
	}
	if d.Description = ""; !isService(id) && !d.Empty() {
		return driver.Errorf(driver.ErrUnsupported, "%s is not a service, so it takes only a description and native settings", id)
	}
	return nil
}

func nativeType(d driver.Definition) string {
	if values := d.Native.Systemd["Service"]["Type"]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// settingsFor translates the portable fields.
func (l layout) settingsFor(q *quoter, d driver.Definition) settings {
	var s settings
	add := func(section, key, value string) { s = append(s, setting{section, key, value}) }
	text := func(key, field, value string, quote func(what, text string) string) {
		if value != "" {
			add("Service", key, quote(field, value))
		}
	}
	if d.Description != "" {
		add("Unit", "Description", q.description(d.Description))
	}
	if d.Owned() {
		if !l.user {
			add("Unit", "After", "network.target")
		}
		// Unlike simple, exec fails the start when the program or user is missing.
		add("Service", "Type", "exec")
		add("Service", "ExecStart", q.command(d.Exec))
		add("Install", "WantedBy", l.target)
		if nativeType(d) != "oneshot" {
			d.Restart = cmp.Or(d.Restart, driver.RestartOnFailure)
		}
		if d.Restart != "" && d.Restart != driver.RestartNever {
			d.RestartDelay = cmp.Or(d.RestartDelay, defaultRestartDelay)
			if !setsStartLimit(d.Native.Systemd) {
				// By default systemd gives up for good after five quick failures.
				add("Unit", "StartLimitIntervalSec", "0")
			}
		}
	}
	if d.Reloadable {
		if !d.Owned() {
			add("Service", "ExecReload", "")
		}
		add("Service", "ExecReload", `:/bin/sh -c "kill -HUP $MAINPID"`) // not every host has /bin/kill
	}
	text("User", "user", d.User, q.bare)
	text("Group", "group", d.Group, q.bare)
	text("WorkingDirectory", "dir", d.Dir, q.path)
	for _, name := range slices.Sorted(maps.Keys(d.Env)) {
		if name == "" || !madeOf(name, "_") || name[0] >= '0' && name[0] <= '9' {
			q.refuse("env: systemd would drop %q; use letters, digits and _, and no digit first", name)
		}
		add("Service", "Environment", q.word("env "+name, name+"="+d.Env[name]))
	}
	text("EnvironmentFile", "env_file", d.EnvFile, q.file)
	switch d.Restart {
	case "":
	case driver.RestartNever:
		add("Service", "Restart", "no")
	case driver.RestartAlways, driver.RestartOnFailure:
		add("Service", "Restart", string(d.Restart))
	default:
		q.refuse("restart: %q is not on-failure, always or never", d.Restart)
	}
	if d.RestartDelay > 0 {
		add("Service", "RestartSec", timeSpan(d.RestartDelay))
	}
	if d.StopTimeout > 0 {
		add("Service", "TimeoutStopSec", timeSpan(d.StopTimeout))
	}
	if d.OpenFiles > 0 {
		add("Service", "LimitNOFILE", strconv.Itoa(d.OpenFiles))
	}
	return s
}

func setsStartLimit(native driver.SystemdSettings) bool {
	for _, keys := range native {
		for key := range keys {
			if strings.HasPrefix(key, "StartLimit") {
				return true
			}
		}
	}
	return false
}

// override replaces our settings with the native ones, key by key.
func (q *quoter) override(s settings, native driver.SystemdSettings, id string) settings {
	kind := parseName(id).suffix[1:]
	own := strings.ToUpper(kind[:1]) + kind[1:]
	for _, section := range slices.Sorted(maps.Keys(native)) {
		custom := strings.HasPrefix(section, "X-") && madeOf(section, "-_")
		if section != "Unit" && section != own && section != "Install" && !custom {
			q.refuse("native section %q is not one of Unit, %s and Install, so systemd would ignore it", section, own)
		}
		for _, key := range slices.Sorted(maps.Keys(native[section])) {
			if key == "" || !madeOf(key, "-_") {
				q.refuse("native setting %q is not the name of a systemd setting", key)
			}
			// These two merge by variable, so env and env_file are not lost.
			if key != "Environment" && key != "EnvironmentFile" {
				s = slices.DeleteFunc(s, func(line setting) bool { return line.section == section && line.key == key })
			}
			for _, value := range native[section][key] {
				s = append(s, setting{section, key, q.native(key, value)})
			}
		}
	}
	return s
}

// format writes the sections in their customary order.
func (q *quoter) format(s settings) []byte {
	rank := map[string]int{"Unit": -1, "Install": 1}
	slices.SortStableFunc(s, func(a, b setting) int {
		return cmp.Or(cmp.Compare(rank[a.section], rank[b.section]), cmp.Compare(a.section, b.section))
	})
	text := []byte(header)
	for i, line := range s {
		if i == 0 || line.section != s[i-1].section {
			text = fmt.Appendf(text, "\n[%s]\n", line.section)
		}
		if len(line.key)+1+len(line.value) > maxLine {
			q.refuse("%s would be longer than the 1 MiB that systemd reads of a line", line.key)
		}
		text = fmt.Appendf(text, "%s=%s\n", line.key, line.value)
	}
	return text
}
