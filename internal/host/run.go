package host

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// Path is the PATH that commands and daemons get.
const Path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Runner runs commands in a session of their own, with none of the caller's
// environment: variables such as INRC change what a manager's tools do.
type Runner struct {
	Env     []string // added to the fixed PATH
	Account *Account // nil for the caller's
}

// Run implements [driver.Runner].
func (r Runner) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	cmd, err := r.Command(ctx, argv...)
	if err != nil {
		return driver.Output{}, err
	}
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code, err := wait(ctx, cmd)
	return driver.Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}, err
}

// Command prepares what Run would run, for callers that stream its output.
func (r Runner) Command(ctx context.Context, argv ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, find(argv[0]), argv[1:]...)
	cmd.Env = append([]string{Path}, r.Env...)
	if runtime.GOOS == "windows" {
		cmd.Env = append(os.Environ(), r.Env...)
	}
	// A daemon that the command started may keep its pipes open.
	cmd.WaitDelay = time.Second
	return cmd, Detach(cmd, r.Account)
}

// find looks for a bare name on the caller's PATH, and then on the fixed one:
// cron gives a short PATH, and some callers give none.
func find(program string) string {
	if _, err := exec.LookPath(program); err == nil || filepath.Base(program) != program {
		return program
	}
	for _, dir := range filepath.SplitList(strings.TrimPrefix(Path, "PATH=")) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	return program
}

// wait runs cmd and gives its exit status.
func wait(ctx context.Context, cmd *exec.Cmd) (int, error) {
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return 0, nil
	}
	if ctx.Err() != nil {
		return -1, ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return -1, err
}
