package portable

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

// machine is the files, commands and processes of the host.
type machine struct {
	root   string
	runner driver.Runner
	boot   func() (string, error)
}

func (m machine) real(path string) string { return filepath.Join(m.root, path) }

func (m machine) exists(path string) bool {
	_, err := os.Lstat(m.real(path))
	return err == nil
}

// text gives a file's trimmed content, or "" where it cannot be read.
func (m machine) text(path string) string {
	data, _ := os.ReadFile(m.real(path))
	return strings.TrimSpace(string(data))
}

func (m machine) remove(paths ...string) error {
	var files []driver.File
	for _, path := range paths {
		files = append(files, driver.File{Path: path, Type: driver.Absent})
	}
	return errors.Join(host.FS{Root: m.root}.Write(files)...)
}

// matches gives the paths that fit a pattern. No ID has a pattern's characters.
func (m machine) matches(pattern string) []string {
	found, _ := fs.Glob(os.DirFS(m.real("/")), strings.TrimPrefix(pattern, "/"))
	for i := range found {
		found[i] = "/" + found[i]
	}
	return found
}

// locate gives the status of a stopped service that the first of paths defines.
func (m machine) locate(paths ...string) driver.Status {
	status := driver.Status{State: driver.Stopped}
	if i := slices.IndexFunc(paths, m.exists); i >= 0 {
		status.Installed, status.Source = true, paths[i]
	}
	return status
}

func (m machine) owns(status driver.Status) bool {
	return status.Source != "" && driver.Marked([]byte(m.text(status.Source)))
}

// declares reports whether the service's definition has a line.
func (m machine) declares(status driver.Status, line string) bool {
	return strings.Contains(m.text(status.Source), "\n"+line+"\n")
}

// identify fills in the process whose pid begins text, and reports whether it
// is alive.
func (m machine) identify(status *driver.Status, text string) bool {
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return false
	}
	pid, _ := strconv.Atoi(fields[0])
	info, err := proc.Find(pid)
	if err != nil || info.Zombie {
		return false
	}
	boot, _ := m.boot() // the start time alone all but tells boots apart
	status.PID, status.RunID = pid, fmt.Sprintf("%s-%d-%d", boot, pid, info.Start)
	return true
}

// ask runs a command whose exit status is its answer.
func (m machine) ask(ctx context.Context, argv ...string) (driver.Output, error) {
	out, err := m.runner.Run(ctx, argv...)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		err = driver.Errorf(driver.ErrNoManager, "cannot run the service manager's tool: %w", err)
	}
	return out, err
}

// run runs a command that must succeed.
func (m machine) run(ctx context.Context, argv ...string) error {
	out, err := m.ask(ctx, argv...)
	if err != nil || out.Code == 0 {
		return err
	}
	return fmt.Errorf("%s: exit status %d: %s", strings.Join(argv, " "), out.Code, words(out))
}

// words gives a command's output on one line.
func words(out driver.Output) string {
	return strings.Join(strings.Fields(out.Stdout+" "+out.Stderr), " ")
}
