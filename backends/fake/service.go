package fake

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/svc/driver"
)

const (
	defaultRestartDelay = time.Second
	keptLogLines        = 1000
)

// service is what the manager holds about one unit.
type service struct {
	unit            driver.Unit // with the definition that it was last started on
	state           driver.State
	enabled, masked bool
	process         Process
	fault           Fault // of this run
	since           time.Time
	next            time.Time // when it crashes, or is respawned
	restarts        int
	lastExit        *driver.Exit
	log             []logLine
}

type logLine struct {
	at   time.Time
	text string
}

func (s *service) active() bool {
	return s.state == driver.Running || s.state == driver.Starting || !s.next.IsZero()
}

func (b *Backend) do(op driver.Op, unit driver.Unit) error {
	s := b.services[unit.String()]
	if s == nil {
		s = &service{unit: driver.Unit{Name: unit.Name, Instance: unit.Instance}, state: driver.Stopped}
		b.services[unit.String()] = s
	}
	fault := b.injected(unit)
	runs := op == driver.Start || op == driver.Restart || op == driver.QueueRestart
	switch {
	case fault.Denied:
		return driver.ErrPermission
	case (runs || op == driver.Enable) && s.masked:
		return driver.ErrMasked
	case (runs || op == driver.Enable) && b.source(unit) == "":
		return driver.ErrNotInstalled
	case op == driver.Start && s.state == driver.Running:
		return nil
	case fault.Hangs && (runs || op == driver.Stop):
		if runs {
			s.state, s.process, s.next = driver.Starting, Process{}, time.Time{}
		}
		b.advance(unit.Timeout)
		return batch.TimedOut(unit)
	case runs:
		s.restarts, s.lastExit = 0, nil
		return b.start(s, b.now)
	}
	switch op {
	case driver.Stop:
		s.state, s.process, s.next = driver.Stopped, Process{}, time.Time{}
	case driver.Reload:
		if s.state != driver.Running {
			return driver.ErrNotRunning
		}
		b.suffer(s, b.now)
	case driver.Enable, driver.Disable:
		s.enabled = op == driver.Enable
	case driver.Mask, driver.Unmask:
		s.masked = op == driver.Mask
	case driver.Refresh:
		return b.refresh(unit)
	case driver.Forget:
		*s = service{unit: s.unit, state: driver.Stopped, masked: s.masked}
	default:
		return driver.ErrUnsupported
	}
	return nil
}

// injected is the fault that applies to a unit now.
func (b *Backend) injected(unit driver.Unit) Fault {
	fault, ok := b.faults[unit.String()]
	if !ok {
		fault = b.faults[unit.Name]
	}
	if fault.IfFile != "" {
		content, err := b.disk.content(unit.Expand(fault.IfFile))
		if err != nil || !strings.Contains(content, fault.Contains) {
			return Fault{}
		}
	}
	return fault
}

func (b *Backend) start(s *service, at time.Time) error {
	s.unit.Definition = b.loaded[definitionPath(s.unit)]
	def := s.unit.Expanded()
	argv := def.Exec
	if !def.Owned() {
		argv = slices.Concat(s.unit.ExpandAll(b.added[s.unit.Name]), def.Args)
	}
	env := map[string]string{}
	maps.Copy(env, def.Env)
	secrets, _ := b.disk.content(def.EnvFile)
	for line := range strings.Lines(secrets) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(name, "#") {
			env[name] = value
		}
	}
	b.lastPID++
	s.state, s.since = driver.Running, at
	s.process = Process{Name: s.unit.String(), PID: b.lastPID, Argv: argv, Env: env}
	b.suffer(s, at)
	if s.fault.StartFails {
		s.exit(at, driver.Exit{Code: cmp.Or(s.fault.ExitCode, 1)})
		return fmt.Errorf("the process ended with %s", s.lastExit)
	}
	return nil
}

// suffer gives a process that has just read its configuration its fault.
func (b *Backend) suffer(s *service, at time.Time) {
	s.fault, s.next = b.injected(s.unit), time.Time{}
	if argv := s.process.Argv; s.fault == (Fault{}) && len(argv) > 0 && b.programs[argv[0]] != nil {
		s.fault = b.programs[argv[0]](argv)
	}
	if s.fault.Log != "" {
		s.log = append(s.log[max(0, len(s.log)-keptLogLines):], logLine{at, s.fault.Log})
	}
	if s.fault.CrashAfter > 0 {
		s.next = at.Add(s.fault.CrashAfter)
	}
}

func (s *service) exit(at time.Time, how driver.Exit) {
	s.state, s.process, s.lastExit, s.next = driver.Failed, Process{}, &how, time.Time{}
	if policy := s.unit.Restart; policy != driver.RestartNever && (policy != "" || s.unit.Owned()) {
		s.next = at.Add(cmp.Or(s.unit.RestartDelay, defaultRestartDelay))
	}
}

func (b *Backend) advance(d time.Duration) {
	b.now = b.now.Add(d)
	var due []*service
	for _, s := range b.services {
		if !s.next.IsZero() && !s.next.After(b.now) {
			due = append(due, s)
		}
	}
	// Pids must not depend on the order of a map.
	slices.SortFunc(due, func(a, b *service) int { return cmp.Compare(a.unit.String(), b.unit.String()) })
	for _, s := range due {
		for !s.next.IsZero() && !s.next.After(b.now) {
			if s.state == driver.Running {
				s.exit(s.next, driver.Exit{Code: cmp.Or(s.fault.ExitCode, 1)})
			} else {
				s.restarts++
				_ = b.start(s, s.next) // the status shows a failure
			}
		}
	}
}
