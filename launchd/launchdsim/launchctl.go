package launchdsim

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

const systemDomain = "system"

// errorText is what "launchctl error" says.
func errorText(code int) string {
	return map[int]string{
		1: "Operation not permitted", 3: "No such process", 5: "Input/output error", 36: "Operation now in progress",
		37: "Operation already in progress", 108: "Invalid path", 109: "Invalid property list",
		111: "Invalid or missing Program/ProgramArguments", 119: "Service is disabled", 122: "Path had bad ownership/permissions",
		125: "Domain does not support specified action", 134: "Service cannot load in requested session",
		150: "Operation not permitted while System Integrity Protection is engaged",
	}[code]
}

func failure(code int, format string, args ...any) driver.Output {
	return driver.Output{Code: code, Stderr: fmt.Sprintf(format, args...) + "\n"}
}

func failed(action string, code int) driver.Output {
	return failure(code, "%s failed: %d: %s", action, code, errorText(code))
}

func usage() driver.Output { return failure(64, "Unrecognized target specifier.") }

// domains are those of the caller's scope.
func (s *Sim) domains() []string {
	if s.opts.User {
		return []string{fmt.Sprint("gui/", UID), fmt.Sprint("user/", UID)}
	}
	return []string{systemDomain}
}

func (s *Sim) exists(domain string) bool {
	return domain == systemDomain || domain == fmt.Sprint("user/", UID) || domain == fmt.Sprint("gui/", UID) && !s.opts.NoGUI
}

func (s *Sim) mayChange(domain string) bool { return domain != systemDomain || s.privileged() }

// parseTarget reads "DOMAIN" or "DOMAIN/LABEL".
func parseTarget(text string) (a address, ok bool) {
	kind, rest, _ := strings.Cut(text, "/")
	if kind == systemDomain {
		return address{kind, rest}, true
	}
	uid, label, _ := strings.Cut(rest, "/")
	return address{kind + "/" + uid, label}, (kind == "gui" || kind == "user") && uid != ""
}

func (s *Sim) launchctl(ctx context.Context, args []string) (driver.Output, error) {
	s.calls = append(s.calls, slices.Clone(args))
	if slices.Equal(args, []string{"list"}) {
		return driver.Output{Stdout: s.list()}, nil
	}
	if len(args) < 2 {
		return usage(), nil
	}
	verb, option, rest := args[0], "", args[1:]
	if len(rest) > 1 && (verb == "kill" || verb == "kickstart" && rest[0] == "-k") {
		option, rest = rest[0], rest[1:]
	}
	a, ok := parseTarget(rest[0])
	switch {
	case !ok, len(rest) > 1 && verb != "bootstrap":
		return usage(), nil
	case !s.exists(a.domain):
		return s.noDomain(verb, a), nil
	case verb == "bootstrap" && a.label == "":
		return s.bootstrap(a.domain, rest[1:]), nil
	case verb == "bootout":
		return s.bootout(ctx, a)
	case verb == "print-disabled":
		return driver.Output{Stdout: s.printDisabled(a.domain)}, nil
	case verb == "print" && a.label == "":
		return driver.Output{Stdout: s.printDomain(a.domain)}, nil
	case a.label == "":
		return usage(), nil
	case verb == "enable", verb == "disable":
		return s.override(verb, a), nil
	}
	return s.onJob(ctx, verb, option, a)
}

func (s *Sim) noDomain(verb string, a address) driver.Output {
	switch {
	case a.domain != fmt.Sprint("gui/", UID), s.opts.Dialect == Legacy:
		return failure(112, "Bad request.\nCould not find domain for %s", domainWords(a.domain))
	case verb == "bootstrap":
		return failed("Bootstrap", 125)
	}
	return failure(125, "Could not %s domain: 125: %s", verb, errorText(125))
}

func domainWords(domain string) string {
	return strings.NewReplacer("gui/", "user gui: ", "user/", "uid: ").Replace(domain)
}

func (s *Sim) override(verb string, a address) driver.Output {
	if !s.mayChange(a.domain) {
		return failure(1, "Could not %s service: 1: %s", verb, errorText(1))
	}
	s.overrides[a.override()] = verb == "disable"
	return driver.Output{}
}

func (s *Sim) onJob(ctx context.Context, verb, option string, a address) (driver.Output, error) {
	j := s.jobs[a]
	missing := failure(113, "Could not find service %q in domain for %s", a.label, domainWords(a.domain))
	switch {
	case !slices.Contains([]string{"print", "kickstart", "kill"}, verb):
		return failure(64, "Unrecognized subcommand: %s", verb), nil
	case j == nil && verb == "print":
		missing.Stderr = "Bad request.\n" + missing.Stderr
		return missing, nil
	case j == nil:
		return missing, nil
	case verb == "print":
		return driver.Output{Stdout: s.printJob(j)}, nil
	case verb == "kill":
		return s.kill(j, option), nil
	}
	return s.kickstart(ctx, j, option == "-k")
}

func (s *Sim) bootout(ctx context.Context, a address) (driver.Output, error) {
	j := s.jobs[a]
	switch {
	case !s.mayChange(a.domain):
		return failed("Boot-out", 1), nil
	case a.label == "":
		for _, j := range s.inDomain(a.domain) {
			s.unload(j) // as on a Mac, the whole domain goes
		}
		return driver.Output{}, nil
	case j == nil:
		return failed("Boot-out", 3), nil
	case strings.HasPrefix(j.path, "/System/"):
		return failed("Boot-out", 150), nil
	}
	switch s.unload(j); {
	case j.run == nil:
	case s.opts.Quirks.BootoutWaits:
		return driver.Output{}, s.block(ctx, s.terminate(j))
	case s.opts.Dialect == Legacy:
		return failure(36, "%s: %s", j.path, errorText(36)), nil
	}
	return driver.Output{}, nil
}

func (s *Sim) unload(j *job) {
	if j.leaving = true; j.run == nil {
		s.remove(j)
	} else {
		s.terminate(j)
	}
}

func (s *Sim) kickstart(ctx context.Context, j *job, kill bool) (driver.Output, error) {
	refuse := func(code int) (driver.Output, error) {
		return failure(code, "Could not kickstart service %q: %d: %s", j.label, code, errorText(code)), nil
	}
	switch {
	case !s.mayChange(j.domain):
		return refuse(1)
	case j.leaving:
		return driver.Output{Code: 37}, nil
	case s.inert(j):
		return refuse(119)
	case j.run != nil && !kill:
		return driver.Output{}, nil
	case j.run == nil && j.exit != nil && j.exit.Code == exitConfig:
		return driver.Output{}, s.block(ctx, forever) // only a bootout clears this
	}
	wait := spawnDelay
	if j.run != nil {
		wait += s.terminate(j)
		s.after(wait-spawnDelay, func() { s.schedule(j) })
		wait = max(wait, j.spawnedAt.Add(j.throttle()).Sub(s.now))
	} else {
		wait = s.schedule(j)
	}
	if s.opts.Quirks.KickstartHangs {
		wait = forever
	}
	return driver.Output{}, s.block(ctx, wait)
}

func (s *Sim) kill(j *job, name string) driver.Output {
	signal := map[string]int{"HUP": sigHup, "ABRT": 6, "KILL": sigKill, "SEGV": 11, "TERM": sigTerm}[strings.TrimPrefix(name, "SIG")]
	switch {
	case signal == 0:
		return failure(64, "Usage: launchctl kill <signal-number|signal-name> <service-target>")
	case !s.mayChange(j.domain):
		return failure(1, "Not privileged to signal service.")
	case j.run == nil, s.inert(j):
		return failure(3, "No process to signal.")
	}
	s.signal(j, signal)
	return driver.Output{}
}
