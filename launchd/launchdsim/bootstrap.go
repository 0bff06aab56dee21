package launchdsim

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/svc/driver"
)

func (s *Sim) bootstrap(domain string, paths []string) driver.Output {
	if len(paths) == 0 {
		return failed("Bootstrap", 5) // the domain itself is there already
	}
	var code int
	var reasons strings.Builder
	for _, name := range paths {
		cause := 1
		if s.mayChange(domain) {
			cause = s.load(domain, name)
		}
		if cause == 0 {
			continue
		}
		code = cause
		if cause != 37 {
			reasons.WriteString(name + ": " + errorText(cause) + "\n")
		} else if s.opts.Dialect == Legacy {
			reasons.WriteString(name + ": service already loaded\n")
		}
		if s.opts.Quirks.BatchStopsEarly {
			break
		}
	}
	out := failed("Bootstrap", 5)
	switch {
	case code == 0, len(paths) > 1 && s.opts.Quirks.BatchHidesErrors:
		return driver.Output{}
	case s.opts.Dialect == Legacy:
		return driver.Output{Code: 133, Stderr: reasons.String()}
	case !s.privileged():
		out.Stderr += "Try re-running the command as root for richer errors.\n"
	case s.opts.Dialect == Ventura:
		out = failed("Bootstrap", code)
		out.Stderr = reasons.String() + out.Stderr
	}
	return out
}

// load gives 0, or launchd's own code for what is wrong.
func (s *Sim) load(domain, name string) int {
	target, err := s.files.Resolve(name)
	files, errs := s.files.Read([]string{target})
	file := files[0]
	if err != nil || errs[0] != nil || file.Type != driver.Regular || !strings.HasSuffix(name, ".plist") {
		return 108
	}
	// Whoever runs the test stands for the owner that launchd asks for.
	if file.Mode&0o022 != 0 || file.Owner != nil && file.Owner.UID != 0 && file.Owner.UID != os.Geteuid() {
		return 122
	}
	keys, err := plistfile.Decode(file.Data)
	if err != nil || keys.Text("Label") == "" || bytes.Contains(file.Data, []byte("</true>")) {
		return 109
	}
	j := &job{address: address{domain, keys.Text("Label")}, path: name, keys: keys}
	disabled, overridden := s.overrides[j.override()]
	switch program, _ := keys.Command(); {
	case s.quarantined[name] && s.opts.Dialect == Modern:
		return 155
	case program == "", keys.Text("Program") != "" && !strings.HasPrefix(program, "/"):
		return 111
	case !admits(domain, keys.Texts("LimitLoadToSessionType")):
		return 134
	case disabled, !overridden && keys.True("Disabled"):
		return 119
	case s.jobs[j.address] != nil, s.opts.Quirks.LabelLingers && s.now.Sub(s.goneAt[j.address]) < time.Second:
		return 37
	}
	s.jobs[j.address] = j
	if (keys.True("RunAtLoad") || s.keptAlive(j)) && !s.opts.Quirks.LazyStart {
		s.schedule(j)
	}
	return 0
}

func admits(domain string, sessions []string) bool {
	switch {
	case domain == systemDomain:
		return len(sessions) == 0 || slices.Contains(sessions, "System")
	case strings.HasPrefix(domain, "gui/"):
		return len(sessions) == 0 || slices.Contains(sessions, "Aqua")
	}
	return slices.Contains(sessions, "Background")
}
