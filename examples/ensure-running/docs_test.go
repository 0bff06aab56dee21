//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/internal/testenv"
)

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../docs", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// saveSnippets writes the snippets that begin with a file name in a comment.
func saveSnippets(page, dir string) error {
	var errs []error
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(# ([\\w.]+)\n.*?)```").FindAllStringSubmatch(page, -1) {
		errs = append(errs, os.WriteFile(filepath.Join(dir, match[2]), []byte(match[1]), 0o644))
	}
	return errors.Join(errs...)
}

// fleetScenario runs a script beside the snippets of the page about fleets.
func fleetScenario(t *testing.T, script string) {
	params := scenarios(t, "")
	params.Files = []string{filepath.Join("testdata/fleet", script)}
	setup, text := params.Setup, page(t, "fleets.md")
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("HOME", env.WorkDir)
		env.Setenv("LC_ALL", "C.UTF-8")
		return errors.Join(setup(env), saveSnippets(text, env.WorkDir))
	}
	testscript.Run(t, params)
}

func TestAnsible(t *testing.T) {
	testenv.Tool(t, "ansible-playbook")
	if systemdtest.Enter(t) {
		fleetScenario(t, "ansible.txtar")
	}
}

func TestPuppet(t *testing.T) {
	testenv.Tool(t, "puppet")
	if systemdtest.Enter(t) {
		fleetScenario(t, "puppet.txtar")
	}
}

// Salt itself is not run. This holds the snippet's commands to what cmd.run
// reads: one JSON object with "changed" and "comment", and the exit status.
func TestSaltState(t *testing.T) {
	if !systemdtest.Enter(t) {
		return
	}
	dir := t.TempDir()
	if err := saveSnippets(page(t, "fleets.md"), dir); err != nil {
		t.Fatal(err)
	}
	var states map[string]map[string][]struct {
		Name     string
		Stateful []map[string]string
	}
	if err := yaml.Unmarshal([]byte(shell(t, dir, "cat services.sls")), &states); err != nil {
		t.Fatal(err)
	}
	state := states["services"]["cmd.run"]
	apply, test := state[0].Name, state[1].Stateful[0]["test_name"]
	shell(t, dir, `cp "$(command -v ensure-running)" /usr/local/bin && mkdir /etc/svckit &&
		echo 'services: {w: {exec: [/bin/sleep, 86400], settle: 0s}}' >/etc/svckit/services.yaml`)

	for i, step := range []struct {
		command string
		changed bool
	}{{test, true}, {apply, true}, {apply, false}, {test, false}} {
		var reply map[string]any
		err := json.Unmarshal([]byte(shell(t, dir, step.command)), &reply)
		if comment, _ := reply["comment"].(string); err != nil || reply["changed"] != step.changed || comment == "" {
			t.Errorf("step %d gave %v, %v", i, reply, err)
		}
	}
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestCommandPage(t *testing.T) { replayConsole(t, "command.md") }
func TestREADME(t *testing.T)      { replayConsole(t, "../README.md") }

// The console blocks of a page are one session, and show its real output.
func replayConsole(t *testing.T, name string) {
	if !systemdtest.Enter(t) {
		return
	}
	dir, text := t.TempDir(), page(t, name)
	if err := saveSnippets(text, dir); err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```console(\n.*?)\n```").FindAllStringSubmatch(text, -1)
	if len(blocks) == 0 {
		t.Fatal("no console blocks")
	}
	pid := regexp.MustCompile(`pid\W+\d+`)
	for _, block := range blocks {
		for _, step := range strings.Split(block[1], "\n$ ")[1:] {
			command, want, _ := strings.Cut(step, "\n")
			got := strings.TrimSuffix(shell(t, dir, command+" || true"), "\n")
			if pid.ReplaceAllString(got, "pid") != pid.ReplaceAllString(want, "pid") {
				t.Errorf("$ %s\n%s\nbut the page has:\n%s", command, got, want)
			}
		}
	}
}

func TestCommandPageHasEveryFlag(t *testing.T) {
	text, root := page(t, "command.md"), new(app).commands()
	check := func(flag *pflag.Flag) {
		if !strings.Contains(text, "--"+flag.Name) {
			t.Errorf("--%s is not documented", flag.Name)
		}
	}
	root.PersistentFlags().VisitAll(check)
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(check)
	}
}
