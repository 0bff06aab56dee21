package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/svckit/svckit/internal/text"
)

func FuzzPrintable(f *testing.F) {
	for _, seed := range []string{"größe\tok", "\x1b[2J", "a\rb\nc", "\u009b", "\x9b", "\u202eevil"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		got := text.Printable(line)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return r != '\t' && unicode.IsControl(r) || r == '\u202e' }) {
			t.Errorf("%q became %q", line, got)
		}
		if again := text.Printable(got); again != got {
			t.Errorf("%q became %q, and then %q", line, got, again)
		}
	})
}
