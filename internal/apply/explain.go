package apply

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc/driver"
)

const (
	logLines   = 10
	logWidth   = 1000
	logTimeout = 5 * time.Second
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
		for line, err := range reader.Logs(ctx, bounded[i], driver.LogOptions{Lines: logLines, Since: job.ranAt}) {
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

// secrets hides what a daemon might echo from its environment file and its
// private files, as they are and as they were: a log has lines from both.
func (w *wave) secrets(job *Job) *strings.Replacer {
	var files []driver.File
	envFile := ""
	if job.EnvFile != "" {
		envFile, _ = w.FS.Resolve(job.Expand(job.EnvFile))
		files, _ = w.FS.Read([]string{envFile})
	}
	for _, file := range job.Files {
		files = append(files, w.facts.Disk[file.Path].Value)
	}
	// The record also knows the files of a service that the request only names.
	for key, digest := range job.record.Inputs {
		if !plan.IsPath(key) || !digest.MayBePrivate() {
			continue
		}
		if path, err := w.FS.Resolve(key); err == nil {
			read, _ := w.FS.Read([]string{path})
			files = append(files, read...)
		}
	}
	for _, write := range job.Writes {
		files = append(files, write.Old, write.New)
	}
	if journal := w.facts.Journals[job.Set.Name]; journal != nil {
		for _, file := range journal.Earlier {
			if file.Private = driver.PrivateMode(file.Mode); job.Reads(file.Path) {
				files = append(files, file)
			}
		}
	}
	var values []string
	for _, file := range files {
		if file.Private || file.Path == envFile {
			values = append(values, text.Secrets(string(file.Data), file.Path == envFile)...)
		}
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, value := range values {
		pairs = append(pairs, value, "[hidden]")
	}
	return strings.NewReplacer(pairs...)
}
