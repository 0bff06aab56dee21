package svctest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

var serviceScenarios = []scenario{
	{"a definition is installed, run and removed", lifecycle},
	{"running and enabled are separate", separateFacts},
	{"the Service methods do one thing each", serviceMethods},
	{"a missing service", missingService},
	{"someone else's service is run but never replaced", foreignService},
	{"masks", masks},
	{"a crash is a failure, and only its own", crashIsFailure},
	{"a killed service comes back", killedService},
	{"a bad request changes nothing", badRequest},
	{"arguments and environment stay text", argumentsStayText},
	{"ids stay text", idsStayText},
	{"settings are honoured or refused", settings},
	{"runs take turns", runsTakeTurns},
	{"an ended context changes nothing", endedContext},
	{"logs", logs},
}

func lifecycle(s *suite) {
	spec := s.daemon("svctest_a")
	files, err := s.manager.Render(spec)
	s.must(err)
	if !slices.ContainsFunc(files, func(file driver.File) bool { return driver.Marked(file.Data) }) {
		s.Error("no rendered file carries the mark")
	}
	if report := s.ensure(spec); !report.Changed() || report.Services[0].Status.State != svc.Running {
		s.Errorf("the first run gave %+v", report)
	}
	s.want(spec.Name, svc.Running, true)

	_, err = s.manager.Remove(s.Context(), spec)
	s.must(err)
	s.want(spec.Name, svc.NotInstalled, false)
	for _, file := range files {
		if driver.Marked(file.Data) && s.read(file.Path).Type != driver.Absent {
			s.Errorf("%s is left after the removal", file.Path)
		}
	}
	s.unchanging("a second removal", func() error {
		_, err := s.manager.Remove(s.Context(), spec)
		return err
	})
}

func separateFacts(s *suite) {
	spec := s.daemon("svctest_a")
	spec.Enabled = svc.Off
	s.ensure(spec)
	run := s.want(spec.Name, svc.Running, false).RunID

	spec.State, spec.Enabled = svc.Keep, svc.On
	if !s.traits.Boots {
		s.refused(svc.ErrUnsupported, spec)
		return
	}
	s.ensure(spec)
	if s.want(spec.Name, svc.Running, true).RunID != run {
		s.Error("enabling restarted the service")
	}
	spec.State = svc.Stopped
	s.ensure(spec)
	s.want(spec.Name, svc.Stopped, true)
	spec.Enabled = 0
	s.ensure(spec)
	s.want(spec.Name, svc.Stopped, false)
	spec.State = svc.Absent
	s.ensure(spec)
	s.want(spec.Name, svc.NotInstalled, false)
}

func serviceMethods(s *suite) {
	spec := s.daemon("svctest_a")
	spec.State, spec.Reloadable = svc.Stopped, !s.lacks(Reload)
	s.ensure(spec)
	service, ctx := s.manager.Service(spec.Name), s.Context()
	if err := service.Reload(ctx); !errors.Is(err, svc.ErrNotRunning) {
		s.Errorf("reloading a stopped service gave %v", err)
	}

	s.must(service.Start(ctx))
	first := s.want(spec.Name, svc.Running, false)
	s.launchOf(first.PID) // by then it can take a SIGHUP
	s.unchanging("a second Start", func() error { return service.Start(ctx) })
	if err := service.Reload(ctx); s.lacks(Reload) != errors.Is(err, svc.ErrUnsupported) || !s.lacks(Reload) && err != nil {
		s.Errorf("Reload gave %v", err)
	}
	if s.want(spec.Name, svc.Running, false).RunID != first.RunID {
		s.Error("Reload gave a new run")
	}
	s.must(service.Restart(ctx))
	if s.want(spec.Name, svc.Running, false).RunID == first.RunID {
		s.Error("Restart kept the run")
	}
	if s.traits.Boots {
		s.must(service.Enable(ctx))
	}
	s.must(service.Stop(ctx))
	s.want(spec.Name, svc.Stopped, true)
	s.must(service.Restart(ctx))
	s.must(service.Disable(ctx))
	s.want(spec.Name, svc.Running, false)
}

func missingService(s *suite) {
	const name = "svctest_missing"
	if _, err := s.manager.Service(name).Status(s.Context()); !errors.Is(err, svc.ErrNotInstalled) {
		s.Errorf("Status gave %v", err)
	}
	s.refused(svc.ErrNotInstalled, svc.Spec{Name: name})
	s.refused(svc.ErrNotInstalled, svc.Spec{Name: name + "@one"})
	for _, spec := range []svc.Spec{{Name: name, State: svc.Stopped}, {Name: name, State: svc.Absent}, {Name: name, IfInstalled: true}} {
		if report := s.ensure(spec); report.Changed() || spec.IfInstalled != (report.Services[0].Skipped != "") {
			s.Errorf("%+v gave %+v", spec, report)
		}
	}
}

func foreignService(s *suite) {
	const name = "svctest_theirs"
	s.install(name)
	s.want(name, svc.Stopped, false)
	s.ensure(svc.Spec{Name: name})
	run := s.want(name, svc.Running, true).RunID

	ours := s.daemon(name, "--ours")
	s.refused(svc.ErrForeign, ours)
	s.refused(svc.ErrForeign, svc.Spec{Name: name, State: svc.Absent})
	_, err := s.manager.Remove(s.Context(), ours)
	s.must(err)
	if s.want(name, svc.Running, true).RunID != run {
		s.Error("the service was disturbed")
	}
}

func masks(s *suite) {
	const name = "svctest_theirs"
	masked := svc.Spec{Name: name, State: svc.Masked}
	if !s.traits.Masks {
		s.refused(svc.ErrUnsupported, masked)
		return
	}
	s.install(name)
	s.ensure(svc.Spec{Name: name})
	s.ensure(masked)
	if !s.want(name, svc.Stopped, false).Masked {
		s.Error("it is not masked")
	}
	s.refused(svc.ErrMasked, svc.Spec{Name: name})
	s.ensure(svc.Spec{Name: name, State: svc.Stopped, Enabled: svc.AsIs, Unmask: true})
	s.want(name, svc.Stopped, false)
	s.ensure(masked)
	s.ensure(svc.Spec{Name: name, Unmask: true})
	s.want(name, svc.Running, true)
}

func crashIsFailure(s *suite) {
	crashing, healthy, later := s.daemon("svctest_a", "--crash"), s.daemon("svctest_b"), s.daemon("svctest_c")
	crashing.Settle, later.After = new(crashSettle), []string{crashing.Name}
	for range 2 {
		report, err := s.try(crashing, healthy, later)
		if !errors.Is(err, svc.ErrNotRunning) || report.Services[1].Err != nil || report.Services[2].Skipped == "" {
			s.Fatalf("got %v and %+v", err, report)
		}
		s.wantCause(report.Services[0])
	}
	s.want(healthy.Name, svc.Running, true)
	s.want(later.Name, svc.NotInstalled, false)
}

// wantCause checks that a crash of the stand-in daemon is explained.
func (s *suite) wantCause(result svc.Result) {
	s.Helper()
	if !s.lacks(ExitStatus) && !strings.Contains(result.Err.Error(), "exit status 3") {
		s.Errorf("the failure lacks the exit status: %v", result.Err)
	}
	if !s.lacks(Logs) && !strings.Contains(strings.Join(result.Log, "\n"), "cannot go on") {
		s.Errorf("the failure lacks the log line: %q", result.Log)
	}
}

func killedService(s *suite) {
	spec := s.daemon("svctest_a")
	if !s.lacks(RestartPolicy) {
		spec.Restart = svc.RestartNever
	}
	s.ensure(spec)
	first := s.want(spec.Name, svc.Running, true)
	s.kill(first.PID)
	s.eventually("the service is down", func() bool { return s.status(spec.Name).State != svc.Running })
	s.ensure(spec)
	if s.want(spec.Name, svc.Running, true).RunID == first.RunID {
		s.Error("the new process has the old run id")
	}
}

func badRequest(s *suite) {
	good, other := s.daemon("svctest_a"), s.daemon("svctest_b")
	for _, name := range []string{"", "../svctest", "svctest/x", "-svctest", "svctest x", "svctest\nx", "svctest@", good.Name} {
		other.Name = name
		s.refused(svc.ErrInvalid, good, other)
	}
	s.refused(svc.ErrInvalid, good, s.daemon("svctest_b", "a\x00b"))
	s.want(good.Name, svc.NotInstalled, false)
}

var awkward = []string{
	"", " ", "a  b", "%h", "100%", "$HOME", "${PATH}", "$(id)", "`id`", `"`, "it's", `\`, `a\tb`, "a\nb", "a\tb",
	";", "a#b", "-x", "*", "a+b", "(", "<&>", "größe", "日本語", "007",
}

// carried reports whether a backend took spec. It may refuse, but only whole.
func (s *suite) carried(spec svc.Spec) bool {
	s.Helper()
	_, err := s.manager.Plan(s.Context(), spec)
	if errors.Is(err, svc.ErrInvalid) {
		s.Logf("refused: %v", err)
		s.refused(svc.ErrInvalid, spec)
		return false
	}
	s.must(err)
	return true
}

func argumentsStayText(s *suite) {
	spec := s.daemon("svctest_a", "plain")
	for i, text := range awkward {
		if s.carried(s.daemon(spec.Name, text)) {
			spec.Exec = append(spec.Exec, text)
		}
		name, probe := "SVCTEST_"+string(rune('A'+i)), s.daemon(spec.Name)
		probe.Env = map[string]string{name: text}
		if !s.lacks(Env) && s.carried(probe) {
			if spec.Env == nil {
				spec.Env = map[string]string{}
			}
			spec.Env[name] = text
		}
	}
	s.ensure(spec)
	argv, env := s.launchOf(s.want(spec.Name, svc.Running, true).PID)
	if !slices.Equal(argv, spec.Exec) {
		s.Errorf("the daemon got\n%q\nwant\n%q", argv, spec.Exec)
	}
	for name, value := range spec.Env {
		if !slices.Contains(env, name+"="+value) {
			s.Errorf("the daemon's environment lacks %s=%q", name, value)
		}
	}
}

func idsStayText(s *suite) {
	spec := s.set("svctest_t", []string{"plain"})
	for _, id := range slices.Concat([]string{"edge-1", "edge_1", "edge-10", "a.b", "aXb", "db.socket", "a/b", "a-b", "a@b", ".."}, awkward[1:]) {
		if s.carried(s.set(spec.Name, []string{id})) {
			spec.Instances = append(spec.Instances, id)
		}
	}
	for i, result := range s.ensure(spec).Services {
		want := "--id=" + spec.Instances[i]
		if argv, _ := s.launchOf(s.want(result.Name, svc.Running, true).PID); argv[len(argv)-1] != want {
			s.Errorf("the daemon got %q, want %q", argv[len(argv)-1], want)
		}
	}

	// Acting on one instance leaves those with like ids alone.
	before := s.runs(spec)
	for i := range min(len(before), 6) {
		s.must(s.manager.Service(spec.Name + "@" + spec.Instances[i]).Restart(s.Context()))
		after := s.runs(spec)
		if changed := differing(before, after); !slices.Equal(changed, []int{i}) {
			s.Errorf("restarting %q gave new runs to the instances %v", spec.Instances[i], changed)
		}
		before = after
	}
}

func differing(before, after []string) (indexes []int) {
	for i := range before {
		if before[i] != after[i] {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func settings(s *suite) {
	s.write(s.path("env"), "SVCTEST_SECRET=from the file\n", 0o600)
	all := s.daemon("svctest_a")
	for feature, set := range map[Feature]func(*svc.Definition){
		Env:           func(d *svc.Definition) { d.Env = map[string]string{"SVCTEST": "1"} },
		EnvFile:       func(d *svc.Definition) { d.EnvFile = s.path("env") },
		Dir:           func(d *svc.Definition) { d.Dir = s.Dir },
		RestartPolicy: func(d *svc.Definition) { d.Restart = svc.RestartAlways },
		StopTimeout:   func(d *svc.Definition) { d.StopTimeout = 7 * time.Second },
		OpenFiles:     func(d *svc.Definition) { d.OpenFiles = 512 },
	} {
		if !s.lacks(feature) {
			set(&all.Definition)
			continue
		}
		spec := s.daemon(all.Name)
		set(&spec.Definition)
		s.refused(svc.ErrUnsupported, spec)
	}
	s.ensure(all)
	_, env := s.launchOf(s.want(all.Name, svc.Running, true).PID)
	if !s.lacks(EnvFile) && !slices.Contains(env, "SVCTEST_SECRET=from the file") {
		s.Error("the daemon's environment lacks what its file sets")
	}
	s.must(s.manager.Service(all.Name).Stop(s.Context()))
	s.must(s.traits.Host.Clock.Sleep(s.Context(), crashSettle))
	s.want(all.Name, svc.Stopped, true)
}

func runsTakeTurns(s *suite) {
	spec := s.set("svctest_t", []string{"a", "b", "c"})
	s.used = append(s.used, spec)
	reports, errs := make([]svc.Report, 8), make([]error, 8)
	var runs sync.WaitGroup
	for i := range reports {
		runs.Go(func() { reports[i], errs[i] = s.manager.Ensure(s.Context(), spec) })
	}
	runs.Wait()
	s.must(errors.Join(errs...))
	if changed := slices.DeleteFunc(reports, func(r svc.Report) bool { return !r.Changed() }); len(changed) != 1 {
		s.Errorf("%d of the runs changed something, want 1", len(changed))
	}
	s.runs(spec)
}

func endedContext(s *suite) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	s.unchanging("a cancelled run", func() error {
		if _, err := s.manager.Ensure(ctx, s.daemon("svctest_a")); !errors.Is(err, context.Canceled) {
			s.Errorf("got %v", err)
		}
		return nil
	})
}

func logs(s *suite) {
	spec := s.daemon("svctest_a")
	s.ensure(spec)
	s.eventually("the log has the daemon's line", func() bool {
		for line, err := range s.manager.Logs(s.Context(), spec.Name, svc.LogOptions{Lines: 10}) {
			if s.lacks(Logs) && errors.Is(err, svc.ErrUnsupported) || strings.Contains(line, "daemon is up") {
				return true
			}
			s.must(err)
		}
		return false
	})
}
