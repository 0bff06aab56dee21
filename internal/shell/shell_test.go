//go:build unix

package shell_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/internal/testenv"
)

var awkward = []string{
	"", "plain", "two words", "it's", `"`, `\`, `a\nb`, "$HOME", "$(echo no)", "`echo no`", "*", "~", "a=b",
	"#", "a;b", "{a,b}", "!", "-n", "%s", "tab\there", "né 日本", "a\x01b", "x y'z\"", "[a]",
}

// eachShell covers Debian's sh, macOS's sh, and a close relative of OpenBSD's.
func eachShell(t *testing.T, test func(t *testing.T, sh string)) {
	for _, name := range []string{"dash", "bash", "mksh"} {
		t.Run(name, func(t *testing.T) { test(t, testenv.Tool(t, name)) })
	}
}

func FuzzQuote(f *testing.F) {
	for _, word := range append(awkward, "line\nbreak\n") {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		if strings.Contains(word, "\x00") {
			t.Skip()
		}
		out, err := exec.Command("/bin/sh", "-c", "set -- "+shell.Quote(word)+`; printf %s:%s "$#" "$1"`).Output()
		if err != nil || string(out) != "1:"+word {
			t.Errorf("%q came back as %q, %v", word, out, err)
		}
	})
}

// load runs argv under sh with an environment file that holds content.
func load(t *testing.T, sh, content string, argv ...string) (output string, code int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "it's an $env file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return run(t, sh, shell.WithEnvFile(path, argv))
}

func run(t *testing.T, sh string, command []string) (output string, code int) {
	t.Helper()
	cmd := &exec.Cmd{Path: sh, Args: command, Env: []string{"PATH=/usr/bin:/bin", "KEPT=yes", "OLD=old"}}
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

func TestEnvFileIsReadAsText(t *testing.T) {
	content := "# comment\n\n  ; another\r\n\r\nOLD=new\r\n  SPACED = a  b  \nDOUBLE=\" x \"\r\nSINGLE='$y'\n" +
		"LONE=\"\nMIXED=\"a'\nEMPTY=\nCODE=$(echo no) `echo no` \\n # kept\nIFS=x\nPATH=/nowhere\nLAST=a=b"
	want := []string{
		"OLD=new", "SPACED=a  b", "DOUBLE= x ", "SINGLE=$y", `LONE="`, `MIXED="a'`, "EMPTY=",
		"CODE=$(echo no) `echo no` \\n # kept", "IFS=x", "PATH=/nowhere", "LAST=a=b",
	}
	if got, err := shell.ParseEnv("f", []byte(content)); err != nil || !slices.Equal(got, want) {
		t.Errorf("ParseEnv gave %q, %v", got, err)
	}
	eachShell(t, func(t *testing.T, sh string) {
		out, _ := load(t, sh, content, "/usr/bin/env")
		for _, entry := range append(want, "KEPT=yes") {
			if !slices.Contains(strings.Split(out, "\n"), entry) {
				t.Errorf("no %q in:\n%s", entry, out)
			}
		}
		if strings.Contains(out, "_sk_") {
			t.Errorf("the loader's own variables leak:\n%s", out)
		}
	})
}

func TestNumericShellVariablesAreNotEvaluated(t *testing.T) {
	eachShell(t, func(t *testing.T, sh string) {
		for _, name := range []string{"RANDOM", "SECONDS", "COLUMNS", "HISTSIZE"} {
			out, code := load(t, sh, name+"=1+1", "/usr/bin/printenv", name)
			refused := code != 0 && strings.Contains(out, "bad number: 1+1") // mksh, for HISTSIZE
			if out != "1+1\n" && !refused {
				t.Errorf("%s is %q", name, out)
			}
		}
	})
}

func TestArgumentsPassThrough(t *testing.T) {
	eachShell(t, func(t *testing.T, sh string) {
		out, _ := load(t, sh, "", append([]string{"/usr/bin/printf", `%s\n`}, awkward...)...)
		if want := strings.Join(awkward, "\n") + "\n"; out != want {
			t.Errorf("got %q, want %q", out, want)
		}
	})
}

func TestBadEnvFileKeepsTheProgramFromStarting(t *testing.T) {
	eachShell(t, func(t *testing.T, sh string) {
		for _, line := range []string{"secret", "=secret", "1A=secret", "A-B=secret", "export A=secret"} {
			out, code := load(t, sh, "A=1\n"+line+"\n", "/bin/echo", "secret")
			if code != shell.EnvFileFailure || !strings.Contains(out, ":2: not a NAME=value") || strings.Contains(out, "secret") {
				t.Errorf("%q: exit %d, %q", line, code, out)
			}
		}
		for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
			out, code := run(t, sh, shell.WithEnvFile(path, []string{"/bin/echo", "ran"}))
			if code != shell.EnvFileFailure || out != path+": cannot read the environment file\n" {
				t.Errorf("%s: exit %d, %q", path, code, out)
			}
		}
	})
}

func TestCutEnvFile(t *testing.T) {
	argv := []string{"/bin/sh", "-c", "true", "a", "b", "c"}
	if path, got, found := shell.CutEnvFile(shell.WithEnvFile("/e", argv)); !found || path != "/e" || !slices.Equal(got, argv) {
		t.Errorf("wrapped: %q, %q, %v", path, got, found)
	}
	if _, got, found := shell.CutEnvFile(argv); found || !slices.Equal(got, argv) {
		t.Errorf("not wrapped: %q, %v", got, found)
	}
}

func FuzzEnvFile(f *testing.F) {
	for _, word := range awkward {
		f.Add(word)
		f.Add(" '" + word + "'\r")
	}
	f.Fuzz(func(t *testing.T, value string) {
		if strings.ContainsAny(value, "\x00\n") {
			t.Skip()
		}
		env, err := shell.ParseEnv("f", []byte("V="+value))
		if err != nil {
			t.Fatal(err)
		}
		if out, _ := load(t, "/bin/sh", "V="+value, "/usr/bin/printenv", "V"); "V="+out != env[0]+"\n" {
			t.Errorf("the shell read %q, ParseEnv %q", out, env[0])
		}
	})
}
