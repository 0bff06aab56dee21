// Package ksh reads rc.d scripts without running them. It knows the small part
// of the shell that nearly all of them keep to, and says when one does not.
package ksh

import (
	"errors"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
)

// The reasons why text has no value.
var (
	ErrDynamic  = errors.New("only a shell can tell its value")
	ErrUnclosed = errors.New("no closing quote")
)

// Lookup gives a variable's value, or false if that cannot be known.
type Lookup func(name string) (value string, known bool)

// Token is a word or an operator of a command line.
type Token struct {
	Text     string
	Operator bool
}

const (
	blanks    = " \t\n"
	operators = ";&|()<>"
)

// Quote gives text as one word in double quotes, which keeps a command that has
// single quotes of its own readable.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(text) + `"`
}

// Split expands a command line. It neither splits what a variable holds nor
// expands file names.
func Split(line string, lookup Lookup) ([]Token, error) {
	var tokens []Token
	s := scanner{rest: line, lookup: lookup}
	for {
		s.rest = strings.TrimLeft(s.rest, blanks)
		if s.rest == "" || s.rest[0] == '#' || s.err != nil {
			return tokens, s.err
		}
		switch {
		case s.skip("&&"):
			tokens = append(tokens, Token{"&&", true})
		case strings.IndexByte(operators, s.rest[0]) >= 0:
			tokens = append(tokens, Token{s.take(1), true})
		default:
			tokens = append(tokens, Token{Text: s.word(blanks + operators)})
		}
	}
}

// scanner reads on after an error, so that the end of a word is still found.
type scanner struct {
	rest   string
	lookup Lookup
	err    error
}

func (s *scanner) take(n int) string {
	n = min(n, len(s.rest))
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *scanner) at(set string) bool { return s.rest == "" || strings.IndexByte(set, s.rest[0]) >= 0 }

// through takes the text before end, and drops end.
func (s *scanner) through(end string) string {
	text, rest, found := strings.Cut(s.rest, end)
	if s.rest = rest; !found {
		s.err = ErrUnclosed
	}
	return text
}

// word expands unquoted text up to one of the stop characters.
func (s *scanner) word(stop string) string {
	var out strings.Builder
	for !s.at(stop) {
		switch {
		case s.skip("\\\n"):
		case s.skip(`\`):
			out.WriteString(s.take(1))
		case s.skip("'"):
			out.WriteString(s.through("'"))
		case s.skip(`"`):
			out.WriteString(s.quoted(`"`))
		default:
			out.WriteString(s.piece())
		}
	}
	return out.String()
}

// quoted expands text by the rules of double quotes, and drops end.
func (s *scanner) quoted(end string) string {
	var out strings.Builder
	for !s.at(end) {
		switch {
		case s.skip("\\\n"):
		case s.skip(`\`):
			if s.at("\"$`\\") {
				out.WriteString(s.take(1))
			} else {
				out.WriteByte('\\')
			}
		case s.skip(`"`): // nested, inside braces
			s.err = ErrDynamic
		default:
			out.WriteString(s.piece())
		}
	}
	s.through(end)
	return out.String()
}

var parameter = lazy.Regexp(`^(?:[A-Za-z_]\w*|[0-9@*#?$!-])`)

// piece takes one expansion or one byte.
func (s *scanner) piece() string {
	switch {
	case s.skip("`"):
		s.err = ErrDynamic
		return s.through("`")
	case s.skip("$("):
		s.err = ErrDynamic
		return s.through(")")
	case s.skip("${"):
		return s.braced()
	case !s.skip("$"):
		return s.take(1)
	case parameter().MatchString(s.rest):
		return s.variable()
	}
	return "$"
}

func (s *scanner) variable() string {
	value, known := s.lookup(s.take(len(parameter().FindString(s.rest))))
	if !known {
		s.err = ErrDynamic
	}
	return value
}

func (s *scanner) braced() string {
	value := s.variable()
	switch {
	case s.skip("}"):
	case s.skip(":+"):
		if other := s.quoted("}"); value != "" {
			return other
		}
	case s.skip(":-"):
		if other := s.quoted("}"); value == "" {
			return other
		}
	default:
		s.err = ErrDynamic
		s.quoted("}")
	}
	return value
}
