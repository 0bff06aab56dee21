package rcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/lazy"
)

// process is a line of ps.
type process struct {
	pid, parent, group int
	rtable             string
	started            time.Time
	command            string // as pgrep sees it
}

// dialect is a kind of ps.
type dialect struct {
	locale, columns string
	parse           func(line string) (process, bool)
	complete        bool // it shows routing tables and control characters
}

func openBSD() dialect {
	return dialect{"C", "ucomm=,pid=,ppid=,pgid=,rtable=,lstart=,command=", parseOpenBSD, true}
}

// elsewhere is for rc.d's scripts on another system, as in a test on Linux.
func elsewhere() dialect {
	return dialect{"C.UTF-8", "state=,pid=,ppid=,pgid=,lstart=,command=", parseElsewhere, false}
}

// listProcesses asks ps and not pgrep, which gives no parent or start time, and
// prints a newline in an argument as the start of another process's line.
func (b *Backend) listProcesses(ctx context.Context) ([]process, error) {
	out, err := b.runner.Run(ctx, "/usr/bin/env", "TZ=UTC", "LC_ALL="+b.ps.locale, "ps", "-Aww", "-o", b.ps.columns)
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}
	if out.Code != 0 {
		complaint, _, _ := strings.Cut(strings.TrimSpace(out.Stderr), "\n")
		return nil, fmt.Errorf("list the processes: ps: exit status %d: %s", out.Code, complaint)
	}
	var processes []process
	for line := range strings.SplitSeq(out.Stdout, "\n") {
		if p, ok := b.ps.parse(line); ok {
			processes = append(processes, p)
		}
	}
	if len(processes) == 0 {
		return nil, errors.New("list the processes: ps gave none in the form that was asked for")
	}
	return processes, nil
}

var psLine = lazy.Regexp(`^(.*?) +(\d+) +(\d+) +(\d+) +(?:(\d+) +)?(\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}) +`)

// parseLine reads the columns that the dialects share, and gives the first as text.
func parseLine(line string) (p process, first string, ok bool) {
	match := psLine().FindStringSubmatch(line)
	if match == nil {
		return p, "", false
	}
	p = process{rtable: cmp.Or(match[5], "0"), command: line[len(match[0]):]}
	p.pid, _ = strconv.Atoi(match[2])
	p.parent, _ = strconv.Atoi(match[3])
	p.group, _ = strconv.Atoi(match[4])
	p.started, _ = time.Parse(time.ANSIC, match[6])
	return p, match[1], true
}

// parseOpenBSD leaves out zombies, which have no start time there.
func parseOpenBSD(line string) (process, bool) {
	p, program, ok := parseLine(line)
	p.command = unvis(undecorate(p.command, program))
	return p, ok
}

func parseElsewhere(line string) (process, bool) {
	p, state, ok := parseLine(line)
	return p, ok && !strings.HasPrefix(state, "Z")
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
