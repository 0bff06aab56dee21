//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc/svctest"
)

func TestMain(m *testing.M) {
	if isAnsibleModule(os.Args) {
		main()
	}
	testscript.Main(m, map[string]func(){"ensure-running": main, "stand-in": standIn})
}

// standIn is the daemon of the scenarios. It goes with the directory of its
// scenario, so that even one that fails leaves no process behind.
func standIn() {
	work, _ := os.Getwd()
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			if _, err := os.Stat(work); err != nil {
				os.Exit(0)
			}
		}
	}()
	svctest.Daemon()
}

func TestProcessBackend(t *testing.T) {
	testscript.Run(t, scenarios(t, "testdata/process", "--backend", "process", "--state-dir", "state"))
}

func TestSystemd(t *testing.T) {
	if systemdtest.Enter(t) {
		testscript.Run(t, scenarios(t, "testdata/systemd"))
	}
}

// scenarios runs the scripts in dir, which have these commands:
//
//	run STATUS ARG...    run ensure-running with flags, and expect an exit status
//	exits STATUS CMD...  the same for any program
//	eventually CMD...    repeat a program until it succeeds
//	started COUNT        wait until so many stand-ins have ever started, and no more
//	alive COUNT          wait until so many of them are left
//	signal NAME          signal the background commands
//
// A stand-in counts if it runs in the work directory with --tell=starts.
func scenarios(t *testing.T, dir string, flags ...string) testscript.Params {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", repo)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			program, err := exec.LookPath("stand-in")
			return errors.Join(err,
				os.Symlink(program, filepath.Join(env.WorkDir, "stand-in")),
				os.Mkdir(filepath.Join(env.WorkDir, "starts"), 0o755))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"run": func(ts *testscript.TestScript, _ bool, args []string) {
				exits(ts, args[0], append(append([]string{"ensure-running"}, flags...), args[1:]...))
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) { exits(ts, args[0], args[1:]) },
			"eventually": func(ts *testscript.TestScript, _ bool, args []string) {
				await(ts, func() bool { return ts.Exec(args[0], args[1:]...) == nil })
			},
			"started": func(ts *testscript.TestScript, _ bool, args []string) {
				await(ts, func() bool { return strconv.Itoa(len(starts(ts))) == args[0] })
			},
			"alive": func(ts *testscript.TestScript, _ bool, args []string) {
				await(ts, func() bool { return strconv.Itoa(alive(starts(ts))) == args[0] })
			},
			"signal": func(ts *testscript.TestScript, _ bool, args []string) {
				for _, cmd := range ts.BackgroundCmds() {
					ts.Check(cmd.Process.Signal(unix.SignalNum("SIG" + args[0])))
				}
			},
		},
	}
}

func exits(ts *testscript.TestScript, want string, argv []string) {
	status := 0
	err := ts.Exec(argv[0], argv[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != want {
		ts.Fatalf("exit status %d, want %s", status, want)
	}
}

func await(ts *testscript.TestScript, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting, with %d started and %d alive", len(starts(ts)), alive(starts(ts)))
		}
	}
}

// starts gives the pid of every stand-in that has started.
func starts(ts *testscript.TestScript) []int {
	entries, err := os.ReadDir(filepath.Join(ts.Getenv("WORK"), "starts"))
	ts.Check(err)
	pids := make([]int, len(entries))
	for i, entry := range entries {
		pids[i], err = strconv.Atoi(entry.Name())
		ts.Check(err)
	}
	return pids
}

func alive(pids []int) int {
	count := 0
	for _, pid := range pids {
		// In a container, nobody may be there to reap an orphan.
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			count++
		}
	}
	return count
}
