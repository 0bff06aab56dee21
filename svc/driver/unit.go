package driver

import (
	"maps"
	"reflect"
	"strings"
	"time"
)

// Placeholder stands for an instance's id in a definition.
const Placeholder = "{instance}"

// Unit is one service, or one instance of a template.
//
// Its text is valid UTF-8 without NUL. Name holds no slash, "@", space or
// control character and does not begin with "-" or ".". Instance may hold
// anything else: a backend carries it byte for byte or refuses it.
type Unit struct {
	Name     string        // the service or the template
	Instance string        // empty unless Name is a template
	ID       string        // from [Rendering]; empty when passed to Render
	Timeout  time.Duration // the limit for one Op

	// Reloads is set on a unit whose changes are to be met by a reload.
	Reloads bool

	// Definition still holds each [Placeholder]; see [Unit.Expanded].
	Definition
}

// String gives the name as users write it: "name" or "template@instance".
func (u Unit) String() string {
	if u.Instance == "" {
		return u.Name
	}
	return u.Name + "@" + u.Instance
}

// Expand replaces each [Placeholder] in text with the unit's instance id.
func (u Unit) Expand(text string) string {
	return strings.ReplaceAll(text, Placeholder, u.Instance)
}

// ExpandAll is [Unit.Expand] on a copy of a list.
func (u Unit) ExpandAll(texts []string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, u.Expand(text))
	}
	return expanded
}

// Expanded gives the definition with the instance id filled in. Native
// settings are left to their backend, which knows how to quote them.
func (u Unit) Expanded() Definition {
	d := u.Definition
	d.Exec, d.Args = u.ExpandAll(d.Exec), u.ExpandAll(d.Args)
	for _, text := range []*string{&d.Description, &d.User, &d.Group, &d.Dir, &d.EnvFile} {
		*text = u.Expand(*text)
	}
	d.Env = maps.Clone(d.Env)
	for name, value := range d.Env {
		d.Env[name] = u.Expand(value)
	}
	return d
}

// Definition says how a service runs. With Exec, svckit owns the whole
// definition. Without it, the fields adjust a service that someone else
// installed. A field that is set and that the manager cannot honour is an
// error; one that is unset means the manager's best.
type Definition struct {
	// Exec is the program, by its absolute path, and its arguments. No shell
	// reads them. The program stays in the foreground.
	Exec []string

	// Args are given to an installed service: flags on rc.d, further arguments
	// on launchd. They do not go with Exec.
	Args []string

	Description string
	User        string
	Group       string
	Dir         string // the working directory

	// Env is written into the definition, which everyone can read.
	Env map[string]string

	// EnvFile names a file of NAME=value lines that is read at each start, so
	// that secrets stay out of the definition. A change restarts the service.
	EnvFile string

	Restart      RestartPolicy
	RestartDelay time.Duration // the pause before the manager restarts it
	StopTimeout  time.Duration // from SIGTERM to SIGKILL
	OpenFiles    int           // the limit on open files

	// Reloadable says that Exec reads its configuration again on SIGHUP.
	Reloadable bool

	Native Native
}

// Owned reports whether svckit owns the whole definition.
func (d Definition) Owned() bool { return len(d.Exec) > 0 }

// Empty reports whether nothing is set, native settings aside.
func (d Definition) Empty() bool {
	return len(d.Exec)+len(d.Args)+len(d.Env) == 0 &&
		d.Description+d.User+d.Group+d.Dir+d.EnvFile == "" &&
		d.Restart == "" && d.RestartDelay == 0 && d.StopTimeout == 0 && d.OpenFiles == 0 && !d.Reloadable
}

// RestartPolicy says when the manager restarts a process that has ended. The
// zero value is RestartOnFailure for an owned definition where the manager
// supervises.
type RestartPolicy string

// The restart policies.
const (
	RestartOnFailure RestartPolicy = "on-failure"
	RestartAlways    RestartPolicy = "always"
	RestartNever     RestartPolicy = "never"
)

// Native holds settings that only one manager has. Each backend reads its own
// and ignores the rest, so one Spec can carry all of them.
type Native struct {
	Systemd SystemdSettings
	Launchd LaunchdSettings
	Rcd     RcdSettings
}

// Empty reports whether no manager has a setting.
func (n Native) Empty() bool {
	return len(n.Systemd) == 0 && reflect.ValueOf(n.Launchd).IsZero() && reflect.ValueOf(n.Rcd).IsZero()
}

// SystemdSettings are lines of a unit file by section and key, one line a
// value, in systemd's own syntax:
//
//	{"Service": {"ProtectSystem": {"strict"}}}
type SystemdSettings map[string]map[string][]string
