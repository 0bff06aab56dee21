package launchdsim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/svc/driver"
)

// Process is a run of a job's program.
type Process struct {
	PID  int
	Argv []string
	Env  []string // NAME=value, sorted
	User string   // the job's UserName
	Dir  string
}

// Behavior is what a run does. The zero value stays up until it is stopped.
type Behavior struct {
	Log string // a line that it writes to standard error on starting

	Exits bool // it ends by itself, with Code, once After has passed
	After time.Duration
	Code  int

	IgnoresTerm bool          // only SIGKILL ends it
	StopsAfter  time.Duration // how long it takes to exit with 0 after SIGTERM

	// Reloads says that it survives SIGHUP, and then writes ReloadLog.
	Reloads   bool
	ReloadLog string
}

const (
	firstPID    = 300
	spawnDelay  = 10 * time.Millisecond
	stopDelay   = 10 * time.Millisecond
	exitConfig  = 78
	defaultPath = "/usr/bin:/bin:/usr/sbin:/sbin"
	forever     = 1000 * time.Hour

	sigHup  = 1
	sigKill = 9
	sigTerm = 15
)

type address struct{ domain, label string }

// override is where a label's override is kept: a user's domains share one set.
func (a address) override() address {
	return address{strings.Replace(a.domain, "gui/", "user/", 1), a.label}
}

// job is a loaded plist. Later changes to the file do not reach it.
type job struct {
	address
	path string
	keys plistfile.Dict

	run       *run
	runs      int
	spawnedAt time.Time
	exit      *driver.Exit
	scheduled bool // a spawn is due
	leaving   bool // it has been booted out
}

type run struct {
	Process
	Behavior
	hangups int
	endsBy  time.Time // set once it has been sent SIGTERM
}

func (j *job) seconds(key string, otherwise uint64) time.Duration {
	if n, ok := j.keys[key].(uint64); ok {
		otherwise = n
	}
	return time.Duration(otherwise) * time.Second
}

func (j *job) throttle() time.Duration { return j.seconds("ThrottleInterval", 10) }

func (j *job) exitTimeOut() time.Duration { return j.seconds("ExitTimeOut", 5) }

// keptAlive reports whether KeepAlive asks for a process now.
func (s *Sim) keptAlive(j *job) bool {
	if onDemand, set := j.keys.Bool("OnDemand"); j.keys.True("KeepAlive") || set && !onDemand {
		return true
	}
	conditions := j.keys.Dict("KeepAlive")
	if success, set := conditions.Bool("SuccessfulExit"); set && (j.exit == nil || success == (*j.exit == driver.Exit{})) {
		return true
	}
	if crashed, set := conditions.Bool("Crashed"); set && j.exit != nil {
		if crashed == !slices.Contains([]int{0, sigHup, sigKill, sigTerm}, j.exit.Signal) {
			return true
		}
	}
	for name, wanted := range conditions.Dict("PathState") {
		if _, err := os.Stat(s.Path(name)); wanted == (err == nil) {
			return true
		}
	}
	return false
}

func (s *Sim) inert(j *job) bool { return s.opts.Quirks.DisabledIsInert && s.overrides[j.override()] }

// schedule spawns a job as soon as its throttle allows, and says when that is.
func (s *Sim) schedule(j *job) time.Duration {
	wait := spawnDelay
	if j.runs > 0 {
		wait = max(wait, j.spawnedAt.Add(j.throttle()).Sub(s.now))
	}
	if !j.scheduled {
		j.scheduled = true
		s.after(wait, func() {
			if j.scheduled = false; s.jobs[j.address] == j && !j.leaving && j.run == nil && !s.inert(j) {
				s.spawn(j)
			}
		})
	}
	return wait
}

func (s *Sim) spawn(j *job) {
	j.runs++
	j.spawnedAt = s.now
	if s.lastPID++; s.lastPID == os.Getpid() {
		s.lastPID++
	}
	program, process, err := s.prepare(j)
	if err != nil {
		s.ended(j, driver.Exit{Code: exitConfig})
		return
	}
	r := &run{Process: process}
	if behave := s.programs[program]; behave != nil {
		r.Behavior = behave(process)
	}
	j.run = r
	s.log(j, r.Log)
	if r.Exits {
		s.endAfter(j, r.After, driver.Exit{Code: r.Code})
	}
}

// prepare does what comes between fork and the program's first instruction.
func (s *Sim) prepare(j *job) (program string, p Process, err error) {
	program, argv := j.keys.Command()
	p = Process{PID: s.lastPID, Argv: argv, User: j.keys.Text("UserName"), Dir: cmp.Or(j.keys.Text("WorkingDirectory"), "/")}
	_, dirErr := os.Stat(s.Path(p.Dir))
	if err := errors.Join(dirErr, s.openLog(j, "StandardOutPath"), s.openLog(j, "StandardErrorPath")); err != nil {
		return "", p, err
	}
	env := map[string]string{"PATH": defaultPath, "XPC_SERVICE_NAME": j.label}
	for name, value := range j.keys.Dict("EnvironmentVariables") {
		if text, ok := value.(string); ok {
			env[name] = text
		}
	}
	if file, inner, wrapped := shell.CutEnvFile(argv); wrapped {
		program, p.Argv = inner[0], inner
		if err := s.readEnv(file, env); err != nil {
			s.log(j, err.Error())
			return "", p, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		p.Env = append(p.Env, name+"="+env[name])
	}
	lookup := host.Lookup(s.files)
	for dir := range strings.SplitSeq(defaultPath, ":") {
		if !path.IsAbs(program) && lookup.Program(dir+"/"+program) == nil {
			program = dir + "/" + program
		}
	}
	return program, p, lookup.Program(program)
}

func (s *Sim) readEnv(file string, env map[string]string) error {
	content, err := s.ReadFile(file)
	if err != nil {
		return fmt.Errorf("%s: cannot read the environment file", file)
	}
	entries, err := shell.ParseEnv(file, content)
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return err
}

func (s *Sim) openLog(j *job, key string) error {
	name := j.keys.Text(key)
	if name == "" || strings.HasPrefix(name, "/dev/") {
		return nil
	}
	flags := os.O_WRONLY | os.O_CREATE
	if s.opts.Quirks.LogsOpenAsUser && j.keys.Text("UserName") != "" {
		flags = os.O_WRONLY
	} else if err := os.MkdirAll(path.Dir(s.Path(name)), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(s.Path(name), flags, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

// log writes to standard error. As with a real program, nobody hears of a failure.
func (s *Sim) log(j *job, line string) {
	name := j.keys.Text("StandardErrorPath")
	if line == "" || name == "" {
		return
	}
	if file, err := os.OpenFile(s.Path(name), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = fmt.Fprintln(file, line)
		_ = file.Close()
	}
}

func (s *Sim) signal(j *job, signal int) {
	switch r := j.run; {
	case signal == sigHup && r.Reloads:
		r.hangups++
		s.log(j, r.ReloadLog)
	case signal == sigTerm && r.IgnoresTerm:
	case signal == sigTerm:
		s.endAfter(j, max(r.StopsAfter, stopDelay), driver.Exit{})
	default:
		s.ended(j, driver.Exit{Signal: signal})
	}
}

// terminate sends SIGTERM and, after ExitTimeOut, SIGKILL. It says how long the
// process has left.
func (s *Sim) terminate(j *job) time.Duration {
	r := j.run
	if r.endsBy.IsZero() {
		left := cmp.Or(j.exitTimeOut(), forever)
		s.endAfter(j, left, driver.Exit{Signal: sigKill})
		if s.signal(j, sigTerm); !r.IgnoresTerm {
			left = min(left, max(r.StopsAfter, stopDelay))
		}
		r.endsBy = s.now.Add(left)
	}
	return r.endsBy.Sub(s.now)
}

func (s *Sim) endAfter(j *job, d time.Duration, exit driver.Exit) {
	r := j.run
	s.after(d, func() {
		if j.run == r {
			s.ended(j, exit)
		}
	})
}

func (s *Sim) ended(j *job, exit driver.Exit) {
	j.run, j.exit = nil, &exit
	if j.leaving {
		s.remove(j)
	} else if s.keptAlive(j) && !s.inert(j) {
		s.schedule(j)
	}
}

func (s *Sim) remove(j *job) {
	delete(s.jobs, j.address)
	s.goneAt[j.address] = s.now
}

func (s *Sim) processTable() string {
	var table strings.Builder
	add := func(pid, parent int, started time.Time) {
		fmt.Fprintf(&table, "%5d %5d %s    \n", pid, parent, started.Format(time.ANSIC))
	}
	add(os.Getpid(), cmp.Or(s.callerIn, 1), s.now)
	for _, j := range s.jobs {
		if j.run != nil {
			add(j.run.PID, 1, j.spawnedAt)
		}
	}
	return table.String()
}
