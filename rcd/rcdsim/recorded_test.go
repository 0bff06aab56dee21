//go:build unix

package rcdsim_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc/driver"
)

// scenario is a recording of the real rcctl and rc.subr.
type scenario struct {
	Name  string
	Given struct {
		Services     map[string]service
		Local        *string `json:"rc_conf_local"`
		Setproctitle bool
	}
	Steps []step
}

type service struct {
	Kind, Daemon, Pexp, Target    string
	Members                       []string
	Flags                         string `json:"default_flags"`
	On                            bool   `json:"enabled_by_default"`
	Background                    bool   `json:"rc_bg"`
	Check                         string `json:"custom_check"`
	Configtest                    bool
	Reload, Usercheck, Executable *bool
}

type step struct {
	Argv           []string
	Stdout, Stderr string
	Exit           int
	NonRoot        bool       `json:"non_root"`
	Local          *string    `json:"rc_conf_local_after"`
	Processes      [][]string `json:"processes_after"`
	RunFiles       []string   `json:"run_files_after"`
}

func TestAgreesWithRecordings(t *testing.T) {
	needShell := map[string]bool{"flags: glob": true, "flags: command substitution also runs on check": true}
	data, err := os.ReadFile(filepath.Join(testenv.Corpus(t), "rcctl", "rcctl-transcripts.json"))
	must(t, err)
	var scenarios []scenario
	must(t, json.Unmarshal(data, &scenarios))
	if len(scenarios) == 0 {
		t.Fatal("no scenarios")
	}
	for _, scenario := range scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			if needShell[scenario.Name] {
				t.Skip("needs a real shell's expansions, which package rcd never writes")
			}
			sim := arrange(t, scenario)
			for i, step := range scenario.Steps {
				sim.SetPrivileged(!step.NonRoot)
				if got, want := replay(t, sim, step), step.String(); got != want {
					t.Fatalf("step %d, %q:\n got %s\nwant %s", i, step.Argv, got, want)
				}
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standIn is the daemon that the recordings used.
func standIn(p rcdsim.Process) rcdsim.Behavior {
	has := func(flag string) bool { return slices.Contains(p.Argv, flag) }
	behavior := rcdsim.Behavior{Daemonizes: !has("--fg"), IgnoresTerm: has("--stubborn")}
	switch {
	case has("--fail"):
		behavior.Exits, behavior.Code = true, 1
	case has("--die"):
		behavior.Exits, behavior.After = true, time.Millisecond
	case has("--slowstop"):
		behavior.StopTakes = time.Second
	}
	return behavior
}

func arrange(t *testing.T, scenario scenario) *rcdsim.Sim {
	sim, err := rcdsim.New(t.TempDir())
	must(t, err)
	must(t, sim.InstallSalt(rcdsim.Salt{Titles: scenario.Given.Setproctitle}))
	for _, role := range []string{"master", "minion", "proxy"} {
		must(t, os.Remove(sim.Path("/etc/rc.d/salt_"+role)))
	}
	must(t, sim.AddProgram("/usr/local/bin/food", standIn))
	for name, service := range scenario.Given.Services {
		install(t, sim, name, service)
	}
	if local := scenario.Given.Local; local != nil {
		must(t, os.WriteFile(sim.Path("/etc/rc.conf.local"), []byte(*local), 0o644))
	}
	return sim
}

func install(t *testing.T, sim *rcdsim.Sim, name string, s service) {
	path := sim.Path("/etc/rc.d/" + name)
	switch s.Kind {
	case "symlink":
		must(t, os.Symlink(s.Target, path))
		return
	case "meta":
		must(t, os.WriteFile(path, []byte("/etc/rc.d/"+strings.Join(s.Members, " $1\n/etc/rc.d/")+" $1\n"), 0o755))
		return
	}
	script := rcdsim.Script{Name: name, Daemon: s.Daemon, Flags: s.Flags, Base: s.Kind == "base", On: s.On}
	for line, wanted := range map[string]bool{
		`pexp="` + strings.ReplaceAll(s.Pexp, "{command}", "${daemon}${daemon_flags:+ ${daemon_flags}}") + `"`: s.Pexp != "",

		"rc_reload=NO":                    s.Reload != nil && !*s.Reload,
		"rc_usercheck=NO":                 s.Usercheck != nil && !*s.Usercheck,
		"rc_bg=YES":                       s.Background,
		"rc_check() { test -e /tmp/up; }": s.Check != "",

		"rc_configtest() {\n\ttest ! -e /tmp/badconfig\n}": s.Configtest,
	} {
		if wanted {
			script.Extra = append(script.Extra, line)
		}
	}
	must(t, sim.Install(script))
	if s.Executable != nil && !*s.Executable {
		must(t, os.Chmod(path, 0o644))
	}
}

// String leaves out the noise of rc.subr's timers.
func (s step) String() string {
	stderr := slices.DeleteFunc(strings.Split(s.Stderr, "\n"), func(line string) bool {
		return strings.Contains(line, "kill:") || strings.Contains(line, "Alarm clock")
	})
	var commands []string
	for _, argv := range s.Processes {
		commands = append(commands, strings.Join(argv, "|"))
	}
	local, _ := json.Marshal(s.Local)
	return fmt.Sprintf("exit %d, out %q, err %q, conf %s, processes %q, run files %q",
		s.Exit, s.Stdout, strings.Join(stderr, "\n"), local, commands, s.RunFiles)
}

func replay(t *testing.T, sim *rcdsim.Sim, recorded step) string {
	out := act(t, sim, recorded)
	got := step{Stdout: out.Stdout, Stderr: out.Stderr, Exit: out.Code}
	if local, err := sim.ReadFile("/etc/rc.conf.local"); err == nil {
		got.Local = new(string(local))
	}
	for _, p := range sim.Processes() {
		if prefix, found := strings.CutSuffix(p.Command, strings.Join(p.Argv, " ")); found {
			got.Processes = append(got.Processes, append(strings.Fields(prefix), p.Argv...))
		} else {
			got.Processes = append(got.Processes, []string{p.Command})
		}
	}
	entries, err := os.ReadDir(sim.Path("/var/run/rc.d"))
	must(t, err)
	for _, entry := range entries {
		got.RunFiles = append(got.RunFiles, entry.Name())
	}
	return got.String()
}

// act runs rcctl, or does what another command of a recording did.
func act(t *testing.T, sim *rcdsim.Sim, s step) (out driver.Output) {
	last := s.Argv[len(s.Argv)-1]
	switch s.Argv[0] {
	case "cat":
		if last == "/tmp/env.last" {
			p := sim.Processes()[0]
			uid := map[string]int{"_salt": 722}[p.User]
			return driver.Output{Stdout: fmt.Sprintf("uid=%d cwd=%s class=daemon rtable=%d leak=%s", uid, p.Dir, p.Rtable, strings.Join(p.Env, ""))}
		}
		content, err := sim.ReadFile(last)
		must(t, err)
		out.Stdout = string(content)
	case "touch":
		must(t, os.WriteFile(sim.Path(last), nil, 0o644))
	case "rm":
		must(t, os.Remove(sim.Path(last)))
	case "ln":
		must(t, os.Symlink(s.Argv[2], sim.Path(last)))
	case "sh":
		text, path, _ := strings.Cut(strings.TrimPrefix(last, "echo "), " >")
		must(t, os.MkdirAll(filepath.Dir(sim.Path(path)), 0o755))
		must(t, os.WriteFile(sim.Path(path), []byte(text), 0o644))
	case "sleep":
	case "pkill":
		for _, p := range sim.Processes() {
			if p.Command == last {
				sim.Kill(p.PID)
			}
		}
	case "/usr/local/bin/food":
		sim.Spawn(s.Argv...)
		out.Stdout = s.Stdout
	default:
		var err error
		out, err = sim.Run(t.Context(), s.Argv...)
		must(t, err)
	}
	return out
}
