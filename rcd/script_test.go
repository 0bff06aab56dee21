//go:build unix

package rcd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/rcd"
	"github.com/svckit/svckit/svc/driver"
)

// subr puts a script's text through the same number of shells as rc.subr does:
// one eval for the default pattern, and one `sh -c` at launch.
const subr = `
eval "set -- \"\$1\" ${daemon} ${daemon_flags}"
rc_exec() { "$KSH" -c "$*"; }
rc_start() { rc_exec "${daemon} ${daemon_flags}"; }
rc_cmd() { if [ "$1" = start ]; then rc_start; else print -rn -- "${pexp}"; fi; }
`

func awkwardArgs() []string {
	return []string{
		"", "two  spaces", "it's", `"`, `\`, `a\tb`, "$HOME", "$(echo no)", "`echo no`", "*", "~", "a#b", "a;b", "{a,b}",
		"a+b(c)[d]|^", "tab\t", "né 日本", "-n", "trailing ",
	}
}

// underKsh runs the script among files with a verb, and gives its output.
func underKsh(t *testing.T, files []driver.File, verb string) string {
	t.Helper()
	ksh, dir := testenv.Tool(t, "mksh"), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "subr"), []byte(subr), 0o600))
	text := strings.Replace(string(files[0].Data), "\n. /etc/rc.d/rc.subr\n", "\n. ./subr\n", 1)
	must(t, os.WriteFile(filepath.Join(dir, "script"), []byte(text), 0o600))
	cmd := exec.Command(ksh, "script", verb)
	cmd.Dir, cmd.Env = dir, []string{"KSH=" + ksh, "PATH=/usr/bin:/bin", "HOME=/expanded"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s\n%s", err, out, text)
	}
	return string(out)
}

func renderOne(t *testing.T, backend *rcd.Backend, unit driver.Unit) []driver.File {
	t.Helper()
	rendering := backend.Render([]driver.Unit{unit})[0]
	must(t, rendering.Err)
	return rendering.Files
}

func elsewhere(t *testing.T) *rcd.Backend { return rcd.New(rcd.Options{Root: t.TempDir()}) }

func FuzzArgumentsArriveByteForByte(f *testing.F) {
	for _, arg := range append(awkwardArgs(), "line\n}\nrc_cmd stop\n", "\x01\x7f") {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if strings.Contains(arg, "\x00") || strings.Contains(arg, driver.Placeholder) || len(arg) > 500 {
			t.Skip()
		}
		files := renderOne(t, elsewhere(t), driver.Unit{Name: "w", Instance: "x" + arg, Definition: driver.Definition{
			Exec:        []string{"/bin/sh", "-c", `printf '<%s>' "$V" "$@"`, "sh", arg, "{instance}"},
			Env:         map[string]string{"V": arg},
			Description: arg,
		}})
		equal(t, underKsh(t, files, "start"), "<"+arg+"><"+arg+"><x"+arg+">")
	})
}

func TestOwnedScriptSetsUpItsProcess(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's a $dir #1")
	program, envFile := filepath.Join(dir, "pro gram"), filepath.Join(dir, "env")
	must(t, os.Mkdir(dir, 0o755))
	must(t, os.Symlink("/bin/sh", program))
	must(t, os.WriteFile(envFile, []byte("SECRET=$(echo no)\n"), 0o600))
	files := renderOne(t, elsewhere(t), driver.Unit{Name: "w", Definition: driver.Definition{
		Exec: []string{program, "-c", `printf '%s|%s|%s|%s' "$PWD" "$(ulimit -n)" "$MODE" "$SECRET"`},
		Dir:  dir, OpenFiles: 99, Env: map[string]string{"MODE": "a b"}, EnvFile: envFile,
	}})
	equal(t, underKsh(t, files, "start"), dir+"|99|a b|$(echo no)")
}

func TestCopiedScriptCarriesItsArguments(t *testing.T) {
	h := newHost(t)
	h.install("printer", "/usr/bin/printf")
	args := append([]string{"<%s>"}, awkwardArgs()...)
	files := renderOne(t, h.Backend(), driver.Unit{Name: "printer", Instance: "a", Definition: driver.Definition{Args: args}})
	equal(t, underKsh(t, files, "start"), "<"+strings.Join(awkwardArgs(), "><")+">")
}

// grep stands in for pgrep, as a second opinion on the patterns.
func TestPatternsMatchUnderPOSIX(t *testing.T) {
	grep := testenv.Tool(t, "grep")
	var commands []string
	for _, arg := range append(awkwardArgs(), "a.b", "a-b", "##", "é", "dev1", "dev10") {
		commands = append(commands, "/bin/w "+arg)
	}
	for _, command := range commands {
		unit := driver.Unit{Name: "w", Definition: driver.Definition{Exec: strings.SplitN(command, " ", 2)}}
		cmd := exec.Command(grep, "-aEx", "-e", underKsh(t, renderOne(t, elsewhere(t), unit), "pexp"))
		cmd.Env, cmd.Stdin = []string{"LC_ALL=C"}, strings.NewReader(strings.Join(slices.Concat(commands, []string{"vi " + command, ""}), "\n"))
		out, err := cmd.Output()
		must(t, err)
		equal(t, string(out), command+"\n")
	}
}

func TestParsingDoesNotUseUpTheTimeout(t *testing.T) {
	files := renderOne(t, elsewhere(t), driver.Unit{Name: "w", Definition: driver.Definition{Exec: []string{worker}}})
	slowly := strings.NewReplacer("\n. /etc/rc.d/rc.subr\n", "\n. /etc/rc.d/rc.subr\nSECONDS=9999\n", "rc_cmd $1", "echo $((SECONDS < 9999))")
	files[0].Data = []byte(slowly.Replace(string(files[0].Data)))
	equal(t, underKsh(t, files, "start"), "1\n")
}
