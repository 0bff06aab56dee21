package rcdsim

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/rcd/internal/ksh"
	"github.com/svckit/svckit/rcd/internal/rcconf"
)

// How long a script takes, and how often it looks for its daemon.
const (
	scriptTime = 20 * time.Millisecond
	pollTime   = 500 * time.Millisecond
)

// action is a script that is being run, after rc.subr has set it up.
type action struct {
	*call
	name, path string
	script     *ksh.Script
	vars       ksh.Vars
	recorded   rcconf.Values // from the run file, for actions that read it
}

func scriptPath(name string) string { return rcconf.ScriptDir + "/" + name }

func (c *call) script(name string) *ksh.Script { return ksh.Parse(c.text(scriptPath(name))) }

func (c *call) executable(name string) bool {
	return host.Lookup{Root: c.root}.Program(scriptPath(name)) == nil
}

func (c *call) class(name string) string {
	if c.text("/etc/login.conf.d/"+name) != "" {
		return name
	}
	return "daemon"
}

var member = regexp.MustCompile(`(?m)^/etc/rc\.d/(\w+) `)

// runScript gives the exit status of /etc/rc.d/NAME VERB.
func (c *call) runScript(name, verb string, force bool) (code int) {
	path := scriptPath(name)
	switch _, err := c.ReadFile(path); {
	case err != nil:
		return c.fail("/usr/sbin/rcctl: %s: not found", path)
	case !c.executable(name):
		return c.fail("/usr/sbin/rcctl: %s: cannot execute - Permission denied", path)
	case !rcconf.Legal(name):
		return c.fail("invalid rc.d script name: %s", name)
	}
	a := &action{call: c, name: name, path: path, script: c.script(name)}
	if a.script.Meta() {
		for _, match := range member.FindAllStringSubmatch(c.text(path), -1) {
			code = cmp.Or(c.runScript(match[1], verb, force), code)
		}
		return code
	}
	settings := c.conf().Of(name)
	a.vars = a.script.Eval(name, settings)
	if _, err := a.vars.Command(); errors.Is(err, ksh.ErrUnclosed) {
		c.fail("%s: %v", path, err)
	}
	_, tests := a.script.Functions["rc_configtest"]
	switch {
	case c.unprivileged && (verb != "check" || a.get("rc_usercheck") == "NO"):
		return c.fail("%s: need root privileges", path)
	case a.get("rc_"+strings.Replace(verb, "restart", "stop", 1)) == "NO", verb == "configtest" && !tests:
		return c.fail("%s: %s is not supported", path, verb)
	case verb == "start" && settings["flags"] == "NO" && !force:
		return c.fail("%s: need -f to force start since %s_flags=NO", path, name)
	case verb != "start":
		a.recorded = rcconf.Parse(c.text(a.runFile()))
	}
	return a.do(verb, force)
}

func (a *action) runFile() string { return rcconf.RunDir + "/" + a.name }

// get prefers the run file, though only for the keys that rc.subr takes from it.
func (a *action) get(variable string) string {
	if value, found := a.recorded[variable]; found && !strings.HasPrefix(variable, "rc_") {
		return value
	}
	return a.vars.Get(variable)
}

func (a *action) do(verb string, force bool) int {
	switch verb {
	case "check":
		return a.verdict(a.running())
	case "configtest":
		return a.verdict(a.passes("rc_configtest"))
	case "start":
		return a.start()
	case "stop":
		return a.stop()
	case "reload":
		ok := a.running() && a.passes("rc_configtest")
		if ok {
			a.signal(a.get("rc_reload_signal"), a.matches())
		}
		return a.verdict(ok)
	case "restart":
		if !a.passes("rc_configtest") {
			a.println("(failed)")
			return 1
		}
		if code := a.runScript(a.name, "stop", force); code != 0 {
			return code
		}
		return a.runScript(a.name, "start", force)
	}
	return a.fail("usage: %s [-df] start|stop|restart|reload|check|configtest", a.path)
}

func (a *action) verdict(ok bool) int {
	if !ok {
		a.println(a.name + "(failed)")
		return 1
	}
	a.println(a.name + "(ok)")
	return 0
}

func (a *action) matches() []*process { return a.pgrep(a.get("pexp"), a.get("daemon_rtable")) }

func (a *action) running() bool {
	if _, found := a.script.Functions["rc_check"]; found {
		return a.passes("rc_check")
	}
	return len(a.matches()) > 0
}

// passes runs a function, if the script has it.
func (a *action) passes(function string) bool {
	code, foreground := a.function(a.script.Functions[function])
	return code == 0 && foreground == nil
}

func (a *action) function(body string) (code int, foreground *process) {
	tokens, _ := ksh.Split(body, func(name string) (string, bool) { return a.get(name), true })
	var words []string
	for _, token := range tokens {
		words = append(words, token.Text)
	}
	s := &session{Sim: a.Sim, state: Process{User: "root", Dir: "/"}}
	if len(words) == 0 || words[0] != "rc_exec" {
		return s.run(strings.Join(words, " "))
	}
	if s.state.User = a.get("daemon_user"); !slices.Contains(a.users, s.state.User) {
		return 1, nil
	}
	s.state.Rtable, _ = strconv.Atoi(a.get("daemon_rtable"))
	if a.get("daemon_logger") != "" {
		s.tag = a.name
	}
	line := strings.Join(words[1:], " ")
	if dir := a.get("daemon_execdir"); dir != "" {
		line = "cd " + dir + " && " + line
	}
	return s.run(line)
}

// wait polls until done or the daemon's timeout, and reports which it was.
func (a *action) wait(done func() bool) bool {
	seconds, _ := strconv.Atoi(a.get("daemon_timeout"))
	for end := a.now.Add(time.Duration(seconds) * time.Second); a.now.Before(end); {
		if a.pass(pollTime); done() {
			return true
		}
	}
	return false
}

func (a *action) start() int {
	if !a.booting && a.running() {
		return 0
	}
	defer a.pass(scriptTime)
	code, timedOut := 1, false
	var p *process
	if a.passes("rc_configtest") && a.passes("rc_pre") {
		code, p = a.function(cmp.Or(a.script.Functions["rc_start"], `rc_exec "${daemon} ${daemon_flags}"`))
	}
	if p != nil {
		background := a.get("rc_bg") == "YES"
		ended := func() bool { return !slices.Contains(a.processes, p) }
		timedOut = !a.wait(func() bool { return ended() || background && a.running() }) && !background
		if ended() {
			code = p.Code
		}
	}
	if code != 0 {
		a.removeRunFile()
		return a.verdict(false)
	}
	var text strings.Builder
	text.WriteString("daemon_class=" + a.class(a.name) + "\n")
	for _, variable := range rcconf.Variables() {
		text.WriteString("daemon_" + variable + "=" + a.get("daemon_"+variable) + "\n")
	}
	for _, variable := range []string{"pexp", "rc_reload", "rc_reload_signal", "rc_stop_signal", "rc_usercheck"} {
		text.WriteString(variable + "=" + a.get(variable) + "\n")
	}
	a.err = cmp.Or(a.err, a.write(a.runFile(), text.String(), 0o644))
	if timedOut {
		a.println(a.name + "(timeout)")
		return 1
	}
	return a.verdict(true)
}

func (a *action) stop() int {
	if !a.running() {
		return 0
	}
	defer a.removeRunFile()
	a.signal(a.get("rc_stop_signal"), a.matches())
	if a.pass(scriptTime); !a.running() || a.wait(func() bool { return !a.running() }) {
		return a.verdict(true)
	}
	a.signal("KILL", a.matches())
	a.println(a.name + "(killed)")
	return 0
}

func (a *action) removeRunFile() { a.remove(a.runFile()) }

func (c *call) remove(path string) {
	if err := os.Remove(c.Path(path)); !errors.Is(err, fs.ErrNotExist) {
		c.err = cmp.Or(c.err, err)
	}
}
