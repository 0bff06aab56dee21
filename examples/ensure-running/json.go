package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/svckit/svckit/svc"
)

// jsonReport is the output of --json. Fields may be added, but never changed.
type jsonReport struct {
	Backend   string        `json:"backend"`
	DryRun    bool          `json:"dry_run"`
	Changed   bool          `json:"changed"`
	Failed    bool          `json:"failed"`
	Comment   string        `json:"comment"`
	Error     string        `json:"error,omitempty"`
	Services  []jsonService `json:"services"`
	Unmanaged []string      `json:"unmanaged,omitempty"`
	Notes     []string      `json:"notes,omitempty"`
}

type jsonService struct {
	Name           string       `json:"name"`
	Changed        bool         `json:"changed"`
	Actions        []svc.Action `json:"actions"`
	State          svc.State    `json:"state"`
	Enabled        bool         `json:"enabled"`
	PID            int          `json:"pid"`
	ID             string       `json:"id,omitempty"`
	Detail         string       `json:"detail,omitempty"`
	Masked         bool         `json:"masked,omitempty"`
	Restarts       int          `json:"restarts,omitempty"`
	Since          time.Time    `json:"since,omitzero"`
	Exit           string       `json:"exit,omitempty"`
	PendingRestart bool         `json:"pending_restart,omitempty"`
	Files          []jsonFile   `json:"files,omitempty"`
	Error          string       `json:"error,omitempty"`
	Log            []string     `json:"log,omitempty"`
	Skipped        string       `json:"skipped,omitempty"`
	Notes          []string     `json:"notes,omitempty"`
}

type jsonFile struct {
	Path    string `json:"path"`
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
}

type jsonLogLine struct {
	Name string `json:"name"`
	Line string `json:"line"`
}

func newJSONReport(o outcome) jsonReport {
	report := jsonReport{
		Backend: o.Backend, DryRun: o.DryRun, Changed: o.Changed(), Failed: o.failed(), Comment: comment(o),
		Services: make([]jsonService, len(o.Services)), Unmanaged: o.Unmanaged, Notes: o.Notes,
	}
	if o.err != nil {
		report.Error = o.err.Error()
	}
	for i := range o.Services {
		report.Services[i] = newJSONService(&o.Services[i])
	}
	return report
}

func newJSONService(r *svc.Result) jsonService {
	s := r.Status
	service := jsonService{
		Name: r.Name, Changed: r.Changed(), Actions: append([]svc.Action{}, r.Actions...),
		State: s.State, Enabled: s.Enabled, PID: s.PID, ID: s.ID, Detail: s.Detail,
		Masked: s.Masked, Restarts: s.Restarts, Since: s.Since,
		PendingRestart: r.PendingRestart, Log: r.Log, Skipped: r.Skipped, Notes: r.Notes,
	}
	if s.Exit != nil {
		service.Exit = s.Exit.String()
	}
	if r.Err != nil {
		service.Error = r.Err.Error()
	}
	for _, file := range r.Files {
		service.Files = append(service.Files, jsonFile(file))
	}
	return service
}

// comment is the closing count and every failure. Unless something changed,
// it is all that Salt keeps of the output.
func comment(o outcome) string {
	text := textReport{outcome: o}
	if o.err != nil {
		text.lines(plain, "", o.err.Error())
	}
	if o.err == nil || len(o.Services) > 0 {
		text.lines(plain, "", o.summary())
	}
	if o.Failed() {
		text.rows(slices.DeleteFunc(slices.Clone(o.Services), func(r svc.Result) bool { return r.Err == nil }))
	}
	return strings.TrimSuffix(text.out.String(), "\n")
}

// writeJSON writes a value on one line.
func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(jsonEscaper{w})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// jsonEscaper passes on whole JSON values, and escapes the characters that JSON
// allows in a string but a terminal acts on, such as U+009B.
type jsonEscaper struct{ io.Writer }

func (e jsonEscaper) Write(value []byte) (int, error) {
	escapes := func(r rune) bool { return r > '~' && !unicode.IsGraphic(r) }
	if !bytes.ContainsFunc(value, escapes) {
		return e.Writer.Write(value)
	}
	var out []byte
	for _, r := range string(value) {
		if !escapes(r) {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err := e.Writer.Write(out)
	return len(value), err
}
