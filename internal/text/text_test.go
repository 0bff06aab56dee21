package text_test

import (
	"slices"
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

func TestSecrets(t *testing.T) {
	const file = "# a comment \xe9\nNAME=\"plain\\\"word\"\nmaster: salt.example.com\npassword: hunter\ndsn = postgres://u:Private123@db\nbaretoken\nc2VjcmV0Cg==\n"
	secrets := text.Secrets(file, false)
	for value, hidden := range map[string]bool{
		`plain"word`: true, "hunter": true, "Private123": true, "baretoken": true, "c2VjcmV0Cg": true, "salt.example.com": false, "comment": false,
	} {
		if slices.Contains(secrets, value) != hidden {
			t.Errorf("%q hidden: %v, in %q", value, !hidden, secrets)
		}
	}
}
