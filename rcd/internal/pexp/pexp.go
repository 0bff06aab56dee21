// Package pexp writes and matches the patterns by which rc.d finds processes:
// extended regular expressions over the bytes of a whole command line.
package pexp

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
)

// MaxCommand is how many bytes of a command line pgrep looks at.
const MaxCommand = 2047

// Quote gives a pattern for text that survives a run file, where a value is one
// line, ends at "#" and loses its trailing blanks.
func Quote(text string) string {
	var out strings.Builder
	for i := range len(text) {
		switch c := text[i]; {
		case allBut(c) != "" && i+1 < len(text) && allBut(text[i+1]) != "":
			// Two in a row could otherwise match a character of two bytes.
			out.WriteString("[^" + allBut(c) + "\x80-\xff]")
		case allBut(c) != "":
			out.WriteString("[^" + allBut(c) + "]")
		case (c == ' ' || c == '\t') && i == len(text)-1:
			out.Write([]byte{'[', c, ']'})
		case strings.IndexByte(`\.+*?()|[]{}^$`, c) >= 0:
			out.Write([]byte{'\\', c})
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// allBut lists the rest of ASCII, for the characters that cannot be written.
func allBut(c byte) string {
	switch c {
	case '#':
		return ` -"$-~[:cntrl:]`
	case '\n':
		return "\x01-\t\v-\x7f"
	}
	return ""
}

// Pattern is a compiled pattern.
type Pattern struct {
	re       *regexp.Regexp
	literals []string // the text that every match holds, in order
}

// portable leaves out what Go reads differently from OpenBSD: a backslash
// before a letter, a digit or an angle, or inside brackets.
var portable = lazy.Regexp(`(?s)^([^\\[]|\\[^[:alnum:]<>]|\[\^?\]?(\[:\w+:\]|[^]\\])*\])*$`)

// Compile fails for a pattern that is malformed, or that it might not match
// just as pgrep does.
func Compile(pattern string) (*Pattern, error) {
	if pattern == "" || strings.Contains(pattern, `\`) && !portable().MatchString(pattern) {
		return nil, fmt.Errorf("%q is not a portable regular expression", pattern)
	}
	tree, err := syntax.Parse(widen(pattern), syntax.POSIX)
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(`(?s)^(?:` + widen(pattern) + `)$`)
	if err != nil {
		return nil, err
	}
	compiled := &Pattern{re: re}
	for _, part := range append([]*syntax.Regexp{tree}, concatenated(tree)...) {
		if part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 {
			compiled.literals = append(compiled.literals, narrow(part.Rune))
		}
	}
	return compiled, nil
}

func concatenated(tree *syntax.Regexp) []*syntax.Regexp {
	if tree.Op != syntax.OpConcat {
		return nil
	}
	return tree.Sub
}

// widen makes each byte a character, as it is to pgrep.
func widen(text string) string {
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

func narrow(runes []rune) string {
	bytes := make([]byte, len(runes))
	for i, r := range runes {
		bytes[i] = byte(r)
	}
	return string(bytes)
}

// Match reports whether the pattern selects a process. A nil Pattern selects none.
func (p *Pattern) Match(command string) bool {
	if p == nil {
		return false
	}
	command = command[:min(len(command), MaxCommand)]
	// Hundreds of patterns meet hundreds of processes, and nearly all pairs end here.
	for _, literal := range slices.Backward(p.literals) {
		if !strings.Contains(command, literal) {
			return false
		}
	}
	return p.re.MatchString(widen(command))
}

// Closer reports whether p spells out more of a command that both match than
// other does. The end counts most, since that is where instances differ.
func (p *Pattern) Closer(other *Pattern, command string) bool {
	return slices.Compare(p.spelled(command), other.spelled(command)) > 0
}

// spelled marks the bytes of command that are literal in p, the last one first.
func (p *Pattern) spelled(command string) []byte {
	marks, at := make([]byte, len(command)), 0
	for _, literal := range p.literals {
		at += max(0, strings.Index(command[at:], literal))
		for end := min(at+len(literal), len(command)); at < end; at++ {
			marks[at] = 1
		}
	}
	slices.Reverse(marks)
	return marks
}
