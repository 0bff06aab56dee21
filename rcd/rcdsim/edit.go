package rcdsim

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/rcd/internal/rcconf"
)

// rewrite edits rc.conf.local as rcctl does: it drops the lines that match, adds
// one, sorts them all and removes duplicates.
func (c *call) rewrite(drop, add string) {
	before := c.text(rcconf.Local)
	if add != "" {
		// The real one writes with an echo that interprets backslashes.
		add = strings.NewReplacer(`\\`, `\`, `\t`, "\t", `\n`, "\n").Replace(add) + "\n"
	}
	var lines []string
	dropped := regexp.MustCompile(drop)
	for line := range strings.Lines(before) {
		if !dropped.MatchString(line) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	for line := range strings.Lines(add) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	slices.Sort(lines)
	after := strings.Join(append(slices.Compact(lines), ""), "\n")
	if after != before {
		c.rewrites.Add(1)
	}
	if after == "" {
		c.remove(rcconf.Local)
	} else if after != before {
		c.err = cmp.Or(c.err, c.write(rcconf.Local, after, 0o644))
	}
}

// lineIf gives a line, or none.
func lineIf(wanted bool, line string) string {
	if wanted {
		return line
	}
	return ""
}

func (c *call) listed() []string { return strings.Fields(c.conf()["pkg_scripts"]) }

func (c *call) list(names []string) {
	c.rewrite(`^pkg_scripts *=`, lineIf(len(names) > 0, "pkg_scripts="+strings.Join(names, " ")))
}

func (c *call) order(names []string) int {
	listed := c.listed()
	if len(names) == 0 {
		if len(listed) > 0 {
			c.println(strings.Join(listed, " "))
		}
		return 0
	}
	if c.unprivileged {
		return c.needsRoot("order")
	}
	for _, name := range names {
		if c.base(name) || rcconf.Special(name) {
			return c.fail("rcctl: %s is not a pkg script", name)
		}
		if !c.on(c.conf(), name) {
			return c.fail("rcctl: %s is not enabled", name)
		}
	}
	c.list(slices.Concat(names, slices.DeleteFunc(listed, func(name string) bool { return slices.Contains(names, name) })))
	return 0
}

func (c *call) switchAll(verb string, names []string, on bool) int {
	apply := func() int {
		if c.unprivileged {
			return c.needsRoot(verb)
		}
		for _, name := range names {
			c.switchOne(name, on)
		}
		return 0
	}
	if on {
		return c.ifAllExist(names, apply)
	}
	if at := slices.IndexFunc(names, func(name string) bool { return !rcconf.Legal(name) }); at >= 0 {
		return c.missing(names[at])
	}
	return apply()
}

func (c *call) switchOne(name string, on bool) {
	byDefault, listed := c.on(c.defaults(), name), c.listed()
	switch {
	case rcconf.Special(name):
		c.rewrite("^"+name+" *=", cmp.Or(lineIf(on && !byDefault, name+"=YES"), lineIf(!on && byDefault, name+"=NO")))
	case on:
		if !c.base(name) && !slices.Contains(listed, name) {
			c.list(append(listed, name))
		}
		flags := c.conf()[name+"_flags"]
		c.store(name, "flags", lineIf(flags != "NO", flags))
	default:
		if slices.Contains(listed, name) {
			c.list(slices.DeleteFunc(listed, func(other string) bool { return other == name }))
		}
		// The ".*" is why a neighbour can lose its settings too.
		c.rewrite("^"+name+"_("+strings.Join(rcconf.Variables(), "|")+").*=", lineIf(byDefault, name+"_flags=NO"))
	}
}

func (c *call) store(name, variable, value string) {
	if value == c.value(name, variable, true) {
		value = ""
	}
	if strings.HasPrefix(value, " ") {
		value = `"` + value + `"`
	}
	key := name + "_" + variable
	enables := variable == "flags" && c.base(name) && !c.on(c.defaults(), name)
	c.rewrite("^"+key+" *=", lineIf(value != "" || enables, key+"="+value))
}

func (c *call) set(name, variable, value string) int {
	if variable == "status" && (value == "on" || value == "off") {
		return c.switchAll("set", []string{name}, value == "on")
	}
	return c.ifAllExist([]string{name}, func() int {
		if code := c.lacks("set", name, variable); code != 0 {
			return code
		}
		switch {
		case variable == "flags" && value == "NO":
			return c.fail(`rcctl: "flags NO" contradicts "set"`)
		case variable == "class":
			return c.fail(`rcctl: "%s_class" is a read-only variable set in login.conf(5)`, name)
		case c.unprivileged:
			return c.needsRoot("set")
		case variable == "status":
			return c.fail("rcctl: invalid status %q", value)
		case !c.on(c.conf(), name):
			return c.fail("rcctl: %s is not enabled", name)
		}
		if complaint := c.complaint(variable, value); complaint != "" {
			return c.fail("rcctl: "+complaint, value)
		}
		c.store(name, variable, value)
		return 0
	})
}

var priority = regexp.MustCompile(`^(\w+\.)?(emerg|alert|crit|err|warning|notice|info|debug)$`)

// complaint gives the format of what rcctl says about a bad value.
func (c *call) complaint(variable, value string) string {
	number, err := strconv.ParseUint(value, 10, 31)
	switch {
	case value == "":
	case variable == "execdir" && value[0] != '/':
		return "%q must be an absolute path"
	case variable == "logger" && !priority.MatchString(value):
		return "unknown priority name: %q"
	case variable == "rtable" && err != nil:
		return "%q is not an integer"
	case variable == "timeout" && (err != nil || number == 0):
		return "%q is not a positive integer"
	case variable == "user" && !slices.Contains(c.users, value):
		return "user %q does not exist"
	}
	return ""
}
