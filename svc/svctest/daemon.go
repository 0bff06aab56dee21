package svctest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// DaemonArg is the first argument of the stand-in daemon.
const DaemonArg = "svctest-daemon"

// Fate is what a run of the stand-in daemon does.
type Fate struct {
	Log   string        // the line that it writes on starting
	Exits bool          // otherwise it runs until it is stopped, and survives SIGHUP
	After time.Duration // when it exits
	Code  int
}

// Behave decides the fate of the stand-in daemon from its arguments. It exits
// with status 3 after 300 ms when given "--crash", or "--config=PATH" where the
// file holds the word "bad". It ignores other arguments.
func Behave(argv []string, readFile func(path string) ([]byte, error)) Fate {
	crash := slices.Contains(argv, "--crash")
	if path := option(argv, "--config="); path != "" {
		config, err := readFile(path)
		crash = crash || err != nil || bytes.Contains(config, []byte("bad"))
	}
	if crash {
		return Fate{Log: "stand-in daemon cannot go on", Exits: true, After: 300 * time.Millisecond, Code: 3}
	}
	return Fate{Log: "stand-in daemon is up"}
}

func option(argv []string, prefix string) string {
	for _, arg := range argv {
		if value, ok := strings.CutPrefix(arg, prefix); ok {
			return value
		}
	}
	return ""
}

// launch is how a stand-in daemon was started. With "--tell=DIR" it writes
// this to a file there that is named after its pid.
type launch struct{ Argv, Env []string }

// Daemon turns the process into the stand-in daemon, if it was started as one,
// and then does not return. Call it first in TestMain.
func Daemon() {
	if len(os.Args) < 2 || os.Args[1] != DaemonArg {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM)
	if dir := option(os.Args, "--tell="); dir != "" {
		data, _ := json.Marshal(launch{os.Args, os.Environ()})
		if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(os.Getpid())), data, 0o600); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	fate := Behave(os.Args, os.ReadFile)
	fmt.Fprintln(os.Stderr, fate.Log)
	if fate.Exits {
		time.Sleep(fate.After)
		os.Exit(fate.Code)
	}
	for <-signals == syscall.SIGHUP {
		fmt.Fprintln(os.Stderr, "stand-in daemon reloaded")
	}
	os.Exit(0)
}
