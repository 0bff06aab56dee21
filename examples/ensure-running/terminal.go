package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc"
)

// color is the parameter of the escape sequence that selects it.
type color string

const (
	plain  color = ""
	faint  color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
	cyan   color = "36"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func takesEscapes(w io.Writer) bool {
	kind := os.Getenv("TERM")
	return kind != "" && kind != "dumb" && isTerminal(w)
}

func wantsColor(w io.Writer) bool { return os.Getenv("NO_COLOR") == "" && takesEscapes(w) }

// printableLines escapes all that could drive a terminal but the line breaks.
func printableLines(message string) string {
	lines := strings.Split(message, "\n")
	for i, line := range lines {
		lines[i] = text.Printable(line)
	}
	return strings.Join(lines, "\n")
}

// progressLine shows the current step on one line of a terminal.
type progressLine struct {
	mu       sync.Mutex
	terminal *os.File // nil shows nothing
	shown    bool
}

const eraseLine = "\r\x1b[K"

func newProgressLine(w io.Writer, wanted bool) *progressLine {
	if wanted && takesEscapes(w) {
		return &progressLine{terminal: w.(*os.File)}
	}
	return &progressLine{}
}

func (p *progressLine) show(step svc.Progress) {
	if p.terminal == nil {
		return
	}
	line := step.Step
	if len(step.Services) > 0 {
		line += " " + text.Printable(step.Services[0])
	}
	if len(step.Services) > 1 {
		line += fmt.Sprintf(" and %d more", len(step.Services)-1)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// Wrapping is off meanwhile, as only one line can be erased.
	_, _ = fmt.Fprintf(p.terminal, "%s\x1b[?7l%s ...\x1b[?7h", eraseLine, line)
	p.shown = true
}

func (p *progressLine) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		_, _ = fmt.Fprint(p.terminal, eraseLine)
	}
}
