package systemd

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/logfile"
	"github.com/svckit/svckit/svc/driver"
)

const (
	// maxLogLine is where a longer line is split.
	maxLogLine = 64 << 10

	// Ids from systemd's message catalog.
	processExited    = "98e322203f7a4ed290d09fe03c09fe15"
	restartScheduled = "5eb03494b6584870a536b337290809b3"

	// recentRun is how long the exit before a respawn stays worth looking up.
	recentRun = 10 * time.Minute
)

// Logs implements [driver.LogReader]. It gives what the service wrote and
// systemd's errors about it, without the notices of each start and stop.
func (b *Backend) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		r, err := b.newRequest([]driver.Unit{unit})
		if err == nil && r.manager == nil {
			err = driver.Errorf(driver.ErrNoManager, "systemd is not running here, so there is no journal to read")
		}
		if err != nil {
			yield("", err)
			return
		}
		found := r.found[0]
		if file := found.logFile(); file != "" {
			logfile.Lines(ctx, file, opts)(yield)
			return
		}
		args := []string{"--output=cat", "--all", "--lines=" + strconv.Itoa(max(0, opts.Lines))}
		if opts.Follow {
			args = append(args, "--follow")
		}
		if namespace := found.literal("LogNamespace"); namespace != "" {
			args = append(args, "--namespace=+"+namespace) // systemd's own lines are in the default one
		}
		about := []string{b.layout.unitField() + "=" + found.id, "_UID=" + strconv.Itoa(b.layout.managerUID())}
		args = append(args, "_SYSTEMD_"+about[0])
		if b.layout.user {
			args = append(args, about[1])
		}
		args = append(append(args, "+", "PRIORITY=2", "PRIORITY=3"), about...)
		lines := b.layout.journal(ctx, args)
		if !opts.Since.IsZero() && !opts.Follow {
			// With --since, older versions give the first lines unless they go backwards.
			since := fmt.Sprintf("--since=@%d.%06d", opts.Since.Unix(), opts.Since.Nanosecond()/1000)
			lines = backward(b.layout.journal(ctx, append(args, "--reverse", since)))
		}
		for line, err := range lines {
			if err != nil && opts.Follow && ctx.Err() != nil || !yield(line, err) {
				return
			}
		}
	}
}

func backward(lines iter.Seq2[string, error]) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var all []string
		for line, err := range lines {
			if err != nil {
				yield("", err)
				return
			}
			all = append(all, line)
		}
		for _, line := range slices.Backward(all) {
			if !yield(line, nil) {
				return
			}
		}
	}
}

// logFile gives the file that takes the service's output in the journal's place.
// Where output and errors part, the errors count: they say why it failed.
func (u installed) logFile() string {
	target := u.literal("StandardError")
	if target == "" || target == "inherit" || target == "null" {
		target = u.literal("StandardOutput")
	}
	if kind, file, _ := strings.Cut(target, ":"); kind != "fd" {
		return file
	}
	return ""
}

// literal gives a setting of the service, or "" if only the manager can expand it.
func (u installed) literal(key string) string {
	if value := parseName(u.id).expand(u.merged.last("Service", key)); !strings.Contains(value, "%") {
		return value
	}
	return ""
}

// unitField is where the manager names the unit that its own message is about.
func (l layout) unitField() string {
	if l.user {
		return "USER_UNIT"
	}
	return "UNIT"
}

func (l layout) managerUID() int {
	if l.user {
		return os.Geteuid()
	}
	return 0
}

// journal yields the lines that journalctl prints.
func (l layout) journal(ctx context.Context, args []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		argv := []string{"journalctl", "--quiet", "--no-pager"}
		if !l.user {
			argv = append(argv, "--system") // so that a lack of access is an error, not silence
		}
		running, stop := context.WithCancel(ctx)
		defer stop()
		cmd, err := host.Runner{}.Command(running, append(argv, args...)...)
		var stderr strings.Builder
		var stdout io.Reader
		if err == nil {
			cmd.Stderr = &stderr
			stdout, err = cmd.StdoutPipe()
		}
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			yield("", journalError(ctx, err, ""))
			return
		}
		for reader := bufio.NewReaderSize(stdout, maxLogLine); ; {
			line, _, err := reader.ReadLine()
			if err != nil {
				break
			}
			if !yield(string(line), nil) {
				stop()
				_ = cmd.Wait()
				return
			}
		}
		if err := cmd.Wait(); err != nil {
			yield("", journalError(ctx, err, stderr.String()))
		}
	}
}

func journalError(ctx context.Context, err error, stderr string) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return driver.Errorf(driver.ErrUnsupported, "cannot read the journal: %w", err)
	case strings.Contains(stderr, "insufficient permissions"):
		return driver.Errorf(driver.ErrPermission, "cannot read the journal; run as root, or join the group systemd-journal")
	}
	return fmt.Errorf("journalctl: %w: %s", err, strings.TrimSpace(stderr))
}

// recallExits finds in the journal how a run ended where the manager cannot say:
// it forgets on each respawn, and keeps only the main process's.
func (r *request) recallExits(ctx context.Context, loaded []*observed) {
	field := r.tree.unitField()
	open := map[string]*driver.Status{}
	args := []string{
		"--boot", "--reverse", "--output=json", fmt.Sprintf("--since=-%ds", int(recentRun.Seconds())),
		"--output-fields=MESSAGE_ID,EXIT_CODE,EXIT_STATUS," + field,
		"MESSAGE_ID=" + processExited, "MESSAGE_ID=" + restartScheduled, "_UID=" + strconv.Itoa(r.tree.managerUID()),
	}
	for _, o := range loaded {
		s := o.status
		respawned := s.Restarts > 0 && s.Active && (s.Since.IsZero() || time.Since(s.Since) < recentRun)
		if s.Exit == nil && (respawned || s.State == driver.Failed && o.result == "exit-code") {
			open[o.id] = s
		}
	}
	if len(open) == 0 {
		return
	}
	if len(open) <= maxJobs { // more would make a slow query, or too long a command
		for id := range open {
			args = append(args, field+"="+id)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.manager.patience)
	defer cancel()
	respawns := map[string]int{}
	for line, err := range r.tree.journal(ctx, args) {
		var entry map[string]string
		if err != nil || json.Unmarshal([]byte(line), &entry) != nil || open[entry[field]] == nil {
			continue // the exit stays unknown
		}
		id := entry[field]
		number, _ := strconv.Atoi(entry["EXIT_STATUS"])
		switch {
		case entry["MESSAGE_ID"] == restartScheduled:
			if respawns[id]++; respawns[id] == 1 {
				continue
			}
			// Nothing between two respawns: a clean exit is not logged.
		case entry["EXIT_CODE"] == "exited":
			open[id].Exit = &driver.Exit{Code: number}
		default:
			open[id].Exit = &driver.Exit{Signal: number}
		}
		if delete(open, id); len(open) == 0 {
			return
		}
	}
}
