package svctest

import (
	"context"
	"errors"
	"slices"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

var changeScenarios = []scenario{
	{"a changed definition restarts", changedDefinition},
	{"a changed file restarts, and the original comes back", changedFile},
	{"a watched file restarts only what runs", watchedFile},
	{"a change can reload instead", reloadOnChange},
	{"an interrupted change is finished", interruptedChange},
	{"a bad file stops at one instance", badFile},
	{"a bad definition stops at one instance", badDefinition},
	{"prune removes only its own", prune},
}

func changedDefinition(s *suite) {
	s.ensure(s.daemon("svctest_a", "one"))
	spec := s.daemon("svctest_a", "two")
	s.ensure(spec)
	if argv, _ := s.launchOf(s.want(spec.Name, svc.Running, true).PID); !slices.Equal(argv, spec.Exec) {
		s.Errorf("the daemon runs as %q", argv)
	}
}

func changedFile(s *suite) {
	const name = "svctest_theirs"
	config := s.path("config")
	s.write(config, "theirs", 0o640)
	s.install(name)
	s.ensure(svc.Spec{Name: name})
	runs := []string{s.status(name).RunID}

	spec := svc.Spec{Name: name}
	for _, content := range []string{"one", "two"} {
		spec.Files = []svc.File{{Path: config, Content: content}}
		s.ensure(spec)
		s.wantContent(config, content)
		runs = append(runs, s.want(name, svc.Running, true).RunID)
	}
	_, err := s.manager.Remove(s.Context(), spec)
	s.must(err)
	s.wantContent(config, "theirs")
	runs = append(runs, s.want(name, svc.Running, true).RunID)
	if len(slices.Compact(runs)) != 4 || s.read(config).Mode != 0o640 {
		s.Errorf("the runs were %q, and the mode is %v", runs, s.read(config).Mode)
	}
}

func watchedFile(s *suite) {
	spec := s.daemon("svctest_a")
	spec.RestartOn = []string{s.path("cert")}
	s.write(s.path("cert"), "one", 0o600)
	s.ensure(spec)
	run := s.status(spec.Name).RunID

	s.write(s.path("cert"), "two", 0o600)
	report, err := s.manager.Status(s.Context(), svc.Spec{Name: spec.Name})
	if err != nil || !report.Services[0].PendingRestart {
		s.Errorf("the status shows no pending restart: %+v, %v", report, err)
	}
	s.ensure(spec)
	if s.want(spec.Name, svc.Running, true).RunID == run {
		s.Error("the service was not restarted")
	}

	s.must(s.manager.Service(spec.Name).Stop(s.Context()))
	s.write(s.path("cert"), "three", 0o600)
	spec.State = svc.Keep
	s.ensure(spec)
	s.want(spec.Name, svc.Stopped, true)
}

func reloadOnChange(s *suite) {
	spec := s.daemon("svctest_a")
	spec.ReloadOnChange, spec.Files = true, []svc.File{{Path: s.path("config"), Content: "one"}}
	if s.lacks(Reload) {
		s.refused(svc.ErrUnsupported, spec)
		return
	}
	s.ensure(spec)
	before := s.status(spec.Name)
	s.launchOf(before.PID) // by then it can take a SIGHUP
	spec.Files = []svc.File{{Path: s.path("config"), Content: "two"}}
	report := s.ensure(spec)
	if !slices.Contains(report.Services[0].Actions, svc.ActionReload) || s.status(spec.Name).RunID != before.RunID {
		s.Errorf("want a reload and the same run, got %s", actions(report))
	}
}

// configured is a set of four that crashes on a config with the word "bad".
func (s *suite) configured(content string) svc.Spec {
	spec := s.set("svctest_t", []string{"a", "b", "c", "d"}, "--config="+s.path("config"))
	spec.Files, spec.Batch = []svc.File{{Path: s.path("config"), Content: content}}, svc.Batch{Count: 2}
	return spec
}

func interruptedChange(s *suite) {
	s.ensure(s.configured("one"))
	spec := s.configured("two")
	before := s.runs(spec)

	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	restarts := 0
	interrupted := svc.New(s.Backend, svc.WithStateDir(s.path("state")), svc.WithSettle(0), svc.WithProgress(func(p svc.Progress) {
		if p.Step == string(svc.ActionRestart) {
			if restarts++; restarts == 2 {
				cancel()
			}
		}
	}))
	if report, err := interrupted.Ensure(ctx, spec); !errors.Is(err, context.Canceled) || report.Services[0].Err != nil || report.Services[3].Err == nil {
		s.Fatalf("the interrupted run gave %v and %+v", err, report)
	}
	canary := s.status(spec.Name + "@a").RunID
	_, err := s.try(spec)
	s.must(err)
	if after := s.runs(spec); len(differing(before, after)) != 4 || after[0] != canary {
		s.Errorf("the runs went from %q to %q; the first batch had ended on %q", before, after, canary)
	}
}

func badFile(s *suite) {
	s.badChange(s.configured("good"), s.configured("bad"))
	s.wantContent(s.path("config"), "good")
}

func badDefinition(s *suite) {
	ids := []string{"a", "b", "c"}
	s.badChange(s.set("svctest_t", ids), s.set("svctest_t", ids, "--crash"))
}

func (s *suite) badChange(good, bad svc.Spec) {
	s.Helper()
	s.ensure(good)
	bad.Settle = new(crashSettle)
	for range 2 {
		before := s.runs(good)
		report, err := s.try(bad)
		if !errors.Is(report.Services[0].Err, svc.ErrNotRunning) {
			s.Fatalf("the bad change gave %v", err)
		}
		s.wantCause(report.Services[0])
		if disturbed := differing(before, s.runs(good)); !slices.Equal(disturbed, []int{0}) {
			s.Fatalf("the instances %v were disturbed, want only the first", disturbed)
		}
	}
	if report := s.ensure(good); report.Changed() {
		s.Errorf("after the rollback, the good spec gave %s", actions(report))
	}
}

func prune(s *suite) {
	theirs := s.set("svctest_t", []string{"theirs"})
	theirs.Owner = "them"
	s.ensure(theirs)
	ours := s.set(theirs.Name, []string{"a", "b", "c"})
	ours.Prune, ours.Files = svc.PruneOwned, []svc.File{{Path: s.path("conf/{instance}/config"), Content: "{instance}"}}
	s.ensure(ours)
	s.wantContent(s.path("conf/b/config"), "b")

	ours.Instances = []string{"a"}
	before := s.runs(ours)
	if report := s.ensure(ours); !slices.Equal(report.Unmanaged, []string{"svctest_t@theirs"}) {
		s.Errorf("unmanaged: %q", report.Unmanaged)
	}
	if status := s.status("svctest_t@b"); status.Active || status.Enabled || s.read(s.path("conf/b")).Type != driver.Absent {
		s.Errorf("the pruned instance or its directory is left: %+v", status)
	}
	if !slices.Equal(before, s.runs(ours)) {
		s.Error("pruning restarted an instance that stays")
	}

	ours.Instances = []string{}
	s.ensure(ours)
	s.want("svctest_t@theirs", svc.Running, true)
	if s.read(s.path("conf")).Type != driver.Absent {
		s.Error("a directory that svckit made is left")
	}
}
