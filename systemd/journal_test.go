//go:build linux

package systemd_test

import (
	"context"
	"slices"
	"testing"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func (m machine) awaitLogs(name string, count int, want ...string) {
	m.Helper()
	m.eventually("the log has "+want[0], func() bool {
		var got []string
		for line, err := range m.Logs(m.Context(), name, svc.LogOptions{Lines: count}) {
			m.must(err)
			got = append(got, line)
		}
		return slices.Equal(got, want)
	})
}

func TestLogsAreTheServicesOwn(t *testing.T) {
	inBox(t, func(m machine) {
		spec := owned("w", "/bin/sh", "-c", `echo one; echo "$0" >&2; echo three; exec sleep infinity`, "{instance}")
		spec.Instances = []string{"a", "a*"}
		m.ensure(spec)
		m.awaitLogs("w@a", 10, "one", "a", "three")
		m.awaitLogs("w@a*", 2, "a*", "three")

		m.install("f@.service", "[Service]\nExecStart=/bin/sh -c 'echo filed; sleep infinity'\nStandardOutput=append:/run/%i.log\n")
		m.ensure(svc.Spec{Name: "f@x"})
		m.eventually("the file exists", func() bool { return present("/run/x.log") })
		m.awaitLogs("f@x", 10, "filed")
	})
}

func TestLogsFollowAcrossRestarts(t *testing.T) {
	inBox(t, func(m machine) {
		m.install("a.service", "[Service]\nExecStart=/bin/sh -c 'echo >>/run/n; wc -l </run/n; exec sleep infinity'\n")
		m.sh("systemctl start a")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var got []string
		for line, err := range m.Logs(ctx, "a", svc.LogOptions{Lines: 5, Follow: true}) {
			m.must(err)
			if got = append(got, line); len(got) == 3 {
				cancel()
			} else {
				m.sh("systemctl restart a")
			}
		}
		if !slices.Equal(got, []string{"1", "2", "3"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestLogsAreFoundWhereErrorsGo(t *testing.T) {
	inBox(t, func(m machine) {
		for name, settings := range map[string]string{
			"two-files": "StandardOutput=append:/run/out\nStandardError=append:/run/err\n",
			"journal":   "StandardOutput=append:/run/out\nStandardError=journal\n",
			"inherit":   "StandardOutput=append:/run/both\nStandardError=inherit\n",
			"namespace": "LogNamespace=%N\n",
		} {
			m.install(name+".service", "[Service]\nExecStart=/bin/sh -c 'echo boom >&2; exec sleep infinity'\n"+settings)
			m.must(m.do(driver.Start, name))
			m.awaitLogs(name, 1, "boom")
		}
	})
}
