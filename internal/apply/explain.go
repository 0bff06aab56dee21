package apply

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc/driver"
)

const (
	logLines   = 10
	logWidth   = 1000
	logTimeout = 5 * time.Second

	// Hiding shorter values would garble a log and protect little.
	shortestSecret = 6
)

// explain gives each job that has just failed its last log lines.
func (w *wave) explain(ctx context.Context, jobs []*Job) {
	reader, ok := w.Backend.(driver.LogReader)
	failed := where(jobs, func(job *Job) bool {
		return job.Log == nil && (errors.Is(job.Err, driver.ErrNotRunning) || errors.Is(job.Err, driver.ErrNotReady))
	})
	if !ok || len(failed) == 0 {
		return
	}
	bounded := units(failed)
	for i := range bounded {
		bounded[i].Timeout = logTimeout
	}
	batch.Each(ctx, bounded, testers, func(ctx context.Context, i int) error {
		job, hide := failed[i], w.secrets(failed[i])
		for line, err := range reader.Logs(ctx, bounded[i], driver.LogOptions{Lines: logLines}) {
			if err != nil {
				return err // the failure stands without its log
			}
			line = hide.Replace(line)
			job.Log = append(job.Log, text.Printable(line[:min(len(line), logWidth)]))
		}
		return nil
	})
}

// censor cleans an error that quotes a command's output.
func (w *wave) censor(job *Job, err error) error {
	lines := strings.Split(w.secrets(job).Replace(err.Error()), "\n")
	for i, line := range lines {
		lines[i] = text.Printable(line)
	}
	if clean := strings.Join(lines, "\n"); clean != err.Error() {
		return errors.New(clean)
	}
	return err
}

// secrets hides what a daemon might echo: every value in its environment file,
// and the values under telling names in its private files.
func (w *wave) secrets(job *Job) *strings.Replacer {
	var values []string
	collect := func(pattern string, data []byte) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(data, -1) {
			if value := strings.Trim(string(match[1]), " \t\r\"',;"); len(value) >= shortestSecret {
				values = append(values, value)
			}
		}
	}
	if job.EnvFile != "" {
		if path, err := w.FS.Resolve(job.Expand(job.EnvFile)); err == nil {
			files, _ := w.FS.Read([]string{path})
			collect(`(?m)^[^#=\n]+=(.*)$`, files[0].Data)
		}
	}
	for _, file := range job.Files {
		if w.facts.Disk[file.Path].Value.Private {
			collect(`(?im)(?:pass|secret|token|key|credential)[\w.-]*["']?[ \t]*[:= \t](.*)$`, file.Data)
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, "[hidden]")
	}
	return strings.NewReplacer(pairs...)
}
