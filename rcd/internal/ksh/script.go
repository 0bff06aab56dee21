package ksh

import (
	"strings"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/rcd/internal/rcconf"
)

// Script is an rc.d script.
type Script struct {
	// Functions are the bodies of the functions that it defines, by name.
	Functions map[string]string

	// Call is the offset of the line that calls rc_cmd. It is 0 for a meta
	// script, which has none.
	Call int

	before, after []assignment // rc.subr is read between the two
	sourced       bool
	opaque        bool // it may set its variables in ways that are not followed
}

type assignment struct{ name, word string }

var (
	assigns  = lazy.Regexp(`^([A-Za-z_]\w*)=`)
	declares = lazy.Regexp(`^(?:function\s+(\w+)|(\w+)\s*\(\))\s*\{`)
	closes   = lazy.Regexp(`^[^\n]*[;\s]\}[ \t]*(\n|$)|\n\}`)
	calls    = lazy.Regexp(`^rc_cmd\b`)
	meddles  = lazy.Regexp(`pexp|daemon|rc_|(^|\s)(\.|eval)\s`)
)

// Parse reads a script. What it cannot follow shows as unknown variables.
func Parse(text string) *Script {
	script := &Script{Functions: map[string]string{}}
	for rest := text; rest != ""; {
		line, next, _ := strings.Cut(rest, "\n")
		statement := strings.TrimSpace(line)
		switch {
		case statement == "" || statement[0] == '#':
		case statement == ". "+rcconf.Subr:
			script.sourced = true
		case calls().MatchString(line):
			script.Call = len(text) - len(rest)
		case assigns().MatchString(line):
			next = script.assign(rest)
		case declares().MatchString(rest):
			next = script.declare(rest)
		default:
			script.opaque = script.opaque || meddles().MatchString(statement)
		}
		rest = next
	}
	return script
}

// assign takes an assignment from the start of text, and gives the lines after it.
func (s *Script) assign(text string) string {
	name, value, _ := strings.Cut(text, "=")
	scan := scanner{rest: value, lookup: func(string) (string, bool) { return "", true }}
	scan.word(blanks + operators)
	list := &s.before
	if s.sourced {
		list = &s.after
	}
	*list = append(*list, assignment{name, value[:len(value)-len(scan.rest)]})
	tail, next, _ := strings.Cut(scan.rest, "\n")
	if tail = strings.TrimSpace(tail); tail != "" && tail[0] != '#' {
		s.opaque = true
	}
	return next
}

// declare is assign for a function.
func (s *Script) declare(text string) string {
	head := declares().FindStringSubmatch(text)
	body := text[len(head[0]):]
	end := closes().FindStringIndex(body)
	if end == nil {
		s.opaque = true
		return ""
	}
	s.Functions[head[1]+head[2]] = strings.Trim(body[:strings.LastIndex(body[:end[1]], "}")], blanks+";")
	return body[end[1]:]
}

// Meta reports whether the script only drives others.
func (s *Script) Meta() bool { return s.Call == 0 }

// Vars are a script's variables when it calls rc_cmd.
type Vars struct {
	values  map[string]string
	unknown map[string]bool
	opaque  bool
}

// Lookup is a [Lookup].
func (v Vars) Lookup(name string) (string, bool) {
	value, set := v.values[name]
	// Others may come from rc.conf or the environment.
	ours := set || strings.HasPrefix(name, "daemon_") || strings.HasPrefix(name, "rc_")
	return value, ours && !v.opaque && !v.unknown[name]
}

// Get gives a variable's value, or the best guess at it.
func (v Vars) Get(name string) string { return v.values[name] }

func (v Vars) set(name, value string, known bool) { v.values[name], v.unknown[name] = value, !known }

func (v Vars) run(list []assignment) {
	for _, a := range list {
		scan := scanner{rest: a.word, lookup: v.Lookup}
		value := scan.word("")
		v.set(a.name, value, scan.err == nil)
	}
}

// Eval follows the script as it runs under a name, with that name's settings
// from [rcconf.Values.Of].
func (s *Script) Eval(name string, settings map[string]string) Vars {
	v := Vars{values: map[string]string{"_name": name}, unknown: map[string]bool{}, opaque: s.opaque || !s.sourced}
	v.run(s.before)
	for variable, value := range map[string]string{
		"daemon_rtable": "0", "daemon_timeout": "30", "daemon_user": "root",
		"rc_reload_signal": "HUP", "rc_stop_signal": "TERM",
	} {
		if v.values[variable] == "" {
			v.values[variable] = value
		}
	}
	for variable, value := range settings {
		if value != "" && (variable != "flags" || value != "NO") {
			v.set("daemon_"+variable, value, true)
		}
	}
	words, err := v.Command()
	v.set("pexp", strings.Join(words, " "), err == nil)
	v.run(s.after)
	return v
}

// Command gives the words of the daemon and its flags as rc.subr reads them for
// its default pattern. With ErrDynamic they are the best guess.
func (v Vars) Command() ([]string, error) {
	daemon, daemonKnown := v.Lookup("daemon")
	flags, flagsKnown := v.Lookup("daemon_flags")
	line := strings.Join(strings.Fields(daemon+" "+flags), " ")
	tokens, err := Split(line, func(string) (string, bool) { return "", false })
	if err == nil && (!daemonKnown || !flagsKnown || strings.ContainsAny(line, `*?[{~\`)) {
		err = ErrDynamic
	}
	var words []string
	for _, token := range tokens {
		if token.Operator {
			return words, ErrDynamic
		}
		words = append(words, token.Text)
	}
	return words, err
}
