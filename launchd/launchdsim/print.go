package launchdsim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// page writes launchctl's nested blocks.
type page struct {
	strings.Builder
	depth int
}

func (p *page) line(format string, args ...any) {
	p.WriteString(strings.Repeat("\t", p.depth))
	fmt.Fprintf(&p.Builder, format+"\n", args...)
}

func (p *page) block(name string, fill func()) {
	p.line("%s = {", name)
	p.depth++
	fill()
	p.depth--
	p.line("}")
	if p.depth > 0 {
		p.WriteByte('\n')
	}
}

func (s *Sim) inDomain(domain string) []*job {
	var jobs []*job
	for _, j := range s.jobs {
		if j.domain == domain {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return strings.Compare(a.label, b.label) })
	return jobs
}

// columns gives a job's pid and last exit, or the words for having none.
func (j *job) columns(noPID, noExit string) (pid, status string) {
	pid, status = noPID, noExit
	if j.run != nil {
		pid = strconv.Itoa(j.run.PID)
	}
	if j.exit != nil {
		status = strconv.Itoa(j.exit.Code - j.exit.Signal)
	}
	return pid, status
}

// list shows the caller's own domain, whichever one is being managed.
func (s *Sim) list() string {
	domain := systemDomain
	if !s.privileged() {
		domain = fmt.Sprint("gui/", UID)
	}
	var p page
	p.line("PID\tStatus\tLabel")
	for _, j := range s.inDomain(domain) {
		pid, status := j.columns("-", "0")
		p.line("%s\t%s\t%s", pid, status, j.label)
	}
	return p.String()
}

func (s *Sim) printDomain(domain string) string {
	var p page
	jobs := s.inDomain(domain)
	p.block(domain, func() {
		p.line("type = %s", strings.Split(domain, "/")[0])
		p.line("service count = %d", len(jobs))
		if s.opts.Quirks.PrintChanged && domain == systemDomain {
			return
		}
		p.block("services", func() {
			for _, j := range jobs {
				pid, status := j.columns("0", "-")
				p.line("%8s %6s \t%s", pid, status, j.label)
			}
		})
		p.block("endpoints", func() { p.line("%8s    M   D   %s", "0", "com.example.endpoint") })
		s.writeOverrides(&p, domain)
	})
	return p.String()
}

func (s *Sim) printDisabled(domain string) string {
	var p page
	if s.opts.Dialect != Legacy {
		p.WriteByte('\n')
		p.depth++
	}
	s.writeOverrides(&p, domain)
	if s.opts.Dialect == Legacy {
		p.block("login item associations", func() { p.line(`"com.example.helper" => "com.example.app"`) })
	}
	return p.String()
}

func (s *Sim) writeOverrides(p *page, domain string) {
	words := map[bool]string{true: "disabled", false: "enabled"}
	if s.opts.Dialect == Legacy {
		words = map[bool]string{true: "true", false: "false"}
	}
	var lines []string
	for a, disabled := range s.overrides {
		if a == (address{domain, a.label}).override() {
			lines = append(lines, `"`+a.label+`" => `+words[disabled])
		}
	}
	if lines == nil {
		p.line("disabled services = (no disabled services)")
		return
	}
	slices.Sort(lines)
	p.block("disabled services", func() {
		for _, line := range lines {
			p.line("%s", line)
		}
	})
}

func (s *Sim) state(j *job) string {
	switch {
	case j.run != nil && !j.run.endsBy.IsZero():
		return "SIGTERMed"
	case j.run != nil:
		return "running"
	case j.scheduled && j.runs == 0:
		return "spawning"
	case j.scheduled:
		return "spawn scheduled"
	case s.opts.Dialect == Legacy:
		return "waiting"
	}
	return "not running"
}

func (s *Sim) printJob(j *job) string {
	title := j.domain + "/" + j.label
	if s.opts.Dialect == Legacy {
		title = j.label
	}
	var p page
	program, argv := j.keys.Command()
	p.block(title, func() {
		p.line("path = %s", j.path)
		p.line("state = %s\n", s.state(j))
		p.line("program = %s", program)
		p.block("arguments", func() {
			for _, arg := range argv {
				p.line("%s", arg)
			}
		})
		p.block("environment", func() {
			env := j.keys.Dict("EnvironmentVariables")
			for _, name := range slices.Sorted(maps.Keys(env)) {
				p.line("%s => %v", name, env[name])
			}
			p.line("XPC_SERVICE_NAME => %s", j.label)
		})
		p.line("minimum runtime = %.0f", j.throttle().Seconds())
		p.line("exit timeout = %.0f", j.exitTimeOut().Seconds())
		p.line("runs = %d", j.runs)
		if j.run != nil {
			p.line("pid = %d", j.run.PID)
		}
		p.line("%s\n", j.lastExit())
		if s.opts.Dialect == Modern {
			p.block("resource coalition", func() { p.line("state = active") })
		}
	})
	return p.String()
}

func (j *job) lastExit() string {
	switch {
	case j.exit == nil:
		return "last exit code = (never exited)"
	case j.exit.Signal != 0:
		names := map[int]string{sigHup: "Hangup", 6: "Abort trap", sigKill: "Killed", 11: "Segmentation fault"}
		return fmt.Sprintf("last terminating signal = %s: %d", names[j.exit.Signal], j.exit.Signal)
	case j.exit.Code == exitConfig:
		return "last exit code = 78: EX_CONFIG"
	}
	return fmt.Sprint("last exit code = ", j.exit.Code)
}
