package systemd

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/svckit/svckit/svc/driver"
)

const (
	maxWord = 128<<10 - 1 // the kernel's limit on one argument or variable
	maxLine = 1<<20 - 1   // systemd's limit on one line
)

// quoter writes text in the grammars of a unit file, with the instance filled
// in, and keeps the first text that it could not carry.
type quoter struct {
	instance string
	shared   bool // the file is a template, in which %i stands for the instance
	err      error
}

func (q *quoter) refuse(format string, args ...any) {
	if q.err == nil {
		q.err = driver.Errorf(driver.ErrInvalid, format, args...)
	}
}

// fill escapes text, and puts the instance in the place of each placeholder.
func (q *quoter) fill(text string, escape func(string) string) string {
	if !q.shared {
		return escape(q.expand(text))
	}
	pieces := strings.Split(text, driver.Placeholder)
	for i, piece := range pieces {
		pieces[i] = escape(piece)
	}
	return strings.Join(pieces, "%i")
}

func (q *quoter) expand(text string) string {
	return driver.Unit{Instance: q.instance}.Expand(text)
}

func doublePercent(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// escapeWord gives the inside of a double-quoted word.
func escapeWord(text string) string {
	var out strings.Builder
	for _, c := range []byte(doublePercent(text)) {
		switch {
		case c == '"' || c == '\\':
			out.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&out, `\x%02x`, c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// isNoncharacter finds the code points that systemd takes for invalid UTF-8.
func isNoncharacter(r rune) bool { return unicode.Is(unicode.Noncharacter_Code_Point, r) }

// checkText does not show the text, which may be a secret.
func (q *quoter) checkText(what, text string) {
	if strings.ContainsFunc(q.expand(text), isNoncharacter) {
		q.refuse("%s holds a Unicode noncharacter, which systemd would drop", what)
	}
}

// word quotes an argument or a NAME=value pair.
func (q *quoter) word(what, text string) string {
	q.checkText(what, text)
	if size := len(q.expand(text)); size > maxWord {
		q.refuse("%s has %d bytes, and Linux passes at most %d", what, size, maxWord)
	}
	return `"` + q.fill(text, escapeWord) + `"`
}

// command gives the value of an Exec setting. Its colon turns off $ expansion.
func (q *quoter) command(argv []string) string {
	if program := q.expand(argv[0]); !path.IsAbs(program) || strings.HasSuffix(program, "/") {
		q.refuse("exec: %q is not the absolute path of a program", program)
	} else if strings.ContainsAny(program, `"'\`) || strings.ContainsFunc(program, unicode.IsControl) {
		q.refuse("exec: systemd cannot run %q, whose path has a quote, a backslash or a control character", program)
	}
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = q.word(fmt.Sprintf("exec[%d]", i), arg)
	}
	return ":" + strings.Join(words, " ")
}

// bare gives a value for a setting that knows neither quotes nor escapes.
func (q *quoter) bare(what, text string) string {
	q.checkText(what, text)
	value := q.expand(text)
	if strings.ContainsFunc(value, unicode.IsControl) || strings.Trim(value, blank) != value || continues(value) {
		q.refuse("%s: a unit file cannot hold %q, which has a control character, a space at one end or a final backslash",
			what, value)
	}
	return q.fill(text, doublePercent)
}

func (q *quoter) path(what, text string) string {
	if value := q.expand(text); !path.IsAbs(value) || slices.Contains(strings.Split(value, "/"), "..") {
		q.refuse(`%s: systemd needs an absolute path without "..", not %q`, what, value)
	}
	return q.bare(what, text)
}

// file is path for a setting that would expand a pattern.
func (q *quoter) file(what, text string) string {
	if value := q.expand(text); strings.ContainsAny(value, `*?[{\`) {
		q.refuse("%s: systemd would take %q for a pattern; rename the file", what, value)
	}
	return q.path(what, text)
}

// oneLine makes any text fit for a description, which only people read.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || isNoncharacter(r) {
			return ' '
		}
		return r
	}, doublePercent(text))
}

func endLine(text string) string {
	if text = strings.Trim(text, blank); continues(text) {
		return text + `\`
	}
	return text
}

func (q *quoter) description(text string) string { return endLine(q.fill(text, oneLine)) }

// native gives a value that is already in systemd's syntax, so that only the
// instance needs quoting.
func (q *quoter) native(key, value string) string {
	what := "native setting " + key
	q.checkText(what, value)
	if strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) ||
		continues(strings.Trim(value, blank)) {
		q.refuse("%s must be one line, without a final backslash; give a list for several lines", what)
	}
	if !strings.Contains(value, driver.Placeholder) {
		return value
	}
	id := q.instance
	switch command := strings.HasPrefix(key, "Exec") && key != "ExecPaths" && key != "ExecSearchPath"; {
	case q.shared:
		id = "%i"
	case key == "Description":
		return endLine(strings.ReplaceAll(value, driver.Placeholder, oneLine(id)))
	case command || key == "Environment":
		prefixes := value[:len(value)-len(strings.TrimLeft(value, "@-:+!| \t"))]
		if command && !strings.Contains(prefixes, ":") {
			id = strings.ReplaceAll(id, "$", "$$")
		}
		// Hex escapes mean the same inside quotes and outside them.
		id = doublePercent(hexEscape(id, plainPunctuation+"%$"))
	case strings.ContainsAny(id, ` "'\`) || strings.ContainsFunc(id, unicode.IsControl):
		q.refuse("%s cannot carry the id %q, which has a space, a quote, a backslash or a control character", what, id)
	default:
		id = doublePercent(id)
	}
	return strings.ReplaceAll(value, driver.Placeholder, id)
}

// timeSpan rounds up, as systemd reads a timeout of zero as none.
func timeSpan(d time.Duration) string {
	if d%time.Second == 0 {
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", d/time.Millisecond+min(1, d%time.Millisecond))
}
