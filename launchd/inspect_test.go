//go:build unix

package launchd_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/svckit/svckit/launchd"
	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func TestLoadedWithoutAProcess(t *testing.T) {
	onFailure := keys{"SuccessfulExit": false}
	onEveryMac(t, func(_ *testing.T, m *mac) {
		never := owned("ours-never-restarted", finisher)
		never.Restart = driver.RestartNever
		cases := []struct {
			unit driver.Unit
			want string
		}{
			{m.install("timer", keys{"StartInterval": 60}, steady), "idle active"},
			{m.install("mach", keys{"MachServices": keys{"a": true}}, steady), "idle active"},
			{m.install("timer-that-failed", keys{"StartInterval": 60, "RunAtLoad": true}, crasher), "idle active"},
			{m.install("path-unmet", keys{"KeepAlive": keys{"PathState": keys{"/nowhere": true}}}, steady), "idle active"},
			{m.install("path-met", keys{"KeepAlive": keys{"PathState": keys{steady: true}}}, crasher), "failed active"},
			{m.install("finished", keys{"RunAtLoad": true}, finisher), "idle active"},
			{m.install("crashed-once", keys{"RunAtLoad": true}, crasher), "failed"},
			{m.daemon("crash-loop", crasher), "failed active"},
			{m.daemon("clean-exit-loop", finisher), "failed active"},
			{m.install("old-spelling", keys{"OnDemand": false}, finisher), "failed active"},
			{m.install("retried", keys{"KeepAlive": onFailure}, crasher), "failed active"},
			{m.install("daemon-that-quit", keys{"KeepAlive": onFailure}, finisher), "stopped"},
			{m.define(owned("ours-that-quit", finisher)), "stopped"},
			{m.define(never), "stopped"},
		}
		for _, c := range cases {
			m.do(driver.Start, c.unit)
			m.Advance(time.Second)
			m.expect(c.unit, c.want)
		}
	})
}

func TestCrashLoopShowsEvenWhenCaughtWithAPid(t *testing.T) {
	onEveryMac(t, func(t *testing.T, m *mac) {
		loop := m.daemon("loop", crasher)
		m.do(driver.Start, loop)
		m.Advance(time.Second)
		if exit := m.expect(loop, "failed active").Exit; exit == nil || exit.Code != 3 {
			t.Errorf("it ended with %v", exit)
		}
		for m.Job("loop").PID == 0 {
			m.Advance(100 * time.Millisecond)
		}
		if status := m.expect(loop, "running active"); status.Restarts == 0 || m.Now().Sub(status.Since) > 2*time.Second {
			t.Errorf("nothing gives it away: %+v", status)
		}
	})
}

func TestJobThatOnceFailedIsRunningAndShowsItsAge(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", steady)
	m.do(driver.Start, agent)
	m.Kill(m.Job("agent").PID)
	m.Advance(time.Hour)
	m.ResetCalls()
	if status := m.expect(agent, "running active"); m.Now().Sub(status.Since) < 59*time.Minute {
		t.Errorf("it runs since %v", status.Since)
	}
	if calls := m.Calls(); len(calls) != 1 {
		t.Errorf("calls: %q", calls)
	}
}

// reworded is a launchctl that shows what the simulator has no way to bring about.
type reworded struct {
	driver.Runner
	from, to string
}

func (r reworded) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	out, err := r.Runner.Run(ctx, argv...)
	out.Stdout = strings.ReplaceAll(out.Stdout, r.from, r.to)
	return out, err
}

func TestOnDemandJobInACrashLoop(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	helper := m.install("helper", keys{"MachServices": keys{"helper": true}, "RunAtLoad": true}, crasher)
	m.do(driver.Start, helper)
	m.Advance(time.Second)
	m.use(reworded{m.Sim, "state = not running", "state = spawn scheduled"}) // a client is waiting
	m.expect(helper, "failed active")
}

func TestJobThatAnAppSubmitted(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	helper := m.daemon("helper", steady)
	m.do(driver.Start, helper)
	path := m.status(helper).Source
	m.must(os.Remove(m.Path(path)))
	if m.expect(helper, "running active").Installed {
		t.Error("a job whose plist has gone is installed")
	}
	m.use(reworded{m.Sim, path, "(submitted by smd.321)"})
	m.expectNoChange(svc.Spec{Name: "helper"})
}

func TestRunIDIsNotReusedAfterABoot(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", steady)
	m.must(m.Reboot())
	before := m.status(agent)
	m.must(m.Reboot())
	if after := m.status(agent); after.PID != before.PID || after.RunID == before.RunID {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

func TestJobIsFoundByLabelAmongUnreadableFiles(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	const dir = "/Library/LaunchDaemons/"
	m.install("zz-file", keys{"Label": "the.label", "KeepAlive": true}, steady)
	m.install("the.label", keys{"Label": "impostor"}, steady)
	m.must(m.WriteFile(dir+"broken.plist", []byte("<plist><dict>the.label"), 0o644))
	m.must(m.WriteFile(dir+"empty.plist", nil, 0o644))
	m.must(os.Mkdir(m.Path(dir+"directory.plist"), 0o755))
	m.must(os.Symlink("loop.plist", m.Path(dir+"loop.plist")))
	m.must(syscall.Mkfifo(m.Path(dir+"pipe.plist"), 0o644))

	// The names that come late in a batch are looked up in an index.
	var units []driver.Unit
	for _, name := range slices.Concat([]string{"the.label", "zz-file"}, numbered(10), []string{"the.label", "zz-file.plist"}) {
		units = append(units, driver.Unit{Name: name})
	}
	statuses, err := m.backend.Inspect(t.Context(), units, driver.Brief)
	m.must(err)
	for i, status := range statuses {
		found := status.ID == "the.label" && status.Source == dir+"zz-file.plist"
		if found == strings.HasPrefix(units[i].Name, "n") {
			t.Errorf("%s: %+v", units[i], status)
		}
	}
	if source := m.status(owned("impostor", steady)).Source; source != dir+"the.label.plist" {
		t.Errorf("a definition of ours would not see that it shadows %q", source)
	}
}

func TestLinkedPlist(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.daemon("agent", steady)
	path := m.Path(m.status(agent).Source)
	m.must(os.Rename(path, m.Path("/opt/agent.plist")))
	m.must(os.Symlink("/opt/agent.plist", path))
	m.do(driver.Start, agent)
	m.expect(agent, "running active")
}

func TestSaltNames(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	m.daemon("com.saltstack.salt.master", steady)
	m.install("com.saltstack.salt.minion", keys{"Label": "salt-minion"}, steady) // as older packages have it
	for name, want := range map[string]string{"salt-master": "com.saltstack.salt.master", "salt-minion": "salt-minion"} {
		unit := driver.Unit{Name: name}
		if id, status := m.render(unit).ID, m.status(unit); id != want || status.ID != want || !status.Installed {
			t.Errorf("%s is %s, %+v", name, id, status)
		}
	}
}

func TestEnvironmentStaysOutOfErrorsAndDetails(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	agent := m.install("agent", keys{"KeepAlive": true, "EnvironmentVariables": keys{"TOKEN": "hunter2"}}, crasher)
	m.do(driver.Start, agent)
	m.Advance(time.Second)
	said := m.status(agent).Detail
	for _, secret := range []string{"<string>&hunter2;</string>", "<integer>hunter2</integer>", "<hunter2/>"} {
		m.must(m.WriteFile("/Library/LaunchDaemons/agent.plist", []byte("<plist><dict><key>A</key>"+secret+"</dict></plist>"), 0o644))
		said += m.try(driver.Restart, agent).Error() + m.status(agent).Detail
	}
	unit := owned("ours", steady)
	unit.Env = map[string]string{"TOKEN": "hunter2\x01"}
	if said += m.render(unit).Err.Error(); strings.Contains(said, "hunter2") {
		t.Error(said)
	}
}

func (m *mac) logs(unit driver.Unit, n int) (lines []string, err error) {
	for line, err := range m.backend.Logs(m.t.Context(), unit, driver.LogOptions{Lines: n}) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func TestOurJobsHaveAPrivateLog(t *testing.T) {
	m := newMac(t, launchdsim.Options{Quirks: launchdsim.Quirks{LogsOpenAsUser: true}})
	unit := owned("worker", steady)
	unit.User = "nobody"
	m.do(driver.Start, m.define(unit))
	if lines, err := m.logs(driver.Unit{Name: "worker"}, 5); err != nil || !slices.Equal(lines, []string{"up"}) {
		t.Errorf("%q, %v", lines, err)
	}
	host := m.backend.Traits().Host
	files, _ := host.FS.Read([]string{"/var/log/svckit-worker.log"})
	nobody, err := host.Lookup.User("nobody")
	m.must(err)
	if log := files[0]; log.Mode != 0o600 || os.Geteuid() == 0 && log.Owner.UID != nobody {
		t.Errorf("the log has mode %v and owner %v", log.Mode, log.Owner)
	}
}

func TestLogsOfAnInstalledJob(t *testing.T) {
	m := newMac(t, launchdsim.Options{})
	m.must(m.WriteFile("/var/log/out", []byte("o1\no2\n"), 0o644))
	m.must(m.WriteFile("/var/log/err", []byte("e1\ne2\n"), 0o644))
	both := m.install("both", keys{"WorkingDirectory": "/var", "StandardOutPath": "log/out", "StandardErrorPath": "/var/log/err"}, steady)
	if lines, err := m.logs(both, 3); err != nil || !slices.Equal(lines, []string{"o2", "e1", "e2"}) {
		t.Errorf("%q, %v", lines, err)
	}
	_, err := m.logs(m.install("mute", keys{"StandardErrorPath": "/dev/null"}, steady), 3)
	expectError(t, err, driver.ErrUnsupported, "discards")
	_, err = m.logs(driver.Unit{Name: "ghost"}, 3)
	expectError(t, err, driver.ErrNotInstalled, "ghost")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var followed []string
	for line, err := range m.backend.Logs(ctx, both, driver.LogOptions{Lines: 1, Follow: true}) {
		m.must(err)
		switch followed = append(followed, line); len(followed) {
		case 2:
			m.do(driver.Start, both)
		case 3:
			cancel()
		}
	}
	if slices.Sort(followed); !slices.Equal(followed, []string{"e2", "o2", "up"}) {
		t.Errorf("followed %q", followed)
	}
}

// Apple promises to keep "list", and nothing about "print".
func TestRootManagesWithoutPrint(t *testing.T) {
	for name, answer := range map[string]driver.Output{
		"another format": {Stdout: "{}\n"},
		"a refusal":      {Stderr: "Usage: launchctl print <service-target>\n", Code: 64},
	} {
		t.Run(name, func(t *testing.T) {
			sim := launchdsim.New(t.TempDir(), launchdsim.Options{})
			if _, err := sim.Install("agent", keys{"Program": steady, "KeepAlive": true}); err != nil {
				t.Fatal(err)
			}
			if err := sim.Program(steady, nil); err != nil {
				t.Fatal(err)
			}
			runner, opts := canned{sim, map[string]driver.Output{"launchctl print system": answer}}, sim.BackendOptions()
			opts.Runner = runner
			manager := svc.New(launchd.New(opts))
			if _, err := manager.Ensure(t.Context(), svc.Spec{Name: "agent"}); err != nil || sim.Job("agent").PID == 0 {
				t.Fatalf("it did not start: %v", err)
			}

			runner.answers["launchctl list"] = driver.Output{Stdout: "{}\n"}
			if status, err := manager.Service("agent").Status(t.Context()); err == nil {
				t.Errorf("a list in another format was taken to say %s", status.State)
			}
		})
	}
}

// canned answers some commands in place of a Runner.
type canned struct {
	driver.Runner
	answers map[string]driver.Output
}

func (c canned) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	if answer, ok := c.answers[strings.Join(argv, " ")]; ok {
		return answer, nil
	}
	return c.Runner.Run(ctx, argv...)
}
