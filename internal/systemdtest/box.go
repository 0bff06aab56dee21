// Package systemdtest runs tests and commands beside a real, throwaway systemd.
//
// In a box, systemd is PID 1 of new PID, mount, network, UTS, IPC and cgroup
// namespaces, over a copy-on-write view of this machine's files. Only journald
// and the D-Bus broker run, and all that is written is discarded. A box needs
// root, cgroup v2, overlayfs, util-linux, systemd and dbus.
package systemdtest

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/host"
)

var (
	//go:embed keep.sh
	keepScript string
	//go:embed boot.sh
	bootScript string
)

const bootTimeout = time.Minute

// Option changes how a box is made.
type Option func(*config)

type config struct {
	noBroker, asUser bool
	see, share       []string
}

// NoBroker leaves out the D-Bus broker, so only systemd's own socket answers.
func NoBroker() Option { return func(c *config) { c.noBroker = true } }

// AsUser runs the test, or the box's commands, as [User], who lingers.
func AsUser() Option { return func(c *config) { c.asUser = true } }

// See shows a directory in the box, whatever is mounted there. The root file
// system, the working tree, the temporary directory and Go's caches always show.
func See(dir string) Option { return func(c *config) { c.see = append(c.see, dir) } }

// Share is [See] for a directory whose changes outlive the box.
func Share(dir string) Option { return func(c *config) { c.share = append(c.share, dir) } }

// Box is a running systemd. It ends with Close, or with the calling process.
type Box struct {
	keeper   *exec.Cmd
	lifeline io.Closer
	console  bytes.Buffer
	cgroup   string
	init     string // the pid of systemd, as this process sees it
	asUser   bool
}

// Boot starts a box and waits until systemd is up.
func Boot(ctx context.Context, opts ...Option) (*Box, error) {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return nil, errors.New("a throwaway systemd needs root on Linux")
	}
	if _, err := os.Stat("/lib/systemd/systemd"); err != nil {
		return nil, fmt.Errorf("systemd is not installed: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()

	box := new(Box)
	outer, err := box.startKeeper(c)
	if err == nil {
		err = box.awaitSystemd(ctx, outer)
	}
	if err == nil && c.asUser {
		err = box.run(ctx, "sh", "-ec", lingerScript)
	}
	if err != nil {
		_ = box.Close()
		return nil, fmt.Errorf("boot a throwaway systemd: %w\n%s", err, &box.console)
	}
	box.asUser = c.asUser
	return box, nil
}

// startKeeper gives the pid of the process whose child becomes systemd.
func (b *Box) startKeeper(c config) (outer int, err error) {
	broker := "broker"
	if c.noBroker {
		broker = ""
	}
	args := []string{"-c", keepScript, "keep", bootScript, broker}
	for _, dir := range realDirs(append(usualDirs(), c.see...)) {
		args = append(args, "see", dir)
	}
	for _, dir := range realDirs(c.share) {
		args = append(args, "share", dir)
	}
	keeper := exec.Command("sh", args...)
	keeper.Env = []string{host.Path, "TMPDIR=" + os.TempDir()}
	keeper.Stderr = &b.console
	// In its own session it outlives a signal to our whole process group.
	if err := host.Detach(keeper, nil); err != nil {
		return 0, err
	}
	if b.lifeline, err = keeper.StdinPipe(); err != nil {
		return 0, err
	}
	out, err := keeper.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := keeper.Start(); err != nil {
		return 0, err
	}
	b.keeper = keeper
	_, err = fmt.Fscanln(out, &outer, &b.cgroup)
	return outer, err
}

// usualDirs are those that a Go test needs and that may be mounts of their own.
func usualDirs() []string {
	dirs := []string{"/usr", "/var", os.TempDir(), "."}
	if self, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Dir(self))
	}
	if out, err := exec.Command("go", "env", "GOMOD", "GOROOT", "GOCACHE", "GOMODCACHE").Output(); err == nil {
		paths := strings.Split(string(out), "\n")
		dirs = append(append(dirs, filepath.Dir(paths[0])), paths[1:]...)
	}
	return dirs
}

// realDirs resolves the directories that exist, and puts parents first.
func realDirs(dirs []string) []string {
	var found []string
	for _, dir := range dirs {
		dir, err := filepath.Abs(dir)
		if err == nil {
			dir, err = filepath.EvalSymlinks(dir)
		}
		if err == nil && dir != "/dev" { // GOMOD is /dev/null outside a module
			found = append(found, dir)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (b *Box) awaitSystemd(ctx context.Context, outer int) error {
	for {
		children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", outer))
		if err != nil || isZombie(outer) {
			return errors.New("the namespaces could not be set up")
		}
		b.init = strings.TrimSpace(string(children))
		// Until it is systemd, the process may still see this machine's own manager.
		name, _ := os.ReadFile("/proc/" + b.init + "/comm")
		if string(name) == "systemd\n" && isBox("/proc/"+b.init+"/root") {
			out, _ := b.Command(ctx, "systemctl", "is-system-running", "--wait").Output()
			if state := strings.TrimSpace(string(out)); state == "running" || state == "degraded" {
				return nil
			}
		}
		if err := (host.Clock{}).Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func isZombie(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return bytes.Contains(stat, []byte(") Z "))
}

// isBox reports whether root belongs to a box whose systemd has started.
func isBox(root string) bool {
	name, _ := os.ReadFile(root + "/run/systemd/container")
	return string(bytes.TrimSpace(name)) == "systemdtest"
}

// Command prepares a command that runs in the box, in the working directory.
func (b *Box) Command(ctx context.Context, argv ...string) *exec.Cmd {
	if b.asUser {
		argv = asUser(argv)
	}
	return b.rootCommand(ctx, argv...)
}

func (b *Box) rootCommand(ctx context.Context, argv ...string) *exec.Cmd {
	// The command joins the box's cgroups, where systemd can account for it.
	const enter = `mkdir -p "$0"; echo $$ >"$0/cgroup.procs"; exec nsenter --wdns="$(pwd -P)" "$@"`
	args := []string{"-ec", enter, b.cgroup + "/command.scope", "--all", "--target", b.init, "--"}
	cmd := exec.CommandContext(ctx, "sh", append(args, argv...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "DBUS_") || strings.HasPrefix(pair, "XDG_") || strings.HasPrefix(pair, "SYSTEMD_")
	})
	cmd.WaitDelay = time.Second
	return cmd
}

func (b *Box) run(ctx context.Context, argv ...string) error {
	if out, err := b.rootCommand(ctx, argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// Close ends every process in the box and discards its files.
func (b *Box) Close() error {
	if b.keeper == nil {
		return nil
	}
	keeper := b.keeper
	b.keeper = nil
	return errors.Join(b.lifeline.Close(), keeper.Wait())
}
