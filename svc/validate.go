package svc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// validate checks what holds on every backend, and gives the first fault.
func (s Spec) validate(instanced bool, traits driver.Traits) error {
	return cmp.Or(
		s.validateState(traits), s.validateInstances(), s.validateDefinition(), s.validateFiles(),
		s.validateTests(), s.validateTexts(instanced),
	)
}

// rule is a fault, and whether it is present.
type rule struct {
	broken  bool
	message string
}

func firstBroken(rules ...rule) error {
	for _, r := range rules {
		if r.broken {
			return errors.New(r.message)
		}
	}
	return nil
}

func (s Spec) validateState(traits driver.Traits) error {
	switch {
	case !slices.Contains([]State{"", Running, Stopped, Masked, Absent, Keep, Ignore}, s.State):
		return fmt.Errorf("the state %q cannot be asked for: use running, stopped, masked, absent or keep", s.State)
	case s.State == Masked && !traits.Masks:
		return driver.Errorf(ErrUnsupported, "this service manager has no masks: ask for stopped")
	case s.Enabled == On && !traits.Boots:
		return driver.Errorf(ErrUnsupported, "this backend starts nothing at boot, so nothing can be enabled")
	}
	return firstBroken(
		rule{s.Enabled < 0 || s.Enabled > AsIs, "enabled is not On, Off or AsIs"},
		rule{s.Enabled == On && (s.State == Masked || s.State == Absent), "a service that is " + string(s.State) + " cannot be enabled"},
		rule{s.State == Masked && s.Unmask, "masked and unmask contradict each other"},
		rule{s.State == Masked && s.Owned(), "a service with exec cannot be masked: ask for stopped or absent"},
		rule{s.Settle != nil && *s.Settle < 0, "settle is negative"},
		rule{slices.Contains(s.Requires, nil), "a prerequisite is nil"},
	)
}

func (s Spec) validateInstances() error {
	seen := make(map[string]bool, len(s.Instances))
	for _, id := range s.Instances {
		if id == "" {
			return errors.New("an instance id is empty")
		}
		if seen[id] {
			return fmt.Errorf("the instance %q is listed twice", id)
		}
		if err := validateText("an instance id", id); err != nil {
			return err
		}
		seen[id] = true
	}
	return firstBroken(
		rule{s.Prune < 0 || s.Prune > PruneAll, "prune is not PruneOwned or PruneAll"},
		rule{s.Prune != 0 && s.Instances == nil, "prune needs a list of instances; to remove them all, give an empty list"},
		rule{s.Batch.Count < 0 || s.Batch.Percent < 0 || s.Batch.Percent > 100, "batch must be a count, or a percentage up to 100"},
		rule{s.Batch.Count > 0 && s.Batch.Percent > 0, "batch has both a count and a percentage"},
	)
}

func (s Spec) validateDefinition() error {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if name == "" || name[0] >= '0' && name[0] <= '9' || strings.ContainsFunc(name, func(r rune) bool {
			return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		}) {
			return fmt.Errorf("%q cannot name an environment variable: use letters, digits and _", name)
		}
	}
	if s.Owned() && !absolute(s.Exec[0]) {
		return fmt.Errorf("exec must begin with the absolute path of a program, not %q", s.Exec[0])
	}
	if !slices.Contains([]driver.RestartPolicy{"", RestartOnFailure, RestartAlways, RestartNever}, s.Restart) {
		return fmt.Errorf("unknown restart policy %q: use on-failure, always or never", s.Restart)
	}
	return firstBroken(
		rule{s.Exec != nil && !s.Owned(), "exec is empty"},
		rule{s.Owned() && len(s.Args) > 0, "args are for a service that someone else installed: with exec, add them there"},
		rule{s.Dir != "" && !absolute(s.Dir), "dir must be an absolute path"},
		rule{s.EnvFile != "" && !absolute(s.EnvFile), "env_file must be an absolute path"},
		rule{s.RestartDelay < 0 || s.StopTimeout < 0 || s.OpenFiles < 0, "restart_delay, stop_timeout and open_files cannot be negative"},
		rule{s.RestartDelay > 0 && s.Restart == RestartNever, "restart_delay has no effect when restart is never"},
	)
}

func (s Spec) validateFiles() error {
	const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
	listed := map[string]bool{}
	if len(s.Files) > 0 {
		for _, id := range s.Instances {
			listed[id] = true
		}
	}
	for _, file := range s.Files {
		varies := strings.Contains(file.Content+file.Source+file.Owner+file.Group, driver.Placeholder)
		if err := firstBroken(
			rule{!absolute(file.Path), "the path must be absolute"},
			rule{strings.HasSuffix(file.Path, "/"), "the path names a directory"},
			rule{file.Content != "" && file.Source != "", "it has both content and a source"},
			rule{len(file.Content) > MaxFileSize, fmt.Sprintf("it is larger than the limit of %d MiB", MaxFileSize>>20)},
			rule{file.GroupOfDir && file.Group != "", "it has two groups"},
			rule{file.Instance != "" && !listed[file.Instance], "its instance is not among the instances"},
			rule{file.Mode&^modeBits != 0, "the mode has more than permission bits"},
			rule{
				varies && len(s.Instances) > 0 && file.Instance == "" && !strings.Contains(file.Path, driver.Placeholder),
				"it differs by instance, so its path needs " + driver.Placeholder,
			},
		); err != nil {
			return fmt.Errorf("file %q: %w", file.Path, err)
		}
	}
	for _, watched := range s.RestartOn {
		if !absolute(watched) {
			return fmt.Errorf("restart_on needs absolute paths, not %q", watched)
		}
	}
	return nil
}

func (s Spec) validateTests() error {
	if len(s.Check) > 0 && s.Check[0] == "" {
		return errors.New("check has no program")
	}
	if s.Ready == nil {
		return nil
	}
	kinds := min(1, len(s.Ready.Exec)) + min(1, len(s.Ready.TCP)) + min(1, len(s.Ready.HTTP))
	return firstBroken(
		rule{kinds != 1, "ready needs exactly one of exec, tcp and http"},
		rule{len(s.Ready.Exec) > 0 && s.Ready.Exec[0] == "", "ready has no program"},
		rule{s.Ready.Timeout < 0, "the timeout of ready is negative"},
	)
}

func validateAddresses(probe Probe) error {
	if _, port, err := net.SplitHostPort(probe.TCP); probe.TCP != "" && (err != nil || port == "") {
		return fmt.Errorf("ready needs HOST:PORT for tcp, not %q", probe.TCP)
	}
	if address, err := url.Parse(probe.HTTP); probe.HTTP != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https") {
		return errors.New("ready needs a URL that begins with http:// or https://")
	}
	return nil
}

// validateTexts checks every string that reaches a definition, path or command.
func (s Spec) validateTexts(instanced bool) error {
	type field struct {
		name  string
		texts []string
	}
	fields := []field{
		{"exec", s.Exec}, {"args", s.Args}, {"env", slices.Collect(maps.Values(s.Env))},
		{"description", []string{s.Description}}, {"user", []string{s.User}}, {"group", []string{s.Group}},
		{"dir", []string{s.Dir}}, {"env_file", []string{s.EnvFile}}, {"owner", []string{s.Owner}},
		{"restart_on", s.RestartOn}, {"check", s.Check},
	}
	if s.Ready != nil {
		fields = append(fields, field{"ready", append([]string{s.Ready.TCP, s.Ready.HTTP}, s.Ready.Exec...)})
	}
	for _, file := range s.Files {
		fields = append(fields, field{"files", []string{file.Path, file.Source, file.Owner, file.Group}})
	}
	for _, f := range fields {
		for _, text := range f.texts {
			if err := validateText(f.name, text); err != nil {
				return err
			}
			if !instanced && strings.Contains(text, driver.Placeholder) {
				return fmt.Errorf("%s uses %s, but the service has no instances", f.name, driver.Placeholder)
			}
		}
	}
	return nil
}

func validateText(what, text string) error {
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s is not text: it has a NUL or is not UTF-8", what)
	}
	return nil
}

func validateName(name string) error {
	i := strings.IndexFunc(name, func(r rune) bool { return r == '/' || unicode.IsSpace(r) || !unicode.IsPrint(r) })
	switch {
	case name == "":
		return errors.New("a service needs a name")
	case i >= 0:
		r, _ := utf8.DecodeRuneInString(name[i:])
		return fmt.Errorf("a name cannot hold %q", r)
	case name[0] == '-' || name[0] == '.':
		return fmt.Errorf("a name cannot begin with %q", name[0])
	}
	return validateText("the name", name)
}

// refuseOption keeps an id from becoming an option of some command. It may still
// be the value of one, or come where options have ended: after "--", or after the
// script of a shell's "-c".
func refuseOption(id string, spec Spec) error {
	if !strings.HasPrefix(id, "-") {
		return nil
	}
	for _, argv := range [][]string{spec.Exec, spec.Args, spec.Check, cmp.Or(spec.Ready, &Probe{}).Exec} {
		for i, arg := range argv {
			if arg == "--" || arg == "-c" && strings.HasSuffix(argv[0], "sh") {
				break
			}
			if strings.HasPrefix(arg, driver.Placeholder) && (i == 0 || !strings.HasPrefix(argv[i-1], "-")) {
				return fmt.Errorf("the instance id %q would be read as an option; put -- before %s", id, driver.Placeholder)
			}
		}
	}
	return nil
}

// absolute also accepts a Unix path on Windows, for rendering and for the fake.
func absolute(name string) bool { return path.IsAbs(name) || filepath.IsAbs(name) }

// expandPath fills in the instance id, which must not lead to another directory.
func expandPath(unit *plan.Unit, pattern string) (string, error) {
	expanded := unit.Expand(pattern)
	if expanded != pattern && (strings.ContainsAny(unit.Instance, `/`+string(filepath.Separator)) || strings.Trim(unit.Instance, ".") == "") {
		return "", fmt.Errorf("the instance id %q cannot be part of the path %s", unit.Instance, pattern)
	}
	return expanded, nil
}
