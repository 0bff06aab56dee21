package svc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// maxDiff is the largest file that is diffed.
const maxDiff = 256 << 10

// report puts an outcome in public terms.
func (m *Manager) report(mode apply.Mode, sets []*plan.Set, outcome apply.Outcome) Report {
	report := Report{Backend: m.Backend(), DryRun: mode == apply.DryRun, Unmanaged: outcome.Unmanaged}
	if note := m.engine.Traits.Note; note != "" {
		report.Notes = []string{note}
	}
	report.Notes = append(report.Notes, outcome.Notes...)
	count := 0
	for _, jobs := range outcome.Jobs {
		count += len(jobs)
	}
	report.Services = slices.Grow(report.Services, count)
	for _, set := range sets {
		for _, job := range outcome.Jobs[set] {
			result := resultOf(job)
			if mode >= apply.Observe && mode != apply.Probe {
				result.Err, result.Skipped = nil, ""
			}
			report.Services = append(report.Services, result)
		}
	}
	return report
}

func nameOf(job *apply.Job) string {
	if job.Set.Template == nil {
		return job.Set.Spec
	}
	template, _, _ := strings.Cut(job.Set.Spec, "@")
	return template + "@" + job.Instance
}

func resultOf(job *apply.Job) Result {
	result := Result{
		Name: nameOf(job), Spec: job.Set.Spec, Status: job.Latest, PendingRestart: job.Stale && job.Latest.Active,
		Err: job.Err, Log: job.Log, Skipped: job.Skipped, Notes: job.Notes,
	}
	if !result.Status.Installed || result.Status.Masked {
		result.Status.Enabled = false
	}
	if note := plan.TriggerNote(job.Set, job.Latest); note != "" {
		result.Notes = append(result.Notes, note)
	}
	for _, step := range job.Done {
		if slices.Contains(job.Void, step) {
			continue
		}
		if step == plan.Write && job.Leaving {
			step = driver.Forget
		}
		if action := Action(apply.ActionName(step)); !slices.Contains(result.Actions, action) {
			result.Actions = append(result.Actions, action)
		}
	}
	for _, write := range job.Written {
		result.Files = append(result.Files, FileChange{Path: write.New.Path, Summary: summarize(write), Diff: diff(write)})
	}
	return result
}

func summarize(write *plan.FileWrite) string {
	before, after := write.Old, write.New
	switch {
	case after.Type == driver.Absent:
		return "removed"
	case after.Type == driver.Link:
		return "linked to " + string(after.Data)
	case before.Type == driver.Absent:
		return "created"
	}
	var parts []string
	if write.Release {
		parts = append(parts, "restored")
	} else if write.Rewrites() {
		parts = append(parts, "changed")
	}
	if before.Type == driver.Regular && before.Mode != after.Mode {
		parts = append(parts, fmt.Sprintf("mode %04o -> %04o", before.Mode.Perm(), after.Mode.Perm()))
	}
	if before.Owner != nil && after.Owner != nil && *before.Owner != *after.Owner {
		parts = append(parts, fmt.Sprintf("owner %d:%d -> %d:%d", before.Owner.UID, before.Owner.GID, after.Owner.UID, after.Owner.GID))
	}
	return strings.Join(parts, ", ")
}

func diff(write *plan.FileWrite) string {
	var labels, texts [2]string
	for i, file := range []driver.File{write.Old, write.New} {
		if file.Private || file.Type == driver.Link || len(file.Data) > maxDiff || !utf8.Valid(file.Data) || bytes.IndexByte(file.Data, 0) >= 0 {
			return ""
		}
		labels[i], texts[i] = file.Path, string(file.Data)
		switch file.Type {
		case driver.Absent:
			labels[i] = "/dev/null"
		case driver.Setting:
			texts[i] += "\n"
		}
	}
	return udiff.Unified(labels[0], labels[1], texts[0], texts[1])
}
