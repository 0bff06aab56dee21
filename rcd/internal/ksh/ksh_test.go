package ksh_test

import (
	"slices"
	"testing"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/rcd/internal/ksh"
)

const start = "#!/bin/ksh\n\ndaemon=\"/bin/d -d\" # a comment\ndaemon_flags='-x'\n\n. /etc/rc.d/rc.subr\n"

func TestPattern(t *testing.T) {
	const unknown = ""
	for _, c := range []struct{ name, lines, flags, want string }{
		{"default", "", "", "/bin/d -d -x"},
		{"flags replace the default", "", "-y   'a b'", "/bin/d -d -y a b"},
		{"a blank clears them", "", " ", "/bin/d -d"},
		{"NO is not a flag", "", "NO", "/bin/d -d -x"},
		{"rebuilt", `pexp="d: ${daemon}${daemon_flags:+ ${daemon_flags}} \[up\].*"`, "", `d: /bin/d -d -x \[up\].*`},
		{"other variables", "a=1\npexp=$a${daemon_logger:-2}$_name", "", "12svc"},
		{"inside a function", "rc_pre() {\npexp=no\n}\nrc_post() { true; }", "", "/bin/d -d -x"},
		{"command substitution", `pexp="$(cat /x)"`, "", unknown},
		{"under a condition", "if true; then\n\tpexp=x\nfi", "", unknown},
		{"another file", ". /etc/more", "", unknown},
		{"the environment", "pexp=$HOME", "", unknown},
		{"a glob in the flags", "", "/etc/*", unknown},
		{"a command in the flags", "", "a; b", unknown},
	} {
		t.Run(c.name, func(t *testing.T) {
			vars := ksh.Parse(start+c.lines+"\nrc_cmd $1\n").Eval("svc", map[string]string{"flags": c.flags})
			if got, known := vars.Lookup("pexp"); known != (c.want != unknown) || known && got != c.want {
				t.Errorf("got %q, known %v; want %q", got, known, c.want)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{start, "a='", `a="${b:+`, "f() {", "a=\\", "a=`", "it's \"x\"\n}\nrc_cmd $1", "${"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if script := ksh.Parse(text); script.Call > len(text) {
			t.Errorf("the call is at %d", script.Call)
		} else {
			script.Eval("svc", map[string]string{"flags": text})
		}
		if got := ksh.Parse(start+"v="+ksh.Quote(text)+"\n").Eval("svc", nil).Get("v"); got != text {
			t.Errorf("%q was assigned as %q", text, got)
		}
		if got, err := ksh.Split(shell.Quote(text), nil); err != nil || !slices.Equal(got, []ksh.Token{{Text: text}}) {
			t.Errorf("%q was split into %v, %v", text, got, err)
		}
	})
}
