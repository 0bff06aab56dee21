//go:build unix

package host_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

func TestProbes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/sick", http.StatusFound)
		case "/sick":
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()

	unit := driver.Unit{Instance: "a b", Definition: driver.Definition{Env: map[string]string{"ID": "{instance}"}, EnvFile: t.TempDir() + "/env"}}
	must(t, os.WriteFile(unit.EnvFile, []byte("TOKEN=t\n"), 0o600))
	for _, test := range []struct {
		probe driver.Probe
		want  string
	}{
		{driver.Probe{HTTP: server.URL}, ""},
		{driver.Probe{HTTP: server.URL + "/moved"}, ""},
		{driver.Probe{HTTP: server.URL + "/sick?token=secret"}, "503"},
		{driver.Probe{HTTP: closed.URL + "?token=secret"}, "refused"},
		{driver.Probe{TCP: server.Listener.Addr().String()}, ""},
		{driver.Probe{TCP: closed.Listener.Addr().String()}, "refused"},
		{driver.Probe{Exec: []string{"sh", "-c", `test "$ID$TOKEN" = "a bt"`}}, ""},
		{driver.Probe{Exec: []string{"sh", "-c", "echo why >&2; exit 4"}}, "exit status 4: why"},
	} {
		err := host.Prober{}.Ready(t.Context(), unit, test.probe)
		if (err == nil) != (test.want == "") || err != nil && (!strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%+v: got %v, want %q", test.probe, err, test.want)
		}
	}
}

func TestProbeThatNeverReturnsIsEndedWithItsChildren(t *testing.T) {
	fifo := t.TempDir() + "/fifo"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(t, host.Prober{}.Check(ctx, driver.Unit{}, []string{"mkfifo", fifo}))
	ended := make(chan error, 1)
	go func() {
		ended <- host.Prober{}.Check(ctx, driver.Unit{}, []string{"sh", "-c", `sleep 600 >"$0" & wait`, fifo})
	}()

	child, err := os.Open(fifo)
	must(t, err)
	defer func() { _ = child.Close() }()
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_ = child.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := child.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the probe's child is still running")
	}
}

func TestCheckRunsAsTheServicesUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("changing user needs root")
	}
	unit := driver.Unit{Definition: driver.Definition{User: "nobody", Dir: "/"}}
	must(t, host.Prober{}.Check(t.Context(), unit, []string{"/bin/sh", "-c", `test "$(id -un)" = nobody`}))
}

func TestBareProgramIsFoundWithoutAPath(t *testing.T) {
	t.Setenv("PATH", "")
	if out, err := (host.Runner{}).Run(t.Context(), "sh", "-c", "exit 3"); err != nil || out.Code != 3 {
		t.Errorf("got %+v and %v", out, err)
	}
}
