package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends"
	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
)

// TestMain lets a copy of the test binary be the program.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "hello-daemon" {
		main()
		return
	}
	m.Run()
}

func TestOnSystemd(t *testing.T) {
	if systemdtest.Enter(t) {
		realLife(t, "--system")
	}
}

func TestOnSystemdAsAUser(t *testing.T) {
	if systemdtest.Enter(t, systemdtest.AsUser()) {
		realLife(t, "--user", backends.User())
	}
}

func realLife(t *testing.T, scope string, opts ...backends.Option) {
	binary := filepath.Join(t.TempDir(), "hello-daemon")
	place := func(version string) {
		check(t, os.WriteFile(binary+".new", append(must(os.ReadFile(must(os.Executable()))), version...), 0o755))
		check(t, os.Rename(binary+".new", binary))
	}
	place("1")
	m := must(backends.Open(t.Context(), opts...))
	defer func() { check(t, m.Close()) }()

	life(t, m, func(verb string) bool {
		out, err := exec.Command(binary, verb).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", verb, err, out)
		}
		return !strings.Contains(string(out), "[]")
	}, func() {
		kind := must(exec.Command("systemctl", scope, "show", "--value", "--property=Type", "hello-daemon").Output())
		if string(kind) != "notify\n" {
			t.Errorf("its type is %q", kind)
		}
		if scope == "--system" { // only root can read a journal that is kept in memory
			awaitLog(t, m, "level=INFO msg=reloaded")
		}
		place("2")
	})
}

func awaitLog(t *testing.T, m *svc.Manager, want string) {
	var lines []string
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		lines = nil
		for line, err := range m.Logs(t.Context(), "hello-daemon", svc.LogOptions{Lines: 20}) {
			lines = append(lines, must(line, err))
		}
		if slices.ContainsFunc(lines, func(line string) bool { return strings.HasSuffix(line, want) }) {
			return
		}
	}
	t.Errorf("no %q in %q", want, lines)
}
