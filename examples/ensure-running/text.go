package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc"
)

// textReport is an outcome for people to read.
type textReport struct {
	outcome
	verbose, diffs, color bool

	out                   strings.Builder
	nameWidth, stateWidth int
}

// verdict is the word that begins a service's line.
type verdict string

const (
	verdictOK      verdict = "ok"
	verdictChanged verdict = "changed"
	verdictPlanned verdict = "change"
	verdictFailed  verdict = "failed"
	verdictSkipped verdict = "skipped"
	verdictDown    verdict = "down"
)

const (
	indent = "         " // past the longest verdict
	// A longer name breaks the alignment of its own line, not of every line.
	maxNameWidth = 48
	// A folded line shows this many of its members' files.
	maxFoldedFiles = 4
)

func (o outcome) verdict(r *svc.Result) (verdict, color) {
	switch {
	case r.Err != nil:
		return verdictFailed, red
	case o.statusOnly && down(*r):
		return verdictDown, red
	case r.Changed() && o.DryRun:
		return verdictPlanned, yellow
	case r.Changed():
		return verdictChanged, yellow
	case r.Skipped != "":
		return verdictSkipped, cyan
	}
	return verdictOK, green
}

// summary is the closing count.
func (o outcome) summary() string {
	counts := map[verdict]int{}
	for i := range o.Services {
		v, _ := o.verdict(&o.Services[i])
		counts[v]++
	}
	words := map[verdict]string{
		verdictChanged: "changed", verdictPlanned: "to change", verdictOK: "unchanged",
		verdictDown: "not running", verdictSkipped: "skipped", verdictFailed: "failed",
	}
	if o.statusOnly {
		words[verdictOK] = "running"
	} else if o.DryRun {
		words[verdictFailed] = "would fail"
	}
	var parts []string
	for _, v := range []verdict{verdictChanged, verdictPlanned, verdictOK, verdictDown, verdictSkipped, verdictFailed} {
		if counts[v] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[v], words[v]))
		}
	}
	text := plural(len(o.Services), "service")
	if o.Backend != "" {
		text += " on " + o.Backend
	}
	if o.DryRun {
		text += " (dry run)"
	}
	if len(parts) > 0 {
		text += ": " + strings.Join(parts, ", ")
	}
	return text
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (t *textReport) String() string {
	t.rows(t.Services)
	if len(t.Unmanaged) > 0 {
		names := some(t.Unmanaged)
		if t.verbose {
			names = strings.Join(t.Unmanaged, ", ")
		}
		t.lines(cyan, "note: ", "left alone as unmanaged: "+names)
	}
	for _, note := range t.Notes {
		t.lines(cyan, "note: ", note)
	}
	for _, hint := range t.hints() {
		t.lines(cyan, "hint: ", hint)
	}
	t.lines(plain, "", t.summary())
	return t.out.String()
}

func (t *textReport) rows(results []svc.Result) {
	gather := fold
	if t.verbose {
		gather = unfolded
	}
	rows := gather(results)
	for _, r := range rows {
		t.nameWidth = max(t.nameWidth, min(maxNameWidth, utf8.RuneCountInString(text.Printable(r.label()))))
		t.stateWidth = max(t.stateWidth, len(stateOf(r[0])))
	}
	for _, r := range rows {
		t.row(r)
	}
}

func (t *textReport) row(r row) {
	first := r[0]
	word, hue := t.verdict(first)
	line := fmt.Sprintf("%s%s%-*s  %-*s  %s", t.paint(hue, string(word)), indent[len(word):],
		t.nameWidth, text.Printable(r.label()), t.stateWidth, text.Printable(stateOf(first)), text.Printable(t.remarks(r)))
	t.out.WriteString(strings.TrimRight(line, " ") + "\n")

	if len(r) > 1 && (word == verdictFailed || word == verdictDown || word == verdictChanged || word == verdictPlanned) {
		t.lines(plain, indent, some(r.names()))
	}
	if first.Err != nil {
		t.lines(red, indent, first.Err.Error())
	}
	for _, line := range first.Log {
		t.lines(faint, indent+"| ", line)
	}
	for _, note := range first.Notes {
		t.lines(cyan, indent+"note: ", note)
	}
	if t.diffs {
		t.files(r)
	}
}

func stateOf(r *svc.Result) string {
	state := string(r.Status.State)
	switch {
	case r.Status.Masked:
		return state + ", masked"
	case state == "" || r.Status.State == svc.NotInstalled:
		return state
	case r.Status.Static:
		return state + ", static"
	case r.Status.Enabled:
		return state + ", enabled"
	}
	return state + ", disabled"
}

// remarks is the last column: what was done, or what else there is to know.
func (t *textReport) remarks(r row) string {
	first := r[0]
	var remarks []string
	for _, action := range first.Actions {
		remarks = append(remarks, string(action))
	}
	if t.DryRun && len(remarks) > 0 {
		remarks[0] = "would " + remarks[0]
	}
	if t.statusOnly && len(r) == 1 {
		status := first.Status
		if status.PID != 0 {
			remarks = append(remarks, fmt.Sprintf("pid %d", status.PID))
		}
		if status.Restarts > 0 {
			remarks = append(remarks, plural(status.Restarts, "restart"))
		}
		if status.Exit != nil && status.State == svc.Failed {
			remarks = append(remarks, status.Exit.String())
		} else if status.State == svc.Failed && status.Detail != "" {
			remarks = append(remarks, status.Detail)
		}
	}
	if first.PendingRestart && (!t.DryRun || !first.Changed()) {
		remarks = append(remarks, "restart pending")
	}
	if first.Skipped != "" {
		remarks = append(remarks, first.Skipped)
	}
	return strings.Join(remarks, ", ")
}

func (t *textReport) files(r row) {
	shown, hidden := 0, 0
	for i, result := range r {
		for _, file := range result.Files {
			if i > 0 && shown >= maxFoldedFiles {
				hidden++
				continue
			}
			shown++
			t.lines(plain, indent, text.Printable(file.Path)+": "+file.Summary)
			t.diff(file.Diff)
		}
	}
	if hidden > 0 {
		t.lines(plain, indent, fmt.Sprintf("and %s; --verbose shows all", plural(hidden, "more file")))
	}
}

func (t *textReport) diff(diff string) {
	colors := map[byte]color{'+': green, '-': red, '@': cyan}
	for line := range strings.Lines(diff) {
		t.lines(colors[line[0]], indent+"  ", line)
	}
}

// hints say what to do next, once for each kind of failure.
func (t *textReport) hints() []string {
	var hints []string
	for _, kind := range []struct {
		err  error
		hint string
	}{
		{svc.ErrPermission, "run it as root, or pass --user for your own services"},
		{svc.ErrNotInstalled, "install what is missing, or skip it with --if-installed (in a manifest, if_installed: true)"},
		{svc.ErrMasked, "to lift a mask, apply a manifest with unmask: true"},
		{svc.ErrNotRunning, "'ensure-running logs NAME' shows more of a service's log"},
	} {
		if slices.ContainsFunc(t.Services, func(r svc.Result) bool { return errors.Is(r.Err, kind.err) }) {
			hints = append(hints, kind.hint)
		}
	}
	return hints
}

// lines writes each line of message after prefix, so that none can pass for a
// line of the report.
func (t *textReport) lines(hue color, prefix, message string) {
	for line := range strings.SplitSeq(strings.TrimSuffix(message, "\n"), "\n") {
		t.out.WriteString(prefix + t.paint(hue, text.Printable(line)) + "\n")
	}
}

func (t *textReport) paint(hue color, text string) string {
	if !t.color || hue == plain {
		return text
	}
	return "\x1b[" + string(hue) + "m" + text + "\x1b[0m"
}
