// Package host is the real machine behind [driver.Host].
package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// Local is this machine, with its files under root. An empty root is "/".
func Local(root string) driver.Host {
	h := driver.Host{FS: FS{Root: root}, Clock: Clock{}, Prober: Prober{}, Lookup: Lookup{Root: root}, Runner: NoRunner{}}
	if root == "" || root == "/" {
		h.Runner = installer()
	}
	return h
}

// installer passes on what package managers need to reach their repositories.
func installer() Runner {
	runner := Runner{Env: []string{"LC_ALL=C"}}
	for _, name := range []string{"HOME", "PKG_PATH", "http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		if value, ok := os.LookupEnv(name); ok {
			runner.Env = append(runner.Env, name+"="+value)
		}
	}
	return runner
}

// NoRunner is the Runner of a host that is not this machine: a command meant for
// it must not run here.
type NoRunner struct{}

// Run implements [driver.Runner].
func (NoRunner) Run(_ context.Context, argv ...string) (driver.Output, error) {
	return driver.Output{}, driver.Errorf(driver.ErrUnsupported, "%s cannot be run on a simulated host", argv[0])
}

// Complete fills the parts that h lacks with this machine's.
func Complete(h driver.Host) driver.Host {
	local := Local("")
	if h.Runner == nil && h.FS == nil {
		h.Runner = local.Runner
	} else if h.Runner == nil {
		h.Runner = NoRunner{}
	}
	if h.FS == nil {
		h.FS = local.FS
	}
	if h.Clock == nil {
		h.Clock = local.Clock
	}
	if h.Prober == nil {
		h.Prober = local.Prober
	}
	if h.Lookup == nil {
		h.Lookup = local.Lookup
	}
	return h
}

// StateDir is the usual state directory of the system, or of the calling user.
func StateDir(user bool) (string, error) {
	switch {
	case runtime.GOOS == "windows" && user:
		return filepath.Join(os.Getenv("LocalAppData"), "svckit"), nil
	case runtime.GOOS == "windows":
		return filepath.Join(os.Getenv("ProgramData"), "svckit"), nil
	case !user && runtime.GOOS == "linux":
		return "/var/lib/svckit", nil
	case !user:
		return "/var/db/svckit", nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "svckit"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the state directory: %w", err)
	}
	return filepath.Join(home, ".local", "state", "svckit"), nil
}

// Clock is real time.
type Clock struct{}

// Now implements [driver.Clock].
func (Clock) Now() time.Time { return time.Now() }

// Sleep implements [driver.Clock].
func (Clock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
