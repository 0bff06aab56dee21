package rcd

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// job is an op on one daemon, decided from a census before any command runs.
type job struct {
	sighting
	name   string
	force  bool // its flags are NO
	borrow bool // and it has others, parked

	// crowded is set when its pattern matches another service's process, so that
	// rcctl would take it to be running.
	crowded bool

	// byPID is set when svckit sends the signals, and not rcctl.
	byPID bool

	err error
}

func (c *census) plan(op driver.Op, unit driver.Unit, name string) job {
	if rcconf.Special(name) {
		return job{err: unsupported("%s is a special variable, which can only be enabled or disabled", name)}
	}
	if err := c.installed(unit, name); err != nil && (op != driver.Stop || !errors.Is(err, driver.ErrNotInstalled)) {
		return job{err: err}
	}
	if c.taken(unit, name) {
		return job{name: name} // there is nothing of it to stop
	}
	j := job{sighting: c.sight(name), name: name, force: c.barred(name)}
	j.borrow = j.force && c.local.parked(name) != ""
	j.byPID = !j.ask && (j.direct || c.slow() && c.onlySignals(op, name))
	switch {
	case op != driver.Start && op != driver.Reload && len(j.own) > 0 && c.entry(name).script != nil && c.vars(name).Get("rc_stop") == "NO":
		j.err = unsupported("%s cannot be stopped", scriptPath(name))
	case op == driver.Reload:
		j.err = c.reloadable(unit, j)
	case op != driver.Stop && !j.ask && (op != driver.Start || len(j.own) == 0):
		j.crowded, j.err = c.crowded(j)
		j.err = cmp.Or(j.err, c.disguised(j))
	}
	if op == driver.QueueRestart && j.err == nil && (j.borrow || j.crowded || j.direct && !j.ask) {
		j.err = unsupported("rcctl alone would not restart it as it is set up; restart it from outside the service")
	}
	return j
}

// longList is the length of pkg_scripts from which rcctl is worth avoiding. It and
// the script each parse that line, which takes seconds with 300 names in it.
const longList = 1024

func (t *tree) slow() bool { return len(t.values["pkg_scripts"]) > longList }

// pool gives how many daemons to work on at once. A script's timeout runs while
// it parses, so slow starts must not have to share a processor.
func (t *tree) pool(op driver.Op) int {
	if t.slow() && op != driver.Stop {
		return min(workers, runtime.NumCPU())
	}
	return workers
}

// onlySignals reports whether a script has no code of its own to run for op,
// so that rc.subr would do no more than send signals.
func (c *census) onlySignals(op driver.Op, name string) bool {
	if _, known := c.vars(name).Lookup("rc_stop"); !known {
		return false
	}
	for function := range c.entry(name).script.Functions {
		if function != "rc_start" && function != "rc_pre" && (function != "rc_configtest" || op != driver.Stop) {
			return false
		}
	}
	return true
}

func (c *census) reloadable(unit driver.Unit, j job) error {
	script := c.entry(j.name).script
	switch {
	case c.vars(j.name).Get("rc_reload") == "NO":
		return unsupported("%s cannot reload", scriptPath(j.name))
	case unit.Instance != "" && sharedFunction(script, "rc_reload"):
		return unsupported("the rc_reload of %s ignores the flags, so it would reload another instance", script.path)
	case len(j.own) == 0 && !j.ask:
		return driver.Errorf(driver.ErrNotRunning, "it is not running, so it cannot reload")
	}
	return nil
}

// crowded reports whether the pattern that a daemon is about to get matches the
// processes of other services. It is an error if it fits one as well as theirs.
func (c *census) crowded(j job) (crowded bool, err error) {
	matches, _ := c.wouldMatch(j.name)
	for _, p := range matches {
		if slices.Contains(j.own, p) {
			continue
		}
		pattern := patternOf(c.vars(j.name))
		if !slices.ContainsFunc(c.claims[p.pid], func(r *run) bool { return r.pattern.Closer(pattern, p.command) }) {
			whose := "that was started by hand"
			if c.claimed(p) {
				whose = "of " + c.claims[p.pid][0].name
			}
			return true, fmt.Errorf("rc.d could not tell it from process %d %s, which has the command line %q; give it other arguments",
				p.pid, whose, p.command)
		}
		crowded = true
	}
	return crowded, nil
}

// disguised refuses to start a daemon whose last start left a process that its
// script does not recognize.
func (c *census) disguised(j job) error {
	vars := c.vars(j.name)
	words, err := vars.Command()
	if j.run == nil || len(j.own) > 0 || err != nil || vars.Get("launch") != "" {
		return nil
	}
	command := "(" + interpreter + ")?" + pexp.Quote(strings.Join(words, " "))
	loose, _ := pexp.Compile(command + "|[^ ]+: " + command + titleEnd)
	for _, p := range c.matching(loose, vars.Get("daemon_rtable")) {
		if !c.claimed(p) {
			return fmt.Errorf("process %d, %q, seems to be this daemon, but the pattern of %s does not match it, "+
				"and a start would make a second copy; end that process, and correct the script's pexp", p.pid, p.command, scriptPath(j.name))
		}
	}
	return nil
}
