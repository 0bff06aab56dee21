//go:build unix

package launchdsim_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc/driver"
)

type session struct {
	*launchdsim.Sim
	t *testing.T
}

// newSession installs one KeepAlive job, whose program behaves as given.
func newSession(t *testing.T, opts launchdsim.Options, label string, behavior launchdsim.Behavior) (s session, plist string) {
	s = session{launchdsim.New(t.TempDir(), opts), t}
	plist, err := s.Install(label, map[string]any{"Program": "/bin/a", "KeepAlive": true})
	if err := errors.Join(err, s.Program("/bin/a", func(launchdsim.Process) launchdsim.Behavior { return behavior })); err != nil {
		t.Fatal(err)
	}
	return s, plist
}

func (s session) launchctl(line string) driver.Output {
	s.t.Helper()
	out, err := s.Run(s.t.Context(), append([]string{"launchctl"}, strings.Fields(line)...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

func (s session) expect(line string, code int, text string) {
	s.t.Helper()
	if out := s.launchctl(line); out.Code != code || !strings.Contains(out.Stdout+out.Stderr, text) {
		s.t.Errorf("launchctl %s: got %+v, want %d with %q", line, out, code, text)
	}
}

func TestErrorsAreTheRecordedOnes(t *testing.T) {
	type opts = launchdsim.Options
	const load = "bootstrap system PLIST"
	for name, c := range map[string]struct {
		opts     opts
		label    string
		commands string
		code     int
	}{
		"bootout-in-progress-36":   {opts{Dialect: launchdsim.Legacy}, "com.saltstack.salt.master", load + "; bootout system/com.saltstack.salt.master", 36},
		"bootout-not-loaded-3":     {opts{}, "a", "bootout system/a", 3},
		"bootout-not-root-1":       {opts{Unprivileged: true}, "a", "bootout system/a", 1},
		"bootstrap-5-root":         {opts{}, "a", load + ";" + load, 5},
		"bootstrap-5-user":         {opts{User: true}, "a", "bootstrap user/501 PLIST", 5},
		"bootstrap-disabled-119":   {opts{Dialect: launchdsim.Ventura}, "org.nixos.darwin-store", "disable system/org.nixos.darwin-store;" + load, 119},
		"bootstrap-no-gui-125":     {opts{User: true, NoGUI: true}, "a", "bootstrap gui/501 PLIST", 125},
		"kickstart-not-loaded-113": {opts{User: true}, "a", "kickstart gui/501/edgedb-server-authub", 113},
		"print-no-domain-112":      {opts{}, "a", "print gui/999999/a", 112},
		"print-no-service-113":     {opts{User: true}, "a", "print gui/501/ai.traycer.host", 113},
		"print-no-service-system":  {opts{}, "a", "print system/ch.shiftcrypto.bitboxbridge", 113},
	} {
		want, err := os.ReadFile(filepath.Join(testenv.Corpus(t), "launchd", "outputs", "err-"+name+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		s, plist := newSession(t, c.opts, c.label, launchdsim.Behavior{})
		var out driver.Output
		for line := range strings.SplitSeq(c.commands, ";") {
			out = s.launchctl(strings.ReplaceAll(line, "PLIST", plist))
			s.Advance(time.Second)
		}
		if out.Code != c.code || out.Stderr != string(want) {
			t.Errorf("%s: got %+v, want %d with %q", name, out, c.code, want)
		}
	}
}

func TestBootoutReturnsBeforeTheJobHasGone(t *testing.T) {
	s, plist := newSession(t, launchdsim.Options{}, "a", launchdsim.Behavior{IgnoresTerm: true})
	s.expect("bootstrap system "+plist, 0, "")
	s.Advance(time.Second)
	s.expect("bootout system/a", 0, "")
	s.Advance(4 * time.Second)
	s.expect("print system/a", 0, "state = SIGTERMed")
	s.expect("bootstrap system "+plist, 5, "Input/output error")
	s.expect("kickstart system/a", 37, "")
	s.Advance(time.Second)
	s.expect("print system/a", 113, "")
}

func TestRespawnsAreThrottled(t *testing.T) {
	s, plist := newSession(t, launchdsim.Options{}, "a", launchdsim.Behavior{Exits: true, Code: 2})
	s.expect("bootstrap system "+plist, 0, "")
	s.Advance(21 * time.Second)
	s.expect("print system/a", 0, "state = spawn scheduled")
	s.expect("print system/a", 0, "runs = 3")
	s.expect("list", 0, "-\t2\ta\n")

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	if _, err := s.Run(ctx, "launchctl", "kickstart", "system/a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("kickstart did not block through the throttle: %v", err)
	}
}

func TestKickstartKeepsTheLoadedPlist(t *testing.T) {
	s, plist := newSession(t, launchdsim.Options{}, "a", launchdsim.Behavior{})
	s.expect("bootstrap system "+plist, 0, "")
	s.Advance(time.Minute)
	before := s.Job("a")
	if _, err := s.Install("a", map[string]any{"Program": "/bin/b"}); err != nil {
		t.Fatal(err)
	}
	s.expect("kickstart -k system/a", 0, "")
	if after := s.Job("a"); after.PID == 0 || after.PID == before.PID || after.Argv[0] != "/bin/a" {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

func TestBareBootoutRemovesTheDomain(t *testing.T) {
	s, plist := newSession(t, launchdsim.Options{}, "a", launchdsim.Behavior{})
	s.expect("bootstrap system "+plist, 0, "")
	s.expect("bootout system/", 0, "")
	s.expect("print system/a", 113, "")
}
