package rcdsim

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/svckit/svckit/rcd/internal/rcconf"
)

func (c *call) usage() int {
	return c.fail("usage:\trcctl get|getdef|set daemon|service [variable [argument ...]]\n" +
		"\trcctl [-d | -q] [-f] start|stop|restart|reload|check|configtest daemon ...\n" +
		"\trcctl disable|enable|order [daemon ...]\n" +
		"\trcctl ls all|failed|off|on|rogue|started|stopped")
}

func (c *call) rcctl(args []string) int {
	var options string
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		options, args = options+args[0][1:], args[1:]
	}
	if len(args) == 0 || strings.Trim(options, "df") != "" {
		return c.usage()
	}
	verb, args := args[0], args[1:]
	names := strings.Fields(strings.Join(args, " "))
	switch {
	case verb == "order":
		return c.ifAllExist(names, func() int { return c.order(names) })
	case len(names) == 0:
		return c.usage()
	}
	switch verb {
	case "ls":
		return c.ls(args[0])
	case "get", "getdef":
		return c.get(verb, args[0], append(args, "")[1])
	case "set":
		return c.set(args[0], append(args, "")[1], strings.Join(args[min(2, len(args)):], " "))
	case "enable", "disable":
		return c.switchAll(verb, names, verb == "enable")
	case "start", "stop", "restart", "reload", "check", "configtest":
		return c.ifAllExist(names, func() int { return c.control(verb, names, strings.Contains(options, "f")) })
	}
	return c.usage()
}

func (c *call) missing(name string) int {
	c.fail("rcctl: service %s does not exist", name)
	return 2
}

// ifAllExist does nothing if any of the names is not that of a service.
func (c *call) ifAllExist(names []string, do func() int) int {
	for _, name := range names {
		if !rcconf.Legal(name) || !rcconf.Special(name) && !c.executable(name) {
			return c.missing(name)
		}
	}
	return do()
}

func (c *call) needsRoot(what string) int { return c.fail("rcctl: %q needs root privileges", what) }

func (c *call) control(verb string, names []string, force bool) (code int) {
	for _, name := range names {
		if rcconf.Special(name) {
			return c.fail("rcctl: %q is a special variable, no rc.d(8) script", name)
		}
		code = cmp.Or(c.runScript(name, verb, force), code)
	}
	return code
}

var listable = regexp.MustCompile(`^\w+$`)

func (c *call) scripts() []string {
	entries, err := os.ReadDir(c.Path(rcconf.ScriptDir))
	c.err = cmp.Or(c.err, err)
	var names []string
	for _, entry := range entries {
		if listable.MatchString(entry.Name()) && !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (c *call) all() []string {
	return slices.Sorted(slices.Values(append(c.scripts(), rcconf.Specials()...)))
}

func (c *call) defaults() rcconf.Values { return rcconf.Parse(c.text(rcconf.Defaults)) }

func (c *call) base(name string) bool {
	_, found := c.defaults()[name+"_flags"]
	return found
}

func (c *call) meta(name string) bool { return c.executable(name) && c.script(name).Meta() }

func (c *call) on(conf rcconf.Values, name string) bool {
	if rcconf.Special(name) {
		return conf[name] != "NO"
	}
	return conf.Of(name)["flags"] != "NO" && (c.base(name) || slices.Contains(strings.Fields(conf["pkg_scripts"]), name))
}

func (c *call) ls(which string) (code int) {
	checks := slices.Contains([]string{"started", "stopped", "failed", "rogue"}, which)
	switch {
	case !checks && which != "all" && which != "on" && which != "off":
		return c.usage()
	case checks && c.unprivileged:
		return c.needsRoot("ls " + which)
	}
	running := func(name string) bool {
		quiet := &call{Sim: c.Sim}
		code := quiet.runScript(name, "check", false)
		c.stderr.WriteString(quiet.stderr.String())
		return code == 0
	}
	conf := c.conf()
	for _, name := range c.all() {
		if checks && rcconf.Special(name) {
			continue
		}
		listed := true
		switch on := c.on(conf, name); which {
		case "on", "off":
			listed = on == (which == "on")
		case "started", "stopped":
			listed = running(name) == (which == "started")
		case "failed":
			listed = on && !running(name)
		case "rogue":
			listed = !on && running(name)
		}
		if listed {
			c.println(name)
		}
		if listed && (which == "failed" || which == "rogue") {
			code = 1
		}
	}
	return code
}

// value gives a variable as get shows it or, with defaults, as getdef does.
func (c *call) value(name, variable string, defaults bool) string {
	conf := c.conf()
	switch {
	case rcconf.Special(name) && defaults:
		return c.defaults()[name]
	case rcconf.Special(name):
		return conf[name]
	case variable == "class" && defaults:
		return "daemon"
	case variable == "class":
		return c.class(name)
	case defaults:
		return c.script(name).Eval(name, nil).Get("daemon_" + variable)
	case variable == "flags" && !c.on(conf, name):
		return "NO"
	}
	return cmp.Or(conf.Of(name)[variable], c.value(name, variable, true))
}

func known(variable string) bool {
	return variable == "class" || variable == "status" || slices.Contains(rcconf.Variables(), variable)
}

// lacks refuses a variable that this kind of service does not have.
func (c *call) lacks(verb, name, variable string) int {
	switch {
	case !known(variable):
		return c.usage()
	case variable == "status":
	case c.meta(name):
		return c.fail(`rcctl: /etc/rc.d/%s is a meta script, cannot "%s %s"`, name, verb, variable)
	case rcconf.Special(name) && (verb == "set" || variable != "flags"):
		return c.fail(`rcctl: %q is a special variable, cannot "%s %s"`, name, verb, variable)
	}
	return 0
}

func (c *call) get(verb, name, variable string) int {
	if name != "all" {
		return c.ifAllExist([]string{name}, func() int { return c.getOne(verb, name, variable) })
	}
	if variable != "" {
		return c.usage()
	}
	for _, name := range c.all() {
		c.getOne(verb, name, "")
	}
	return 0
}

func (c *call) getOne(verb, name, variable string) int {
	if code := c.lacks(verb, name, cmp.Or(variable, "status")); code != 0 {
		return code
	}
	defaults, conf := verb == "getdef", c.conf()
	switch {
	case variable == "status", c.meta(name):
	case variable != "":
		if value := c.value(name, variable, defaults); value != "" {
			c.println(value)
		}
		return 0
	case rcconf.Special(name):
		c.println(name + "=" + c.value(name, "flags", defaults))
	default:
		for _, variable := range append([]string{"class"}, rcconf.Variables()...) {
			c.println(name + "_" + variable + "=" + c.value(name, variable, defaults))
		}
	}
	if defaults {
		conf = c.defaults()
	}
	if !c.on(conf, name) {
		return 1
	}
	return 0
}
