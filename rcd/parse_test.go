package rcd

import (
	"maps"
	"runtime"
	"strings"
	"testing"

	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

func TestParseProcesses(t *testing.T) {
	for _, c := range []struct{ program, shown, want string }{
		{"init", "/sbin/init", "/sbin/init"},
		{"sshd", "sshd: /usr/sbin/sshd [listener] 0 of 10-100 startups (sshd)", "sshd: /usr/sbin/sshd [listener] 0 of 10-100 startups"},
		{"w", "/bin/w --id a (w)", "/bin/w --id a (w)"},
		{"w/main", "/bin/w -x (w/main)", "/bin/w -x"},
		{"my w", "/bin/my w -x (my w)", "/bin/my w -x"},
		{"w", `/bin/w a\\n\tb\n\^A\^? n\M-C\M-) \M-C\240 \M-b\M^B\M-,`, "/bin/w a\\n\tb\n\x01\x7f né à €"},
	} {
		got, ok := parseOpenBSD(c.program + "     42     1    42      3 Sat Jan  4 05:06:07 2025     " + c.shown)
		if !ok || got.command != c.want || got.pid != 42 || got.rtable != "3" || got.started.Unix() != 1735967167 {
			t.Errorf("%q gave %+v", c.shown, got)
		}
	}
	if got, ok := parseOpenBSD("zombie 7 1 7 0 -    (zombie)"); ok {
		t.Errorf("a zombie gave %+v", got)
	}
}

func FuzzParseProcesses(f *testing.F) {
	f.Add(`a\M-\^\0\`)
	f.Add("x (")
	f.Fuzz(func(t *testing.T, command string) {
		if got, ok := parseOpenBSD("w 2 1 2 0 Sat Jan  4 05:06:07 2025 " + command); !ok || got.pid != 2 {
			t.Errorf("%q gave %+v", command, got)
		}
	})
}

func FuzzLocalConfChangesOnlyItsKey(f *testing.F) {
	for _, seed := range []string{"", "a_flags=1", "# note\n A_FLAGS = '1' # why\nb_flags=2\na_flags=3\n", "#svckit:a_flags=4\n=\n\r\n", "a_flags=\"\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		conf := parseLocal(driver.File{Data: []byte(text)})
		if string(conf.bytes()) != text {
			t.Fatalf("%q became %q without an edit", text, conf.bytes())
		}
		want := rcconf.Parse(text)
		want["a_flags"] = "-x y"
		conf.set("a_flags", "-x y")
		if got := rcconf.Parse(string(conf.bytes())); !maps.Equal(got, want) {
			t.Errorf("%q became %q", text, conf.bytes())
		}
		for line := range strings.Lines(text) {
			if !strings.Contains(strings.ToLower(line), "a_flags") && !strings.Contains(string(conf.bytes()), line) {
				t.Errorf("%q lost %q", text, line)
			}
		}
	})
}

func TestLogFile(t *testing.T) {
	const conf = "*.notice;auth,mail.none\t/var/log/messages\n#daemon.* /var/log/old\ndaemon.info /var/log/daemon\n" +
		"local0.* @loghost\n!!worker\n*.* /var/log/worker\n!*\nmail.info /var/log/maillog\n"
	for _, c := range []struct{ priority, tag, want string }{
		{"daemon.info", "a", "/var/log/daemon"},
		{"daemon.err", "a", "/var/log/daemon"},
		{"daemon.debug", "a", ""},
		{"local0.err", "a", "/var/log/messages"},
		{"auth.err", "a", ""},
		{"mail.info", "a", "/var/log/maillog"},
		{"daemon.info", "worker", "/var/log/worker"},
	} {
		if got := logFile(conf, c.priority, []string{c.tag}); got != c.want {
			t.Errorf("%s of %s: got %q, want %q", c.priority, c.tag, got, c.want)
		}
	}
}

func TestSlowStartsDoNotShareAProcessor(t *testing.T) {
	long := &tree{values: rcconf.Values{"pkg_scripts": strings.Repeat("other ", 200)}}
	if got := long.pool(driver.Restart); got > runtime.NumCPU() {
		t.Errorf("%d restarts at once", got)
	}
	if stops, starts := long.pool(driver.Stop), new(tree).pool(driver.Start); stops != workers || starts != workers {
		t.Errorf("%d stops, and %d quick starts at once", stops, starts)
	}
}
