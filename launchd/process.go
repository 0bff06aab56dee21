package launchd

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

type process struct {
	parent  int
	started time.Time
}

// identifyRuns fills in what launchd does not know about its jobs' processes.
func (b *Backend) identifyRuns(ctx context.Context, statuses []driver.Status) error {
	// With the zone fixed, a run keeps its id when the Mac travels.
	out, err := b.run(ctx, commandLimit, "/usr/bin/env", "TZ=UTC0", "LC_ALL=C", "ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "lstart=")
	if err != nil {
		return err
	}
	if out.Code != 0 {
		return fmt.Errorf("ps: exit status %d: %s", out.Code, strings.TrimSpace(out.Stderr))
	}
	processes := parseProcesses(out.Stdout)
	ancestors := map[int]bool{}
	for pid := os.Getpid(); pid > 1 && !ancestors[pid]; pid = processes[pid].parent {
		ancestors[pid] = true
	}
	for i := range statuses {
		status := &statuses[i]
		if status.PID == 0 {
			continue
		}
		status.RunID, status.Self = strconv.Itoa(status.PID), ancestors[status.PID]
		if p, alive := processes[status.PID]; alive {
			// Pids come round again; with the start time, an id does not.
			status.RunID, status.Since = fmt.Sprintf("%d@%d", status.PID, p.started.Unix()), p.started
		}
	}
	return nil
}

func parseProcesses(output string) map[int]process {
	processes := map[int]process{}
	for line := range strings.Lines(output) {
		first, rest := cutField(line)
		second, rest := cutField(rest)
		pid, pidErr := strconv.Atoi(first)
		parent, parentErr := strconv.Atoi(second)
		started, timeErr := time.Parse(time.ANSIC, rest)
		if pidErr == nil && parentErr == nil && timeErr == nil {
			processes[pid] = process{parent, started}
		}
	}
	return processes
}
