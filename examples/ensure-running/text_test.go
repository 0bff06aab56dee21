package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/svckit/svckit/svc"
)

func instances(template string, count int, fill func(r *svc.Result, id string)) []svc.Result {
	results := make([]svc.Result, count)
	for i := range results {
		id := strconv.Itoa(i + 1)
		results[i] = svc.Result{Name: template + "@" + id, Status: svc.Status{State: svc.Running, Enabled: true, PID: i + 2}}
		fill(&results[i], id)
	}
	return results
}

func TestEqualResultsFold(t *testing.T) {
	report := svc.Report{Backend: "systemd", DryRun: true}
	report.Services = append(report.Services, instances("calm", 300, func(r *svc.Result, id string) {
		r.PendingRestart = id == "7"
	})...)
	report.Services = append(report.Services, instances("busy", 1000, func(r *svc.Result, id string) {
		r.Actions = []svc.Action{svc.ActionWrite, svc.ActionRestart}
		r.Files = []svc.FileChange{{Path: "/etc/" + id, Summary: "changed", Diff: "+" + id + "\n"}}
	})...)
	report.Services = append(report.Services, instances("sick", 1000, func(r *svc.Result, id string) {
		r.Status.State, r.Log = svc.Failed, []string{"no pillar for " + id}
		r.Err = errors.New("exit status 3")
		if id == "500" {
			r.Err = errors.New("timed out")
		}
	})...)
	report.Services = append(report.Services, instances("lost", 1000, func(r *svc.Result, id string) {
		r.Err = fmt.Errorf("no user proxy%s", id)
	})...)

	const want = `ok       calm@ (299 instances)   running, enabled
ok       calm@7                  running, enabled  restart pending
change   busy@ (1000 instances)  running, enabled  would write, restart
         busy@1, busy@2, busy@3, busy@4, busy@5 and 995 more
         /etc/1: changed
           +1
         /etc/2: changed
           +2
         /etc/3: changed
           +3
         /etc/4: changed
           +4
         and 996 more files; --verbose shows all
failed   sick@ (999 instances)   failed, enabled
         sick@1, sick@2, sick@3, sick@4, sick@5 and 994 more
         exit status 3
         | no pillar for 1
failed   sick@500                failed, enabled
         timed out
         | no pillar for 500
failed   lost@ (1000 instances)  running, enabled
         lost@1, lost@2, lost@3, lost@4, lost@5 and 995 more
         no user proxy1
3300 services on systemd (dry run): 1000 to change, 300 unchanged, 2000 would fail
`
	text := textReport{outcome: outcome{Report: report}, diffs: true}
	if got := text.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func FuzzOutputCannotDriveTheTerminal(f *testing.F) {
	for _, seed := range []string{"\x1b[2J", "a\rb\x7f", "\u009b31m", "\x9b", "\u202egnp", "a\nok       forged", "\U000e0001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, hostile string) {
		result := outcome{Report: svc.Report{
			Unmanaged: []string{hostile}, Notes: []string{hostile},
			Services: []svc.Result{{
				Name: hostile, Err: errors.New(hostile), Log: []string{hostile}, Skipped: hostile, Notes: []string{hostile},
				Files: []svc.FileChange{{Path: hostile, Summary: hostile, Diff: hostile}},
			}},
		}}
		var encoded, complaint bytes.Buffer
		if err := writeJSON(&encoded, newJSONReport(result)); err != nil {
			t.Fatal(err)
		}
		(&app{stderr: &complaint}).complain(errors.New(hostile))
		text := (&textReport{outcome: result, diffs: true}).String()

		for _, out := range []string{text, encoded.String(), complaint.String()} {
			acts := func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
			if strings.ContainsFunc(out, acts) || strings.ToValidUTF8(out, "") != out {
				t.Errorf("printed %q", out)
			}
		}
		if strings.Contains(text, "\nok ") {
			t.Errorf("a line was forged in %q", text)
		}
		var decoded jsonReport
		if err := json.Unmarshal(encoded.Bytes(), &decoded); err != nil || decoded.Services[0].Name != string([]rune(hostile)) {
			t.Errorf("%s does not hold %q: %v", encoded.Bytes(), hostile, err)
		}
	})
}
