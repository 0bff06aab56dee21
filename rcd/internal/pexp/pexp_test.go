package pexp_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/internal/rcconf"
)

func compile(t *testing.T, pattern string) *pexp.Pattern {
	t.Helper()
	compiled, err := pexp.Compile(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func FuzzQuote(f *testing.F) {
	for _, text := range []string{"a.b", "a#b", "x ", "a\n", "##", "#\n", "a\nb\t", `\d[a]{2}(b|c)^$*+?`, "né 日本", `'"`, "\xff", `#\`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		command := "/bin/x " + text
		if len(command) >= pexp.MaxCommand || strings.Contains(text, "\x00") {
			t.Skip()
		}
		pattern := compile(t, rcconf.Parse("pexp=" + pexp.Quote(command) + "\n")["pexp"])
		if !pattern.Match(command) {
			t.Errorf("the pattern for %q does not match it after a run file", command)
		}
		last := len(command) - 1
		for _, other := range []string{command + "0", command[:last], "x" + command, command[:last] + "X", command[:last] + "\t", command[:last-1] + "é"} {
			if other != command && utf8.ValidString(other) && utf8.ValidString(command) && pattern.Match(other) {
				t.Errorf("the pattern for %q matches %q", command, other)
			}
		}
	})
}

func TestCompileRefusesWhatPgrepReadsDifferently(t *testing.T) {
	for _, pattern := range []string{"", "a(", `\d+`, `a\tb`, `[a\]]`, `\<a`, "(?i)a"} {
		if _, err := pexp.Compile(pattern); err == nil {
			t.Errorf("%q compiled", pattern)
		}
	}
}

func TestMatchSeesOnlyWhatPgrepDoes(t *testing.T) {
	if compile(t, "a.*z").Match("a" + strings.Repeat("-", pexp.MaxCommand) + "z") {
		t.Error("it matched beyond the limit")
	}
}

func TestCloser(t *testing.T) {
	for _, c := range []struct{ command, closer, farther string }{
		{"d -i dev10", "d -i dev10.*", "d -i dev1.*"},
		{"d -i aXb", "d -i aXb", "d -i a.b"},
		{"/usr/bin/python d -i a", "[^ ]* d -i a( .*)?", "/usr/bin/python d.*"},
	} {
		closer, farther := compile(t, c.closer), compile(t, c.farther)
		if !closer.Closer(farther, c.command) || farther.Closer(closer, c.command) || closer.Closer(closer, c.command) {
			t.Errorf("for %q, %q should be closer than %q", c.command, c.closer, c.farther)
		}
	}
}
