package rcd

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/rcd/internal/ksh"
	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// draft is a rendered unit, with what is needed to compare it with others.
type draft struct {
	files []driver.File

	pattern *pexp.Pattern // nil if it is not known, or not ours to choose
	process string        // a command line that its process could have
	rtable  string
}

func (d *draft) identify(vars ksh.Vars, process string) {
	d.pattern, d.process, d.rtable = patternOf(vars), process, vars.Get("daemon_rtable")
}

// patternOf gives nil where only rcctl can tell which processes a script means.
func patternOf(vars ksh.Vars) *pexp.Pattern {
	text, known := vars.Lookup("pexp")
	if !known {
		return nil
	}
	pattern, _ := pexp.Compile(text)
	return pattern
}

func invalid(format string, args ...any) error {
	return driver.Errorf(driver.ErrInvalid, format, args...)
}

func unsupported(format string, args ...any) error {
	return driver.Errorf(driver.ErrUnsupported, format, args...)
}

func collision(name string, other driver.Unit) error {
	return invalid("its rc.d name %s is also that of %q; rename one of them", name, other.String())
}

// Render implements [driver.Backend].
func (b *Backend) Render(units []driver.Unit) []driver.Rendering {
	t := b.readTree()
	renderings, drafts := make([]driver.Rendering, len(units)), make([]draft, len(units))
	first := map[string]driver.Unit{}
	for i, unit := range units {
		r := &renderings[i]
		r.ID = t.name(unit)
		drafts[i], r.Err = t.render(unit, r.ID)
		if other, seen := first[r.ID]; !seen {
			first[r.ID] = unit
		} else if other.Instance != unit.Instance || other.Name != unit.Name && other.Owned() && unit.Owned() {
			r.Err = collision(r.ID, other)
		}
		r.Files, r.Err = drafts[i].files, cmp.Or(t.err, t.entry(r.ID).err, r.Err)
	}
	for i, d := range drafts {
		for j, other := range drafts {
			if renderings[i].Err == nil && other.process != "" && d.rtable == other.rtable &&
				d.pattern.Match(other.process) && renderings[i].ID != renderings[j].ID {
				renderings[i].Err = invalid("rc.d finds processes by their command line, and could not tell this one from that of %q; "+
					"give each its own arguments, with %s before the last one", units[j].String(), driver.Placeholder)
			}
		}
	}
	return renderings
}

func (t *tree) render(unit driver.Unit, name string) (draft, error) {
	if err := honoured(unit.Definition); err != nil {
		return draft{}, err
	}
	if unit.Owned() {
		return t.renderOwned(unit, name)
	}
	values, err := variables(unit.Expanded())
	if err != nil {
		return draft{}, err
	}
	if unit.Instance != "" {
		return t.renderInstance(unit, name, values)
	}
	return t.renderInstalled(unit, name, values)
}

// renderInstalled adjusts a service that someone else installed.
func (t *tree) renderInstalled(unit driver.Unit, name string, values map[string]string) (draft, error) {
	script := t.entry(name).script
	if unit.Args != nil {
		flags, err := asFlags(unit.ExpandAll(unit.Args))
		if err != nil {
			return draft{}, err
		}
		if flags == "" {
			flags, _ = t.fallback(name, "flags")
		}
		values["flags"] = tidyFlags(flags)
	}
	if len(values) > 0 {
		switch {
		case rcconf.Special(name):
			return draft{}, unsupported("%s is a special variable, which can only be enabled or disabled", name)
		case script != nil && script.Meta():
			return draft{}, unsupported("%s is a meta script, which has no settings; give them to its members", name)
		}
	}
	files, err := settingFiles(script, unit, name, values)
	return draft{files: files}, err
}

// settingFiles gives the lines of rc.conf.local for values. The script that will
// read them is nil if it is not installed yet.
func settingFiles(script *script, unit driver.Unit, name string, values map[string]string) ([]driver.File, error) {
	if len(values) > 0 && name != strings.ToLower(name) {
		return nil, unsupported("rc.subr ignores the settings of a name with capitals; rename %s", scriptPath(name))
	}
	if unit.Reloadable && script != nil && script.Eval(name, nil).Get("rc_reload") == "NO" {
		return nil, unsupported("%s cannot reload", script.path)
	}
	var files []driver.File
	for _, variable := range slices.Sorted(maps.Keys(values)) {
		if script != nil && script.unit != nil && script.Eval(name, map[string]string{variable: "?"}).Get("daemon_"+variable) != "?" {
			return nil, unsupported("its %s is part of %s; change it in the definition that made that script", variable, script.path)
		}
		files = append(files, setting(name, variable, values[variable]))
	}
	return files, nil
}

// honoured refuses the fields that rc.d has no way to carry out.
func honoured(def driver.Definition) error {
	switch {
	case def.Restart != "" && def.Restart != driver.RestartNever, def.RestartDelay != 0:
		return unsupported("rc.d does not restart a daemon that ends; leave restart and restart_delay unset")
	case def.Group != "":
		return unsupported("rc.d runs a daemon in its user's groups; leave group unset")
	case def.Owned():
		return nil
	}
	native := def.Native.Rcd
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"description", def.Description != ""},
		{"env", len(def.Env) > 0},
		{"env_file", def.EnvFile != ""},
		{"open_files", def.OpenFiles != 0},
		{"native.rcd.daemonizes", native.Daemonizes},
		{"native.rcd.interpreted", native.Interpreted},
		{"native.rcd.pexp", native.Pexp != ""},
		{"native.rcd.logger: none", native.Logger == "none"},
	} {
		if field.set {
			return unsupported("rc.d cannot apply %s to an installed script; leave it out, or define the service with exec", field.name)
		}
	}
	return nil
}

const plainChars = "letters, digits and _=:/@,%.-"

var (
	// plainWord passes unchanged through rc.conf.local, an eval as root, a shell
	// and a regular expression, though there "." matches more than itself.
	plainWord = lazy.Regexp(`^[A-Za-z0-9_=:/@,%.-]+$`)
	userName  = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	priority  = lazy.Regexp(`^(auth|authpriv|cron|daemon|ftp|lpr|mail|news|syslog|user|uucp|local[0-7])\.` +
		`(` + strings.Join(levels(), "|") + `)$`)
)

// asFlags joins arguments that rc.conf.local can carry.
func asFlags(args []string) (string, error) {
	for _, arg := range args {
		if !plainWord().MatchString(arg) {
			return "", invalid("rc.d flags are read by a shell and as a pattern, so they can hold only %s, not %q; "+
				"define the service with exec instead", plainChars, arg)
		}
	}
	flags := strings.Join(args, " ")
	if flags == "NO" {
		return "", invalid("the flags NO would disable the service; set enabled instead")
	}
	return flags, fits(flags)
}

// variables gives the values that a definition names, flags aside.
func variables(def driver.Definition) (map[string]string, error) {
	const maxRtable = 255
	native := def.Native.Rcd
	values := map[string]string{"user": def.User, "execdir": def.Dir, "logger": native.Logger}
	switch {
	case def.User != "" && !userName().MatchString(def.User):
		return nil, invalid("rc.d needs the user's login name, not %q", def.User)
	case def.Dir != "" && (!plainWord().MatchString(def.Dir) || def.Dir[0] != '/'):
		return nil, invalid("rc.d does not quote an installed script's dir, so it must be an absolute path of %s, not %q", plainChars, def.Dir)
	case native.Logger == "none":
		delete(values, "logger")
	case native.Logger != "" && !priority().MatchString(native.Logger):
		return nil, invalid("native.rcd.logger must be a syslog facility and level, such as %s, not %q", defaultLogger, native.Logger)
	}
	if native.Rtable != nil {
		if *native.Rtable < 0 || *native.Rtable > maxRtable {
			return nil, invalid("native.rcd.rtable must be from 0 to %d, not %d", maxRtable, *native.Rtable)
		}
		values["rtable"] = strconv.Itoa(*native.Rtable)
	}
	if def.StopTimeout > 0 {
		values["timeout"] = strconv.Itoa(int((def.StopTimeout-1)/time.Second) + 1)
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values, nil
}
