package launchd

import (
	"strconv"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/svc/driver"
)

// row is what launchctl says about a loaded job.
type row struct {
	pid  int
	exit *driver.Exit // of the run before; nil if there was none or it is unknown

	// Only "print DOMAIN/LABEL" gives these.
	state string
	runs  int
	path  string
}

// The states that matter. launchd has more, and may add others.
const (
	stateRespawning = "spawn scheduled"
	stateStopping   = "SIGTERMed"
)

func (r row) spawning() bool { return r.state == "spawning" || r.state == "xpcproxy" }

func (r row) endedBadly() bool { return r.exit != nil && *r.exit != driver.Exit{} }

// block gives the lines of the first "name = {" block, without their indentation.
// It is for blocks that nest no others.
func block(output, name string) (lines []string, found bool) {
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		switch {
		case found && line == "}":
			return lines, true
		case found:
			lines = append(lines, line)
		case line == name+" = {":
			found = true
		case strings.HasPrefix(line, name+" = (no "):
			return nil, true
		}
	}
	return nil, false // a block that is cut short says nothing of what it lacks
}

// parseRow reads "PID STATUS LABEL", where a pid of 0 or "-" is none.
func parseRow(line string) (label string, r row, ok bool) {
	pid, rest := cutField(line)
	status, label := cutField(rest)
	var err error
	if r.pid, err = strconv.Atoi(pid); err != nil && pid != "-" || r.pid < 0 || label == "" {
		return "", row{}, false
	}
	if code, err := strconv.Atoi(status); err == nil && code < 0 {
		r.exit = &driver.Exit{Signal: -code}
	} else if err == nil {
		r.exit = &driver.Exit{Code: code}
	}
	return label, r, true
}

func cutField(text string) (field, rest string) {
	text = strings.TrimSpace(text)
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func parseRows(lines []string) map[string]row {
	rows := make(map[string]row, len(lines))
	for _, line := range lines {
		if label, r, ok := parseRow(line); ok {
			rows[label] = r
		}
	}
	return rows
}

// parseDomain reads the jobs in "print DOMAIN". It fails on a format that it
// does not know, rather than take every job for unloaded.
func parseDomain(output string) (rows map[string]row, ok bool) {
	lines, found := block(output, "services")
	rows = parseRows(lines)
	return rows, found && (len(rows) > 0 || strings.Join(lines, "") == "")
}

// parseList reads "list", where a status of 0 is also that of a job that never
// ran, and so says nothing.
func parseList(output string) map[string]row {
	rows := parseRows(strings.Split(output, "\n"))
	for label, r := range rows {
		if !r.endedBadly() {
			rows[label] = row{pid: r.pid}
		}
	}
	return rows
}

var overrideLine = lazy.Regexp(`^"(.*)" => (\w+)$`)

// parseOverrides reads which labels are disabled, and which are explicitly
// enabled, in "print-disabled DOMAIN" or "print DOMAIN".
func parseOverrides(output string) (disabled map[string]bool, ok bool) {
	lines, found := block(output, "disabled services")
	disabled = map[string]bool{}
	for _, line := range lines {
		match := overrideLine().FindStringSubmatch(line)
		if match == nil {
			continue
		}
		switch label, word := match[1], match[2]; word {
		case "disabled", "true": // up to macOS 12, true is disabled
			disabled[label] = true
		case "enabled", "false":
			disabled[label] = false
		default:
			return nil, false
		}
	}
	return disabled, found
}

// parseService reads the top level of "print DOMAIN/LABEL". Nested blocks repeat
// its keys, and hold the job's arguments and environment.
func parseService(output string) row {
	var r row
	_, body, _ := strings.Cut(output, "\n")
	indent := body[:len(body)-len(strings.TrimLeft(body, " \t"))]
	nested := false
	for line := range strings.Lines(body) {
		line, topLevel := strings.CutPrefix(strings.TrimRight(line, "\r\n"), indent)
		if !topLevel || strings.TrimLeft(line, " \t") != line {
			continue
		}
		key, value, _ := strings.Cut(line, " = ")
		switch {
		case nested:
			nested = line != "}"
		case value == "{":
			nested = true
		default:
			r.set(key, value)
		}
	}
	return r
}

func (r *row) set(key, value string) {
	switch key {
	case "state":
		r.state = value
	case "path":
		r.path = value
	case "pid":
		r.pid, _ = strconv.Atoi(value)
	case "runs":
		r.runs, _ = strconv.Atoi(value)
	case "last exit code": // "0", "78: EX_CONFIG" or "(never exited)"
		number, _, _ := strings.Cut(value, ":")
		if code, err := strconv.Atoi(number); err == nil && r.exit == nil {
			r.exit = &driver.Exit{Code: code}
		}
	case "last terminating signal": // "Killed: 9"
		if signal, err := strconv.Atoi(value[strings.LastIndex(value, " ")+1:]); err == nil {
			r.exit = &driver.Exit{Signal: signal}
		}
	}
}
