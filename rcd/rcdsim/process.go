package rcdsim

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/internal/rcconf"
)

// firstPID lies above any real pid, so none is taken for the test's own.
const firstPID = 5_000_000

// Process is a simulated daemon.
type Process struct {
	PID       int
	Argv, Env []string // as the program got them
	User, Dir string
	Rtable    int
	OpenFiles int    // the limit that was set for it, if any
	Command   string // what pgrep sees
	Reloads   int    // how often it got SIGHUP
}

// Behavior is what one run of a program does. The zero value stays in the
// foreground until it is stopped, and survives SIGHUP.
type Behavior struct {
	Log, ReloadLog, ExitLog string // the lines that it writes at those times

	// Exits ends it After that time. Its launcher sees Code, unless it has
	// daemonized by then.
	Exits bool
	After time.Duration
	Code  int

	Daemonizes  bool
	Interpreter string // what the kernel puts before the arguments of a script
	Title       string // what it replaces its command line with

	IgnoresTerm bool
	StopTakes   time.Duration // from SIGTERM to its end
}

// Program decides what a run does. Of the Sim's methods it may call only
// ReadFile and Path.
type Program func(Process) Behavior

// Always is a program that behaves the same on every run.
func Always(behavior Behavior) Program { return func(Process) Behavior { return behavior } }

// AddProgram installs an executable, or changes how its next runs behave.
func (s *Sim) AddProgram(path string, program Program) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[path] = program
	if _, err := os.Stat(s.Path(path)); err == nil {
		return nil
	}
	return s.write(path, "A simulated program.\n", 0o755)
}

func (s *Sim) behavior(p Process) Behavior {
	if program := s.programs[p.Argv[0]]; program != nil {
		return program(p)
	}
	return Behavior{Log: "sh: " + p.Argv[0] + ": not found", Exits: true, Code: 127}
}

type process struct {
	Process
	Behavior
	tag           string // its output goes to syslog under this, if it is set
	started, ends time.Time
}

// Processes gives the daemons that run, oldest first.
func (s *Sim) Processes() []Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Process
	for _, p := range s.processes {
		list = append(list, p.Process)
	}
	return list
}

// Spawn starts a program as if by hand, and gives its pid.
func (s *Sim) Spawn(argv ...string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spawn(Process{Argv: argv, User: "root", Dir: "/"}, "").PID
}

// Kill ends a process at once.
func (s *Sim) Kill(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = slices.DeleteFunc(s.processes, func(p *process) bool { return p.PID == pid })
}

// RunInside makes the calling process a child of a daemon. Pid 1 undoes that.
func (s *Sim) RunInside(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callerParent = pid
}

// Reboot ends every process, clears the run files and starts what is enabled:
// the base daemons, then pkg_scripts in order.
func (s *Sim) Reboot() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes, s.queue, s.callerParent = nil, nil, 1
	c := &call{Sim: s, booting: true, err: cmp.Or(os.RemoveAll(s.Path(rcconf.RunDir)), os.Mkdir(s.Path(rcconf.RunDir), 0o755))}
	base := slices.DeleteFunc(c.scripts(), func(name string) bool { return !c.base(name) })
	for _, name := range append(base, strings.Fields(c.conf()["pkg_scripts"])...) {
		c.runScript(name, "start", false)
	}
	return c.err
}

func (s *Sim) spawn(launch Process, tag string) *process {
	s.lastPID += 2 // the next one is its logger's
	launch.PID = s.lastPID
	p := &process{Process: launch, Behavior: s.behavior(launch), tag: tag, started: s.now}
	if p.Command = strings.Join(p.Argv, " "); p.Interpreter != "" {
		p.Command = p.Interpreter + " " + p.Command
	}
	if p.Command = cmp.Or(p.Title, p.Command); p.Exits {
		p.ends = s.now.Add(p.After)
	}
	s.log(p, p.Log)
	if p.Daemonizes && (!p.Exits || p.After > 0) {
		p.tag = "" // it has closed its output
	}
	s.processes = append(s.processes, p)
	s.pass(0)
	return p
}

func (s *Sim) log(p *process, line string) {
	if p.tag == "" || line == "" {
		return
	}
	// As with syslog, a line that cannot be written is lost.
	if file, err := os.OpenFile(s.Path(daemonLog), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = fmt.Fprintf(file, "%s sim %s[%d]: %s\n", s.now.Format(time.Stamp), p.tag, p.PID+1, line)
		_ = file.Close()
	}
}

// pass moves the clock on, and ends the processes whose time has come.
func (s *Sim) pass(d time.Duration) {
	s.now = s.now.Add(max(0, d))
	s.processes = slices.DeleteFunc(s.processes, func(p *process) bool {
		over := !p.ends.IsZero() && !p.ends.After(s.now)
		if over {
			s.log(p, p.ExitLog)
		}
		return over
	})
}

func (s *Sim) signal(name string, processes []*process) {
	for _, p := range processes {
		switch {
		case name == "HUP":
			p.Reloads++
			s.log(p, p.ReloadLog)
		case name == "KILL":
			p.ends, p.ExitLog = s.now, ""
		case !p.IgnoresTerm && (p.ends.IsZero() || p.ends.After(s.now.Add(p.StopTakes))):
			p.ends = s.now.Add(p.StopTakes)
		}
	}
	s.pass(0)
}

// pgrep takes a pattern that it cannot compile to match nothing.
func (s *Sim) pgrep(pattern, rtable string) []*process {
	compiled, _ := pexp.Compile(pattern)
	return slices.DeleteFunc(slices.Clone(s.processes), func(p *process) bool {
		return strconv.Itoa(p.Rtable) != rtable || !compiled.Match(p.Command)
	})
}

func (c *call) kill(signal string, pids []string) (code int) {
	for _, pid := range pids {
		at := slices.IndexFunc(c.processes, func(p *process) bool { return strconv.Itoa(p.PID) == pid })
		switch {
		case at < 0:
			code = c.fail("kill: %s: No such process", pid)
		case c.unprivileged:
			code = c.fail("kill: %s: Operation not permitted", pid)
		default:
			c.signal(signal, []*process{c.processes[at]})
		}
	}
	return code
}

// ps follows the source of OpenBSD's, of which there is no recording.
func (c *call) ps() {
	const nameLength = 23
	line := func(program string, pid, parent, group, rtable int, started time.Time, command string) {
		program = program[:min(len(program), nameLength)]
		if first, _, _ := strings.Cut(command, " "); path.Base(first) != program {
			command += " (" + program + ")"
		}
		fmt.Fprintf(&c.stdout, "%-*s %5d %5d %5d %6d %-28s %s\n",
			nameLength, vis(program), pid, parent, group, rtable, started.Format(time.ANSIC), vis(command))
	}
	line("init", 1, 0, 1, 0, time.Unix(0, 0).UTC(), "/sbin/init")
	line("caller", os.Getpid(), c.callerParent, os.Getpid(), 0, c.now, "caller")
	for _, p := range c.processes {
		line(path.Base(cmp.Or(p.Interpreter, p.Argv[0])), p.PID, 1, p.PID, p.Rtable, p.started, p.Command)
		if p.tag != "" {
			line("logger", p.PID+1, 1, p.PID, p.Rtable, p.started, "logger -isp daemon.info -t "+p.tag)
		}
	}
}

// vis escapes text as vis(3) does for ps in the C locale.
func vis(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		low := c & 0x7f
		switch named := strings.IndexByte("\\\a\b\f\n\r\t\v", c); {
		case named >= 0:
			out.WriteString(`\` + `\abfnrtv`[named:named+1])
		case c >= ' ' && c < 0x7f:
			out.WriteByte(c)
		case low == ' ':
			out.WriteString(`\240`)
		case c == low:
			fmt.Fprintf(&out, `\^%c`, low^0x40)
		case low < ' ' || low == 0x7f:
			fmt.Fprintf(&out, `\M^%c`, low^0x40)
		default:
			fmt.Fprintf(&out, `\M-%c`, low)
		}
	}
	return out.String()
}
