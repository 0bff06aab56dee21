package rcdsim

import (
	"cmp"
	"errors"
	"strings"

	"github.com/svckit/svckit/rcd/internal/ksh"
	"github.com/svckit/svckit/rcd/internal/rcconf"
)

// Script is an rc.d script as a package or the base system installs one.
type Script struct {
	Name   string
	Daemon string // the program and its fixed arguments, as shell text
	Flags  string // the default flags, as shell text

	// Extra are lines to put after rc.subr is read, such as rc_reload=NO, a pexp
	// or a function.
	Extra []string

	// Base lists it in rc.conf: as enabled if On is set, and otherwise with the
	// flags NO.
	Base, On bool
}

// Install adds a script. If the host lacks its program, it gets one that puts
// itself in the background and stays up.
func (s *Sim) Install(script Script) error {
	s.mu.Lock()
	program, _, _ := strings.Cut(script.Daemon, " ")
	_, known := s.programs[program]
	s.mu.Unlock()
	var errs []error
	if !known {
		errs = append(errs, s.AddProgram(program, Always(Behavior{Daemonizes: true})))
	}
	text := "#!/bin/ksh\n\ndaemon=" + ksh.Quote(script.Daemon) + "\n"
	if script.Flags != "" {
		text += "daemon_flags=" + ksh.Quote(script.Flags) + "\n"
	}
	text += "\n. " + rcconf.Subr + "\n\n" + strings.Join(script.Extra, "\n") + "\n\nrc_cmd $1\n"

	s.mu.Lock()
	defer s.mu.Unlock()
	if script.Base {
		line := script.Name + "_flags=NO\n"
		if script.On {
			line = script.Name + "_flags=\n"
		}
		errs = append(errs, s.write(rcconf.Defaults, s.text(rcconf.Defaults)+line, 0o644))
	}
	return errors.Join(append(errs, s.write(rcconf.ScriptDir+"/"+script.Name, text, 0o555))...)
}

// Salt describes a release of the Salt port.
type Salt struct {
	// Titles makes its daemons change their titles, as with setproctitle.
	Titles bool

	// OpenPattern gives its scripts the later of the port's two patterns, which
	// expects a title and ends in ".*". The earlier one is exact.
	OpenPattern bool

	// Program decides the fate of each daemon. By default they all stay up.
	Program Program
}

// InstallSalt adds the programs and scripts of salt_master, salt_minion and
// salt_proxy, and the user _salt.
func (s *Sim) InstallSalt(salt Salt) error {
	const python = "/usr/local/bin/python3.12"
	pattern := python + " ${daemon}${daemon_flags:+ ${daemon_flags}}"
	if salt.OpenPattern {
		pattern = "python3.12: " + pattern + ".*"
	}
	program := func(p Process) Behavior {
		var behavior Behavior
		if salt.Program != nil {
			behavior = salt.Program(p)
		}
		behavior.Interpreter = python
		behavior.Daemonizes = strings.Contains(strings.Join(p.Argv, " ")+" ", " -d ")
		if salt.Titles {
			behavior.Title = cmp.Or(behavior.Title, "python3.12: "+python+" "+strings.Join(p.Argv, " ")+" MainProcess")
		}
		return behavior
	}
	s.AddUser("_salt")
	var errs []error
	for _, role := range []string{"master", "minion", "proxy"} {
		path := "/usr/local/bin/salt-" + role
		errs = append(errs, s.AddProgram(path, program), s.Install(Script{
			Name: "salt_" + role, Daemon: path + " -d", Extra: []string{`pexp="` + pattern + `"`, "rc_reload=NO"},
		}))
	}
	return errors.Join(errs...)
}
