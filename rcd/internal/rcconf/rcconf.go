// Package rcconf reads rc.conf, rc.conf.local and run files as rc.subr does.
package rcconf

import (
	"slices"
	"strings"
)

// Where rc.d keeps things.
const (
	Defaults  = "/etc/rc.conf"
	Local     = "/etc/rc.conf.local"
	ScriptDir = "/etc/rc.d"
	Subr      = "/etc/rc.d/rc.subr"
	RunDir    = "/var/run/rc.d"
)

// Variables gives the settings that each daemon has, as in NAME_flags.
func Variables() []string {
	return []string{"execdir", "flags", "logger", "rtable", "timeout", "user"}
}

// Specials gives the services that are a variable and have no script.
func Specials() []string {
	return []string{"accounting", "check_quotas", "ipsec", "library_aslr", "multicast", "pf", "spamd_black"}
}

// Special reports whether name is one of [Specials].
func Special(name string) bool { return slices.Contains(Specials(), name) }

// Legal reports whether rcctl accepts name.
func Legal(name string) bool {
	const rest = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
	return name != "" && strings.Trim(name, rest) == "" && name[0] > '9'
}

// Line is an assignment.
type Line struct {
	Key, Value string
	Quote      string // what was around the value, if anything
	Comment    string // what follows the value, with its blanks
}

// ParseLine reads a line that has no newline.
func ParseLine(text string) (Line, bool) {
	key, rest, found := strings.Cut(strings.TrimLeft(text, " \t"), "=")
	if !found || key == "" || key[0] == '#' {
		return Line{}, false
	}
	value, _, _ := strings.Cut(rest, "#") // even inside quotes
	value = strings.TrimRight(value, " \t")
	line := Line{
		Key:     strings.ToLower(strings.TrimRight(key, " \t")),
		Value:   strings.TrimLeft(value, " \t"),
		Comment: rest[len(value):],
	}
	if v := line.Value; len(v) > 1 && v[0] == v[len(v)-1] && (v[0] == '"' || v[0] == '\'') {
		line.Value, line.Quote = v[1:len(v)-1], v[:1]
	}
	return line, true
}

func (l Line) String() string { return l.Key + "=" + l.Quote + l.Value + l.Quote + l.Comment }

// Values are settings by key.
type Values map[string]string

// Parse reads files in order. The last line for a key counts, and a final line
// without a newline does not.
func Parse(files ...string) Values {
	values := Values{}
	for _, file := range files {
		for text := range strings.Lines(file) {
			text, whole := strings.CutSuffix(text, "\n")
			if line, ok := ParseLine(text); ok && whole {
				values[line.Key] = line.Value
			}
		}
	}
	return values
}

// Forced gives the flags that another setting imposes on a daemon whose own are
// flags, and the name of that setting. It is empty if there is none.
func (v Values) Forced(name, flags string) (forced, by string) {
	switch {
	case name == "spamlogd" && v["spamd_flags"] == "NO":
		return "NO", "spamd_flags"
	case name == "spamlogd" && v["spamd_black"] != "NO":
		return "NO", "spamd_black"
	case name == "pflogd" && v["pf"] == "NO":
		return "NO", "pf"
	case name == "nfsd" && v["nfs_server"] == "YES" && flags == "NO":
		return "-tun 4", "nfs_server"
	case name == "mountd" && v["nfs_server"] == "YES" && flags == "NO":
		return "", "nfs_server"
	}
	return flags, ""
}

// Of gives a daemon's settings by variable. Those that are not set are empty.
func (v Values) Of(name string) map[string]string {
	settings := map[string]string{}
	for _, variable := range Variables() {
		settings[variable] = v[name+"_"+variable]
	}
	settings["flags"], _ = v.Forced(name, settings["flags"])
	return settings
}
