package rcd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/svc/driver"
)

// instance is a unit on its way to becoming an instance of an installed script.
type instance struct {
	*tree
	unit     driver.Unit
	name     string
	template string
	values   map[string]string // the settings that it names
}

// renderInstance gives a link to the template where that is safe or already
// there, and otherwise a copy of the template with the arguments built in.
func (t *tree) renderInstance(unit driver.Unit, name string, values map[string]string) (draft, error) {
	in := instance{t, unit, name, t.templateName(unit.Name), values}
	made := t.entry(name).made()
	exists := t.instanceID(name, in.template) == unit.Instance
	if len(unit.Args) == 0 && exists {
		return in.existing()
	}
	if len(unit.Args) == 0 && unit.Native.Rcd.Rtable == nil {
		return draft{}, driver.Errorf(driver.ErrNotInstalled,
			"not installed; a new instance of %s needs args that set its process apart", in.template)
	}
	if made != nil && !exists {
		return draft{}, collision(name, *made)
	}

	args := unit.ExpandAll(unit.Args)
	flags, flagsErr := asFlags(args)
	_, readable := instanceName(in.template, unit.Instance)
	linked := exists && made == nil
	linkable := flagsErr == nil && (readable || linked)
	script := t.entry(in.template).script
	if script == nil {
		missing := t.installed(driver.Unit{}, in.template)
		if !linkable {
			return draft{}, fmt.Errorf("%w, and with this id or these args the instance needs a copy of that script", missing)
		}
		d, err := in.link(flags)
		return d, cmp.Or(err, missing)
	}
	if err := shareable(script); err != nil {
		return draft{}, err
	}
	// With the id in its command, it is the same instance under any name.
	if !exists && !slices.Equal(args, unit.Args) {
		words, _ := script.Eval(name, map[string]string{"flags": " "}).Command()
		if err := t.unclaimed(in.template, append(words, args...)); err != nil {
			return draft{}, err
		}
	}
	shape, shapeErr := shapeOf(script, name)
	_, checksItself := script.Functions["rc_check"]
	_, stopsItself := script.Functions["rc_stop"]
	if linkable && (linked || checksItself && stopsItself || len(args) == 0 || shapeErr == nil && shape.exact) {
		d, err := in.link(flags)
		if shapeErr == nil && shape.exact && !checksItself {
			vars := script.Eval(name, in.merged())
			d.identify(vars, vars.Get("pexp"))
		}
		return d, err
	}
	if shapeErr != nil {
		return draft{}, shapeErr
	}
	return in.copy(script, shape, args)
}

// merged gives the settings that the instance will have.
func (in instance) merged() map[string]string {
	settings := in.settings(in.name)
	maps.Copy(settings, in.values)
	return settings
}

// existing leaves an instance's command as it is.
func (in instance) existing() (draft, error) {
	entry := in.entry(in.name)
	if entry.Type == driver.Link {
		return in.link("")
	}
	files, err := settingFiles(entry.script, in.unit, in.name, in.values)
	if text := string(entry.Data); strings.HasPrefix(text, header(*entry.made())+copyNote) {
		// Like a link, the copy is what makes the instance exist.
		files = append(files, scriptFile(in.name, text))
	}
	return draft{files: files}, err
}

func (in instance) link(flags string) (draft, error) {
	link := driver.File{Path: scriptPath(in.name), Type: driver.Link, Data: []byte(scriptPath(in.template))}
	if entry := in.entry(in.name); in.linksTo(entry, in.template) {
		link.Data = entry.Data
	}
	if flags != "" {
		in.values["flags"] = flags
	}
	files, err := settingFiles(in.entry(in.template).script, in.unit, in.name, in.values)
	return draft{files: append([]driver.File{link}, files...)}, err
}

var perInstance = lazy.Regexp(`daemon_flags|pexp|_name\b|_rc_sendsig`)

// sharedFunction reports whether a script has a function of that name which
// does the same for all of its instances.
func sharedFunction(script *script, function string) bool {
	body, found := script.Functions[function]
	return found && !perInstance().MatchString(body)
}

// shareable refuses a script that cannot have instances in any form.
func shareable(script *script) error {
	switch {
	case script.Meta():
		return unsupported("%s is a meta script, which cannot have instances", script.path)
	case script.unit != nil:
		return unsupported("%s was generated for one service; put exec and instances in one definition instead", script.path)
	}
	for _, function := range []string{"rc_start", "rc_check", "rc_stop"} {
		if sharedFunction(script, function) {
			return noInstances(script, "its %s ignores the flags, so it would act on the wrong process", function)
		}
	}
	return nil
}

func noInstances(script *script, format string, args ...any) error {
	return unsupported("no safe instance of %s can be made: %s; define the instances with exec instead",
		script.path, fmt.Sprintf(format, args...))
}

// shape is a script's pattern, taken apart where the flags go.
type shape struct {
	before, after string
	daemon        string
	exact         bool // as it stands it has the flags, and marks their end
}

var interpreted = lazy.Regexp(`^` + titleStart + interpreter)

// shapeOf finds where flags go by giving the script some.
func shapeOf(script *script, name string) (shape, error) {
	const probe = "svckit_flags"
	pattern, known := script.Eval(name, map[string]string{"flags": probe}).Lookup("pexp")
	words, err := script.Eval(name, map[string]string{"flags": " "}).Command()
	if !known || err != nil {
		return shape{}, noInstances(script, "only running it would tell how it finds its process")
	}
	s := shape{daemon: strings.Join(words, " ")}
	var found bool
	if s.before, s.after, found = strings.Cut(pattern, " "+probe); found {
		s.exact = s.after == "" || s.after == titleEnd || s.after[0] == ' '
	} else if s.before, s.after, found = strings.Cut(pattern, s.daemon); found {
		s.before += s.daemon
	}
	if !found || !s.exact && s.after != "" && s.after != ".*" && s.after != titleEnd {
		return shape{}, noInstances(script, "its pattern %q does not single out a process by its arguments", script.Eval(name, nil).Get("pexp"))
	}
	if s.after == ".*" {
		s.after = titleEnd
	}
	return s, nil
}

// pattern gives one that matches these arguments only, and a command line that
// it matches.
func (s shape) pattern(args string) (pattern, process string) {
	command := s.daemon + " " + args
	if prefix := interpreted().FindString(s.before); prefix != "" && s.before == prefix+s.daemon {
		// The copy must outlast an upgrade of the interpreter, titled or not.
		return titleStart + interpreter + pexp.Quote(command) + titleEnd, prefix + command
	}
	return s.before + " " + pexp.Quote(args) + s.after, s.before + " " + args
}

const copyNote = "# A copy of "

// copy gives the template's text with the instance's own flags and pattern.
func (in instance) copy(script *script, shape shape, args []string) (draft, error) {
	joined := strings.Join(args, " ")
	if err := fits(shape.daemon + " " + joined); err != nil {
		return draft{}, err
	}
	if len(args) == 0 {
		return draft{}, invalid("an instance whose id is not made of lower-case letters, digits, _ and - needs args")
	}
	if strings.Contains(joined, "\n") {
		return draft{}, invalid("rc.d records flags on one line, so args cannot hold a newline; define the instances with exec instead")
	}
	flags, err := asFlags(args)
	if err != nil {
		flags = shell.Join(args)
		for _, function := range slices.Sorted(maps.Keys(script.Functions)) {
			if strings.Contains(script.Functions[function], "daemon_flags") {
				return draft{}, noInstances(script, "its %s may not keep the quoting that %q needs", function, joined)
			}
		}
		if joined == "NO" {
			return draft{}, err
		}
	}
	pattern, process := shape.pattern(joined)
	body := script.text[:script.Call]
	if strings.HasPrefix(body, "#!") {
		_, body, _ = strings.Cut(body, "\n")
	}
	text := header(in.unit) + copyNote + scriptPath(in.template) + " with its own flags and pattern.\n" +
		body + assign("daemon_flags", flags) + assign("pexp", pattern) + "\n" + script.text[script.Call:]

	settings, err := settingFiles(script, in.unit, in.name, in.values)
	d := draft{files: append([]driver.File{scriptFile(in.name, text)}, settings...)}
	d.identify(parseScript(d.files[0]).Eval(in.name, in.merged()), process)
	return d, err
}
