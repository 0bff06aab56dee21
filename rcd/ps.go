package rcd

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/rcd/internal/lazy"
)

// process is a line of ps.
type process struct {
	pid, parent, group int
	rtable             string
	started            time.Time
	command            string // as pgrep sees it
}

// listProcesses asks ps and not pgrep, which gives no parent or start time, and
// prints a newline in an argument as the start of another process's line.
func (b *Backend) listProcesses(ctx context.Context) ([]process, error) {
	out, err := b.runner.Run(ctx, "/usr/bin/env", "TZ=UTC", "/bin/ps", "-Aww",
		"-o", "ucomm=,pid=,ppid=,pgid=,rtable=,lstart=,command=")
	if err != nil {
		return nil, fmt.Errorf("ps: %w", err)
	}
	if out.Code != 0 {
		return nil, fmt.Errorf("ps: exit status %d: %s", out.Code, strings.TrimSpace(out.Stderr))
	}
	processes := parseProcesses(out.Stdout)
	if len(processes) == 0 {
		return nil, errors.New("ps listed no process in the form that OpenBSD's does")
	}
	return processes, nil
}

var psLine = lazy.Regexp(`^(.*?) +(\d+) +(\d+) +(\d+) +(\d+) +(\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}) +`)

// parseProcesses leaves out zombies, which have no start time.
func parseProcesses(listing string) []process {
	var processes []process
	for line := range strings.SplitSeq(listing, "\n") {
		match := psLine().FindStringSubmatch(line)
		if match == nil {
			continue
		}
		p := process{rtable: match[5], command: unvis(undecorate(line[len(match[0]):], match[1]))}
		p.pid, _ = strconv.Atoi(match[2])
		p.parent, _ = strconv.Atoi(match[3])
		p.group, _ = strconv.Atoi(match[4])
		p.started, _ = time.Parse(time.ANSIC, match[6])
		processes = append(processes, p)
	}
	return processes
}

// undecorate drops the " (program)" or " (program/thread)" that ps appends when
// a command line does not begin with the program's name.
func undecorate(command, program string) string {
	first, _, _ := strings.Cut(command, " ")
	if path.Base(first) == program {
		return command
	}
	program, _, _ = strings.Cut(program, "/")
	if at := strings.LastIndex(command, " ("+program); at >= 0 && strings.HasSuffix(command, ")") {
		return command[:at]
	}
	return command
}

var visEscape = lazy.Regexp(`\\(M[-^].|\^.|[0-3][0-7]{2}|[\\abfnrtv])`)

// unvis undoes the escapes of vis(3).
func unvis(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	return visEscape().ReplaceAllStringFunc(text, func(escape string) string {
		const meta, control = 0x80, 0x40
		last := escape[len(escape)-1]
		switch {
		case strings.HasPrefix(escape, `\M-`):
			return string([]byte{last | meta})
		case strings.HasPrefix(escape, `\M^`):
			return string([]byte{last ^ control | meta})
		case strings.HasPrefix(escape, `\^`):
			return string([]byte{last ^ control})
		}
		plain, _ := strconv.Unquote(`"` + escape + `"`)
		return plain
	})
}
