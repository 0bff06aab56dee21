package svc_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func withFile(file svc.File) svc.Spec { return svc.Spec{Name: "web", Files: []svc.File{file}} }

func TestFileKeepsOwnerAndModeAndIsWrittenThroughALink(t *testing.T) {
	b := newBench(t, "web")
	b.put(driver.File{Path: "/srv/real", Data: []byte("theirs"), Mode: 0o640, Owner: &driver.Owner{UID: 7, GID: 8}})
	b.put(driver.File{Path: sitePath, Type: driver.Link, Data: []byte("/srv/real")})
	describe := func() string {
		file := b.file("/srv/real")
		return fmt.Sprintf("%s %o %v %s", file.Data, file.Mode, *file.Owner, b.file(sitePath).Type)
	}
	b.ensure(withFile(svc.File{Path: sitePath, Content: "ours"}))
	b.want(describe(), "ours 640 {7 8} link")

	spec := withFile(svc.File{Path: sitePath, Content: "ours", Mode: 0o644, Group: "9"})
	b.want(b.ensure(spec), "web[write]") // no restart for a mode
	b.want(describe(), "ours 644 {7 9} link")

	if _, err := b.Remove(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
	b.want(describe(), "theirs 640 {7 8} link")
}

func TestDroppedFiles(t *testing.T) {
	b := newBench(t, "web")
	spec := svc.Spec{Name: "web", Owner: "ops", Files: []svc.File{
		{Path: "/etc/generated", Content: "# " + driver.Mark}, {Path: "/etc/plain", Content: "ours"}, {Path: "/etc/edited", Content: "ours"},
	}}
	left := func() string { return b.content("/etc/generated") + b.content("/etc/plain") + b.content("/etc/edited") }
	b.ensure(spec)
	spec.Files = nil
	b.want(b.ensure(spec), "web[write restart]")
	b.want(left(), "(absent)oursours")

	b.WriteFile("/etc/edited", "theirs")
	if _, err := b.Remove(t.Context(), spec); err != nil {
		t.Fatal(err)
	}
	b.want(left(), "(absent)(absent)theirs")
}

func TestDroppedSettingLeavesNoDefinition(t *testing.T) {
	b := newBench(t, "web")
	spec := svc.Spec{Name: "web", Owner: "ops", Definition: svc.Definition{Env: map[string]string{"A": "1"}}}
	b.ensure(spec)
	b.want(b.ensure(svc.Spec{Name: "web"}, svc.Spec{Name: "x", IfInstalled: true}), "web[] x[]")
	b.want(b.ensure(svc.Spec{Name: "web", Owner: "others"}), "web[]")
	spec.Env = nil
	b.want(b.ensure(spec), "web[write refresh restart]")
	b.want(fmt.Sprint(b.Processes()[0].Env), "map[]")
}

func TestRemoveLeavesWhatWasThereBefore(t *testing.T) {
	b := newBench(t, "work", "telnet")
	b.ensure(svc.Spec{Name: "work@1"})
	specs := []svc.Spec{{Name: "work", Instances: numbered(2)}, {Name: "telnet", Owner: "ops", State: svc.Masked}}
	b.ensure(specs...)
	planned, _ := b.PlanRemove(t.Context(), specs...)
	report, _ := b.Remove(t.Context(), specs...)
	b.want(summary(report), "work@1[] work@2[stop remove] telnet[unmask]")
	b.want(summary(planned), summary(report))
}

func TestPruneAllTakesTheUnrecordedButNotAnotherOwners(t *testing.T) {
	b := newBench(t, "work")
	b.ensure(svc.Spec{Name: "work@byhand"}, svc.Spec{Name: "work", Owner: "them", Instances: []string{"theirs"}})
	spec := svc.Spec{Name: "work", Instances: []string{}, Prune: svc.PruneOwned}
	for _, want := range []string{"[work@byhand work@theirs]", "work@byhand[stop remove][work@theirs]"} {
		report, _ := b.Ensure(t.Context(), spec)
		b.want(summary(report)+fmt.Sprint(report.Unmanaged), want)
		spec.Prune = svc.PruneAll
	}
}

func TestDryRunShowsDiffsOfPublicFilesOnly(t *testing.T) {
	b := newBench(t, "web")
	b.WriteFile(sitePath, "a\nb\n")
	report, _ := b.Plan(t.Context(), svc.Spec{Name: "web", Files: []svc.File{
		{Path: sitePath, Content: "a\nc\n"}, {Path: "/etc/key", Content: "hunter2", Mode: 0o600},
	}})
	b.want(fmt.Sprint(report.Services[0].Files),
		"[{/etc/web.conf changed --- /etc/web.conf\n+++ /etc/web.conf\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n} {/etc/key created }]")
}

func TestDryRunPredictsFailures(t *testing.T) {
	b := newBench(t, "masked", "web")
	b.ensure(svc.Spec{Name: "masked", State: svc.Masked})
	b.Without("ghost", "/bin/gone")
	haunted := owned("haunted")
	haunted.User = "ghost"
	specs := []svc.Spec{
		{Name: "missing"}, {Name: "masked"}, haunted, owned("gone"), withFile(svc.File{Path: sitePath, Group: "ghost"}),
	}
	calls, files := len(b.Calls()), len(b.Files())
	for _, run := range []runFunc{b.Plan, b.Ensure} {
		_, err := run(t.Context(), specs...)
		b.wantError(err, "missing: not installed", "masked: masked", `haunted: no such user: "ghost"`, "gone: no such executable", "no such group")
	}
	b.want(fmt.Sprint(len(b.Calls()), len(b.Files())), fmt.Sprint(calls, files))
}

func TestSecretsStayOutOfReportsAndReadableFiles(t *testing.T) {
	b := newBench(t)
	source := filepath.Join(t.TempDir(), "source")
	if err := os.WriteFile(source, []byte("password: from-source"), 0o600); err != nil {
		t.Fatal(err)
	}
	spec := owned("agent")
	spec.EnvFile = "/etc/agent.env"
	var reports []any
	for _, token := range []string{"first-token", "second-token"} {
		spec.Files = []svc.File{{Path: spec.EnvFile, Content: "TOKEN=" + token + "\n"}, {Path: "/etc/agent.conf", Source: source}}
		report, err := b.Ensure(t.Context(), spec)
		reports = append(reports, report, err)
		b.Inject("agent", fake.Fault{
			CrashAfter: time.Millisecond, Log: "\x1b[2Jrefused second-token, first-token, from-source", IfFile: spec.EnvFile, Contains: "second",
		})
	}
	b.Inject("agent", fake.Fault{StartFails: true, Log: "first-token"})
	reports = append(reports, b.Service("agent").Restart(t.Context())) // by its name alone
	visible := fmt.Sprint(reports...)
	for _, path := range b.Files() {
		if file := b.file(path); !file.Private {
			visible += string(file.Data)
		}
	}
	if strings.Contains(visible, "-token") || strings.Contains(visible, "from-source") || !strings.Contains(visible, `\x1b[2Jrefused [hidden], [hidden], [hidden]`) {
		t.Errorf("visible: %s", visible)
	}
	if records := b.content("/var/lib/svckit/fake/records.json"); strings.Count(records, "hmac:") != 2 {
		t.Errorf("the digests of private files are not keyed: %s", records)
	}
}

func TestDamagedStateIsAnErrorThatNamesTheFile(t *testing.T) {
	for _, name := range []string{"records.json", "journal.json", "originals.json", "key.json"} {
		for content, want := range map[string]string{
			"": "damaged", `{"version":1,"da`: "damaged", "{}": "damaged", `{"version":1,"data":7}`: "damaged",
			`{"version":2,"data":7}`: "format version 2",
		} {
			b := newBench(t, "web")
			b.ensure(withFile(svc.File{Path: sitePath, Content: "one", Mode: 0o600}))
			path := "/var/lib/svckit/fake/" + name
			b.WriteFile(path, content)
			_, err := b.Ensure(t.Context(), withFile(svc.File{Path: sitePath, Content: "two"}))
			b.wantError(err, path, want)
			b.want(b.content(sitePath)+b.content(path), "one"+content)
		}
	}
}

// faultyDisk refuses the write numbered full, and all later ones if it stays full.
type faultyDisk struct {
	*fake.Backend
	driver.FS
	full, writes int
	staysFull    bool
}

var errDiskFull = errors.New("no space left on device")

func (d *faultyDisk) Traits() driver.Traits {
	traits := d.Backend.Traits()
	d.FS, traits.Host.FS = traits.Host.FS, d
	return traits
}

func (d *faultyDisk) Write(files []driver.File) []error {
	errs := make([]error, len(files))
	for i, file := range files {
		if d.writes++; file.Type != driver.Absent && (d.writes == d.full || d.staysFull && d.writes > d.full) {
			errs[i] = errDiskFull
		} else {
			errs[i] = d.FS.Write(files[i : i+1])[0]
		}
	}
	return errs
}

func TestFullDiskAtAnyWriteLosesNothing(t *testing.T) {
	spec := func(version string) svc.Spec {
		spec := workers(3, version)
		spec.Definition = owned("work", version).Definition
		return spec
	}
	for _, staysFull := range []bool{false, true} {
		for full := 1; ; full++ {
			b := newBench(t)
			b.ensure(spec("one"))
			before, disk := b.pids(), &faultyDisk{Backend: b.Backend, full: full, staysFull: staysFull}
			_, err := svc.New(disk).Ensure(t.Context(), spec("two"))
			if disk.writes < full {
				break
			}
			if err != nil && !errors.Is(err, errDiskFull) || len(b.pids()) != 3 {
				t.Fatalf("write %d: got %v with %d running", full, err, len(b.pids()))
			}
			b.ensure(spec("two"))
			for _, process := range b.Processes() {
				if process.PID == before[process.Name] || process.Argv[1] != "two" {
					t.Fatalf("write %d: %+v is stale", full, process)
				}
			}
		}
	}
}

func TestRemoveFinishesForAServiceThatNeedsOurFile(t *testing.T) {
	b := newBench(t)
	b.Add("web", "/bin/web")
	b.Program("/bin/web", func([]string) fake.Fault { return fake.Fault{StartFails: b.content(sitePath) == "(absent)"} })
	spec := withFile(svc.File{Path: sitePath, Content: "ours"})
	b.ensure(spec)
	spec.Files[0] = svc.File{Path: sitePath, Source: filepath.Join(t.TempDir(), "gone")}
	report, err := b.Remove(t.Context(), spec)
	b.want(fmt.Sprint(summary(report), err, b.content(sitePath)), "web[write restart stop disable]<nil>(absent)")
}

func TestManifestsThatShareATemplateKeepTheirOwnInstances(t *testing.T) {
	b := newBench(t, "work")
	ours, theirs := svc.Spec{Name: "work", Instances: []string{"a"}}, svc.Spec{Name: "work", Instances: []string{"b"}}
	b.ensure(ours, theirs)
	report, _ := b.Remove(t.Context(), ours)
	b.want(summary(report), "work@a[stop remove]")

	// A named owner takes over from the default one, and keeps what it has.
	theirs.Prune = svc.PruneOwned
	for _, theirs.Owner = range []string{"first", "latecomer"} {
		b.ensure(theirs)
	}
	theirs.Instances = []string{}
	b.want(b.ensure(theirs), "")
	theirs.Owner = "first"
	b.want(b.ensure(theirs), "work@b[stop remove]")
}
