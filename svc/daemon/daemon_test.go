//go:build unix

package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// manager is the other end of the notification socket.
type manager struct {
	*testing.T
	conn   net.PacketConn
	result chan error
}

func newManager(t *testing.T) manager {
	t.Chdir(t.TempDir()) // a socket's path must be short
	conn, err := net.ListenPacket("unixgram", "notify")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	t.Setenv("NOTIFY_SOCKET", "notify")
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return manager{t, conn, make(chan error, 1)}
}

func (m manager) start(serve func(context.Context) error, opts ...Option) {
	opts = append(opts, WithLogger(slog.New(slog.DiscardHandler)))
	go func() { m.result <- Run(m.Context(), serve, opts...) }()
}

func (m manager) next() string {
	m.Helper()
	buf := make([]byte, 1024)
	n, _, err := m.conn.ReadFrom(buf)
	if err != nil {
		m.Fatal(err)
	}
	return string(buf[:n])
}

func (m manager) expect(prefixes ...string) {
	m.Helper()
	for _, want := range prefixes {
		if got := m.next(); !strings.HasPrefix(got, want) {
			m.Fatalf("got %q, want %q", got, want)
		}
	}
}

func (m manager) signal(sig syscall.Signal) {
	if err := syscall.Kill(os.Getpid(), sig); err != nil {
		m.Fatal(err)
	}
}

func (m manager) ends(want error) {
	m.Helper()
	if err := <-m.result; !errors.Is(err, want) {
		m.Errorf("Run gave %v, want %v", err, want)
	}
}

func idle(ctx context.Context) error {
	Ready(ctx)
	<-ctx.Done()
	return fmt.Errorf("wrapped: %w", ctx.Err())
}

func TestReadyReloadStop(t *testing.T) {
	m := newManager(t)
	m.start(idle, OnReload(func(ctx context.Context) error {
		Status(ctx, "bad config\nMAINPID=1")
		return errors.New("a failed reload does not end it")
	}))
	m.expect("READY=1")
	for range 2 {
		m.signal(syscall.SIGHUP)
		m.expect("RELOADING=1", "STATUS=bad config MAINPID=1", "READY=1")
	}
	m.signal(syscall.SIGTERM)
	m.expect("STOPPING=1")
	m.ends(nil)
}

func TestAnEarlyReloadIsNotReadiness(t *testing.T) {
	m := newManager(t)
	m.start(func(ctx context.Context) error {
		Status(ctx, "warming up")
		<-ctx.Done()
		return nil
	}, OnReload(func(ctx context.Context) error {
		Status(ctx, "reloaded")
		return nil
	}))
	m.expect("STATUS=warming up")
	for range 2 {
		m.signal(syscall.SIGHUP)
		m.expect("STATUS=reloaded")
	}
	m.signal(syscall.SIGINT)
	m.expect("STOPPING=1")
	m.ends(nil)
}

func TestAFunctionThatWillNotStopIsAbandoned(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"timeout": time.Millisecond, "second interrupt": 0} {
		t.Run(name, func(t *testing.T) {
			m := newManager(t)
			m.start(func(ctx context.Context) error {
				Ready(ctx)
				<-t.Context().Done()
				return nil
			}, WithStopTimeout(timeout))
			m.expect("READY=1")
			m.signal(syscall.SIGINT)
			m.expect("STOPPING=1")
			if timeout == 0 {
				m.signal(syscall.SIGINT)
			}
			m.ends(ErrAbandoned)
		})
	}
}

func TestACancellationOfItsOwnIsAFailure(t *testing.T) {
	m := newManager(t)
	m.start(func(context.Context) error { return context.Canceled })
	m.ends(context.Canceled)
}

func TestTheWatchdogIsFedOnlyWhileHealthy(t *testing.T) {
	m := newManager(t)
	t.Setenv("WATCHDOG_USEC", "30000")
	var checks atomic.Int32
	m.start(func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	}, WithHealthCheck(func(ctx context.Context) error {
		switch checks.Add(1) {
		case 1, 2:
			return nil
		case 5:
			Status(ctx, "three failed checks")
		}
		return errors.New("unwell")
	}))
	m.expect("WATCHDOG=1", "WATCHDOG=1", "STATUS=three failed checks")
	m.signal(syscall.SIGTERM)
	m.ends(nil)
}

// failingChild runs this test again as a program whose function fails, and
// gives its standard error.
func failingChild(t *testing.T, inJournal bool) string {
	if os.Getenv("DAEMON_TEST_CHILD") != "" {
		slog.New(NewHandler(nil)).With("a", 1).WithGroup("g").Warn("two\nlines", "b", 2)
		Main(func(context.Context) error { return errors.New("no pillar") })
	}
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stderr.Close() }()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stderr = []string{"DAEMON_TEST_CHILD=1", "JOURNAL_STREAM=1:1", "GOCOVERDIR=" + t.TempDir()}, stderr
	if info, _ := stderr.Stat(); inJournal {
		stat := info.Sys().(*syscall.Stat_t)
		cmd.Env = append(cmd.Env, fmt.Sprintf("JOURNAL_STREAM=%d:%d", stat.Dev, stat.Ino))
	}
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("it ended with %v", err)
	}
	text, _ := os.ReadFile(stderr.Name())
	return string(text)
}

func TestAFailureInTheJournal(t *testing.T) {
	want := `<4>level=WARN msg="two\nlines" a=1 g.b=2` + "\n" + `<3>level=ERROR msg="the service failed" error="no pillar"` + "\n"
	if got := failingChild(t, true); got != want {
		t.Errorf("got %q", got)
	}
}

func TestAFailureInAFile(t *testing.T) {
	if got := failingChild(t, false); !strings.HasPrefix(got, "time=") || !strings.Contains(got, "no pillar") {
		t.Errorf("got %q", got)
	}
}

func TestGoRunIsKnown(t *testing.T) {
	for path, want := range map[string]bool{
		"/tmp/go-build123/b001/exe/agent":                                   true,
		"/root/.cache/go-build/ab/" + strings.Repeat("ab", 32) + "-d/agent": true,
		"/tmp/go-build123/b001/agent.test":                                  false,
		"/opt/go-builder/exe/agent":                                         false,
	} {
		if builtByGoRun(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
