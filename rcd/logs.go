package rcd

import (
	"cmp"
	"context"
	"iter"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/internal/logfile"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

const daemonLog = "/var/log/daemon"

// levels gives syslog's levels, the most urgent first.
func levels() []string {
	return []string{"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"}
}

// syslogLine has a time stamp in either of syslogd's forms, a host, a tag and a message.
var syslogLine = lazy.Regexp(`^(?:\w{3} +\d+ [\d:]+|\d{4}-\S+) \S+ ([^\s\[:]+)(?:\[\d+\])?: ?(.*)$`)

// logSource is where a service's lines are among those of others.
type logSource struct {
	path string
	tags []string
}

// Logs implements [driver.LogReader]. It gives the service's messages in the
// daemon log, or in the file that syslog.conf names for its logger.
func (b *Backend) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		source, err := b.logSource(unit)
		var total int
		if err == nil {
			total, err = source.count(ctx)
		}
		if err != nil {
			if !opts.Follow || ctx.Err() == nil {
				yield("", err)
			}
			return
		}
		// Reading again from the top leaves no gap between old lines and new.
		seen := 0
		for message, err := range source.messages(ctx, opts.Follow) {
			if seen++; err == nil && (seen <= total-opts.Lines || seen > total && !opts.Follow) {
				continue
			}
			if !yield(message, err) {
				return
			}
		}
	}
}

func (s logSource) count(ctx context.Context) (total int, err error) {
	for _, err := range s.messages(ctx, false) {
		if err != nil {
			return 0, err
		}
		total++
	}
	return total, nil
}

func (s logSource) messages(ctx context.Context, follow bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for line, err := range logfile.Lines(ctx, s.path, driver.LogOptions{Lines: math.MaxInt, Follow: follow}) {
			if err != nil {
				yield("", err)
				return
			}
			if !slices.ContainsFunc(s.tags, func(tag string) bool { return strings.Contains(line, tag) }) {
				continue
			}
			if match := syslogLine().FindStringSubmatch(line); match != nil && slices.Contains(s.tags, match[1]) && !yield(match[2], nil) {
				return
			}
		}
	}
}

func (b *Backend) logSource(unit driver.Unit) (logSource, error) {
	t, err := b.openTree()
	if err != nil {
		return logSource{}, err
	}
	name := t.names([]driver.Unit{unit})[0]
	if rcconf.Special(name) {
		return logSource{}, unsupported("%s is a special variable, which has no output", name)
	}
	if err := t.installed(unit, name); err != nil {
		return logSource{}, err
	}
	vars, tags := t.vars(name), []string{name}
	logger := vars.Get("daemon_logger")
	if unit.Instance == "" && t.entry(name).made() == nil {
		// An installed daemon calls syslog itself, under its program's name.
		if words, _ := vars.Command(); len(words) > 0 {
			tags = append(tags, path.Base(words[0]))
		}
	} else if logger == "" {
		return logSource{}, unsupported("rc.d discards its output; set native.rcd.logger to keep it")
	}
	conf, err := t.follow("/etc/syslog.conf")
	if err != nil || conf.Type != driver.Regular {
		return logSource{t.real(daemonLog), tags}, nil
	}
	logger = cmp.Or(logger, defaultLogger)
	file := logFile(string(conf.Data), logger, tags)
	if file == "" {
		return logSource{}, unsupported("/etc/syslog.conf sends %s to no file", logger)
	}
	return logSource{t.real(file), tags}, nil
}

// logFile gives the file in which syslog.conf keeps a priority for these tags.
// Of several, it takes one for the tag, or else the first for the facility.
func logFile(conf, priority string, tags []string) string {
	facility, level, _ := strings.Cut(priority, ".")
	best, bestRank, program := "", 0, "*"
	for line := range strings.Lines(conf) {
		fields := strings.Fields(line)
		if len(fields) > 0 && fields[0][0] == '!' {
			program = strings.TrimLeft(fields[0], "!")
		}
		if len(fields) != 2 || fields[0][0] == '#' || fields[1][0] != '/' || strings.HasPrefix(fields[1], "/dev/") {
			continue
		}
		rank := selects(fields[0], facility, level)
		if rank > 0 && slices.Contains(tags, program) {
			rank += 2
		} else if program != "*" {
			continue
		}
		if rank > bestRank {
			best, bestRank = fields[1], rank
		}
	}
	return best
}

// selects gives 2 if selectors name the facility and admit the level, 1 if they
// do so by a wildcard, and otherwise 0. Later selectors override earlier ones.
func selects(selectors, facility, level string) (rank int) {
	for selector := range strings.SplitSeq(selectors, ";") {
		facilities, least, _ := strings.Cut(selector, ".")
		switch {
		case slices.Contains(strings.Split(facilities, ","), facility):
			rank = 2
		case facilities == "*":
			rank = 1
		default:
			continue
		}
		if least != "*" && slices.Index(levels(), level) > slices.Index(levels(), least) {
			rank = 0
		}
	}
	return rank
}
