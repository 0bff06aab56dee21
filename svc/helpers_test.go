package svc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// bench is a fake host and a Manager for it.
type bench struct {
	*testing.T
	*fake.Backend
	*svc.Manager
}

func newBench(t *testing.T, installed ...string) bench {
	b := fake.New()
	for _, name := range installed {
		b.Add(name)
	}
	return bench{t, b, svc.New(b)}
}

// ensure applies specs, which must succeed, and gives the summary of the report.
func (b bench) ensure(specs ...svc.Spec) string {
	b.Helper()
	report, err := b.Ensure(b.Context(), specs...)
	if err != nil {
		b.Fatal(err)
	}
	return summary(report)
}

func (b bench) want(got, want string) {
	b.Helper()
	if got != want {
		b.Errorf("got  %s\nwant %s", got, want)
	}
}

func (b bench) wantError(err error, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			b.Errorf("the error %v lacks %q", err, part)
		}
	}
}

func (b bench) pids() map[string]int { return pidsOf(b.Processes()) }

func pidsOf(processes []fake.Process) map[string]int {
	pids := map[string]int{}
	for _, process := range processes {
		pids[process.Name] = process.PID
	}
	return pids
}

func (b bench) content(path string) string {
	content, err := b.ReadFile(path)
	if err != nil {
		return "(absent)"
	}
	return content
}

func (b bench) file(path string) driver.File {
	files, _ := b.Traits().Host.FS.Read([]string{path})
	return files[0]
}

func (b bench) put(file driver.File) { b.Traits().Host.FS.Write([]driver.File{file}) }

// crashOnBad makes a service crash when the shared config holds the word "bad".
func (b bench) crashOnBad(name string) {
	b.Inject(name, fake.Fault{CrashAfter: 300 * time.Millisecond, ExitCode: 3, Log: "bad config", IfFile: configPath, Contains: "bad"})
}

func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(i + 1)
	}
	return ids
}

// workers is n instances of an installed template that share a config.
func workers(n int, config string) svc.Spec {
	return svc.Spec{Name: "work", Instances: numbered(n), Files: []svc.File{{Path: configPath, Content: config}}}
}

func owned(name string, args ...string) svc.Spec {
	return svc.Spec{Name: name, Definition: svc.Definition{Exec: append([]string{"/bin/" + name}, args...)}}
}

func changedPIDs(before, after map[string]int) (names []string) {
	for name, pid := range before {
		if after[name] != pid {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func summary(report svc.Report) string {
	var parts []string
	for _, result := range report.Services {
		parts = append(parts, fmt.Sprint(result.Name, result.Actions))
	}
	return strings.Join(parts, " ")
}
