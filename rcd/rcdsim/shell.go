package rcdsim

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/rcd/internal/ksh"
)

// session is the shell that su starts for a daemon.
type session struct {
	*Sim
	state Process // what a program inherits
	tag   string
}

// run gives a command line's exit status, or the process that it waits for.
func (s *session) run(line string) (code int, foreground *process) {
	tokens, err := ksh.Split(line, func(name string) (string, bool) {
		if name == "USER" {
			return s.state.User, true
		}
		return "", true
	})
	if err != nil {
		return s.complain(1, "sh: "+err.Error())
	}
	var argv []string
	for _, token := range append(tokens, ksh.Token{Text: ";", Operator: true}) {
		if !token.Operator {
			argv = append(argv, token.Text)
		} else if len(argv) > 0 {
			if code, foreground = s.command(argv); foreground != nil || code != 0 && token.Text == "&&" {
				break
			}
			argv = nil
		}
	}
	return code, foreground
}

func (s *session) complain(code int, message string) (int, *process) {
	s.log(&process{tag: s.tag}, message)
	return code, nil
}

func (s *session) command(argv []string) (code int, foreground *process) {
	if path, rest, found := shell.CutEnvFile(argv); found {
		content, err := s.ReadFile(path)
		if err != nil {
			return s.complain(shell.EnvFileFailure, path+": cannot read the environment file")
		}
		env, err := shell.ParseEnv(path, content)
		if err != nil {
			return s.complain(shell.EnvFileFailure, err.Error())
		}
		s.export(env...)
		return s.command(rest)
	}
	switch last := argv[len(argv)-1]; argv[0] {
	case "true", "set":
		return 0, nil
	case "false":
		return 1, nil
	case "test": // whether a file exists
		if _, err := os.Stat(s.Path(last)); (err == nil) == slices.Contains(argv, "!") {
			return 1, nil
		}
		return 0, nil
	case "cd":
		if info, err := os.Stat(s.Path(last)); err != nil || !info.IsDir() {
			return s.complain(1, "sh: cd: "+last+" - No such file or directory")
		}
		s.state.Dir = last
		return 0, nil
	case "ulimit":
		s.state.OpenFiles, _ = strconv.Atoi(last)
		return 0, nil
	case "exec", "/usr/bin/env":
		for argv = argv[1:]; len(argv) > 0 && strings.Contains(argv[0], "=") && argv[0][0] != '/'; argv = argv[1:] {
			s.export(argv[0])
		}
		if len(argv) == 0 {
			return 0, nil
		}
		return s.command(argv)
	}
	s.state.Argv = argv
	switch p := s.spawn(s.state, s.tag); {
	case p.Exits && p.After == 0:
		return p.Code, nil
	case p.Daemonizes:
		return 0, nil
	default:
		return 0, p
	}
}

func (s *session) export(assignments ...string) {
	for _, assignment := range assignments {
		name, _, _ := strings.Cut(assignment, "=")
		s.state.Env = slices.DeleteFunc(slices.Clone(s.state.Env), func(old string) bool { return strings.HasPrefix(old, name+"=") })
		s.state.Env = append(s.state.Env, assignment)
	}
}
