package rcd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/rcd/internal/ksh"
	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// Parts of the patterns in generated scripts.
const (
	// interpreter is what the kernel puts before a script's path. It lists them,
	// because "any word" would also match an editor that has the script open.
	interpreter = `([^ ]*/)?(k?sh|bash|perl|python|ruby|node|php|lua|tclsh)[-0-9.]*( -[^ c]+)? `
	titleStart  = `([^ ]+: )?`
	titleEnd    = `( .*)?`

	// titleRoom is left in a command line for an interpreter and a title.
	titleRoom = 128
)

const defaultLogger = "daemon.info"

// header marks a script, and keeps the name and id that its file name may not show.
func header(unit driver.Unit) string {
	return fmt.Sprintf("#!/bin/ksh\n# %s. Changes to this file will be overwritten.\n# Service: %q\n", driver.Mark, unit.String())
}

var serviceLine = lazy.Regexp(`(?m)^# Service: (".*")$`)

// generatedFor reads a header.
func generatedFor(content []byte) *driver.Unit {
	if !driver.Marked(content) {
		return nil
	}
	match := serviceLine().FindSubmatch(content)
	if match == nil {
		return nil
	}
	full, err := strconv.Unquote(string(match[1]))
	if err != nil {
		return nil
	}
	name, instance, _ := strings.Cut(full, "@")
	return &driver.Unit{Name: name, Instance: instance}
}

func scriptFile(name, text string) driver.File {
	return driver.File{Path: scriptPath(name), Data: []byte(text), Mode: 0o555}
}

func assign(variable, value string) string { return variable + "=" + ksh.Quote(value) + "\n" }

// fits refuses a command line of which pgrep would see only the start.
func fits(command string) error {
	if limit := pexp.MaxCommand - titleRoom; len(command) > limit {
		return invalid("the command line has %d bytes, and rc.d cannot find a process with more than %d; move arguments to a file",
			len(command), limit)
	}
	return nil
}

// renderOwned writes the whole script of a unit that has Exec.
func (t *tree) renderOwned(unit driver.Unit, name string) (draft, error) {
	def, native := unit.Expanded(), unit.Native.Rcd
	if rcconf.Special(name) || name == "all" || name == "daemon" {
		return draft{}, invalid("rc.d reserves the name %q; give the service another under names", name)
	}
	if made := t.entry(name).made(); made != nil && made.String() != unit.String() {
		return draft{}, collision(name, *made)
	}
	if d, found, err := t.adopt(unit, name); found {
		return d, err
	}
	command := strings.Join(def.Exec, " ")
	launch, launchErr := launchLine(def)
	pattern, patternErr := ownedPattern(unit, command)
	def.Dir = "" // launch changes to it, with the quoting that daemon_execdir lacks
	values, valuesErr := variables(def)
	if err := cmp.Or(fits(command), launchErr, patternErr, valuesErr); err != nil {
		return draft{}, err
	}
	if native.Logger == "" {
		values["logger"] = defaultLogger
	}

	var text strings.Builder
	text.WriteString(header(unit))
	if def.Description != "" {
		fmt.Fprintf(&text, "# Description: %q\n", def.Description)
	}
	// rc.subr evaluates this one.
	text.WriteString("\n" + assign("daemon", shell.Quote(def.Exec[0])))
	text.WriteString("\n. " + rcconf.Subr + "\n\n")
	// rc.subr times a start by this, and kills or hangs one that is already late.
	// Parsing a long pkg_scripts must not count.
	text.WriteString("SECONDS=0\n")
	// Coming after rc.subr, these win over rc.conf.local.
	for _, variable := range slices.Sorted(maps.Keys(values)) {
		text.WriteString(assign("daemon_"+variable, values[variable]))
	}
	text.WriteString(assign("launch", launch) + "pexp=" + pattern + "\n")
	var monitor string
	if !native.Daemonizes {
		text.WriteString("rc_bg=YES\n")
		// It then leads its logger's process group, and can be found under any title.
		monitor = "set -o monitor && "
	}
	if !def.Reloadable {
		text.WriteString("rc_reload=NO\n")
	}
	text.WriteString("\nrc_start() {\n\trc_exec \"" + monitor + "(${launch} ${daemon_flags})\"\n}\n\nrc_cmd $1\n")

	d := draft{files: []driver.File{scriptFile(name, text.String())}}
	d.identify(parseScript(d.files[0]).Eval(name, t.settings(name)), command)
	if native.Interpreted {
		d.process = "/bin/sh " + command
	}
	return d, nil
}

// launchLine gives the shell command that becomes the daemon.
func launchLine(def driver.Definition) (string, error) {
	argv := def.Exec
	if def.EnvFile != "" {
		argv = shell.WithEnvFile(def.EnvFile, argv)
	}
	if len(def.Env) > 0 {
		if strings.Contains(argv[0], "=") {
			return "", invalid(`env(1) cannot run a program with "=" in its path; move it, or use env_file`)
		}
		env := []string{"/usr/bin/env"}
		for _, name := range slices.Sorted(maps.Keys(def.Env)) {
			env = append(env, name+"="+def.Env[name])
		}
		argv = append(env, argv...)
	}
	var steps []string
	if def.Dir != "" {
		steps = append(steps, "cd "+shell.Quote(def.Dir))
	}
	if def.OpenFiles > 0 {
		steps = append(steps, "ulimit -n "+strconv.Itoa(def.OpenFiles))
	}
	return strings.Join(append(steps, "exec "+shell.Join(argv)), " && "), nil
}

// ownedPattern gives the value of pexp as a shell word. It leaves room for flags
// that an administrator adds with rcctl.
func ownedPattern(unit driver.Unit, command string) (string, error) {
	const flags = `"${daemon_flags:+ ${daemon_flags}}"`
	native := unit.Native.Rcd
	switch {
	case native.Pexp != "":
		pattern := strings.ReplaceAll(native.Pexp, driver.Placeholder, pexp.Quote(unit.Instance))
		compiled, err := pexp.Compile(pattern)
		if err != nil {
			return "", invalid("native.rcd.pexp: %v", err)
		}
		if rcconf.Parse("pexp=" + pattern + "\n")["pexp"] != pattern {
			return "", invalid(`native.rcd.pexp cannot hold "#" or a newline, or have blanks or quotes at its ends`)
		}
		if compiled.Match("/sbin/init") || compiled.Match("sleep .5") {
			return "", invalid("native.rcd.pexp %q matches other programs, and a stop would signal them", pattern)
		}
		return shell.Quote(pattern), nil
	case native.Interpreted:
		return shell.Quote(titleStart+interpreter+pexp.Quote(command)) + flags + shell.Quote(titleEnd), nil
	}
	return shell.Quote("("+interpreter+")?"+pexp.Quote(command)) + flags, nil
}
