//go:build linux || darwin || freebsd || openbsd

package process_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/svckit/svckit/backends/process"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/svctest"
)

func TestMain(m *testing.M) {
	svctest.Daemon()
	if len(os.Args) == 4 && os.Args[1] == agentArg {
		agent(os.Args[2], os.Args[3])
	}
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	svctest.Run(t, func(t *testing.T) svctest.Harness {
		return svctest.Harness{
			Backend: process.New(process.Options{StateDir: t.TempDir()}),
			Dir:     t.TempDir(),
			Lacks:   []svctest.Feature{svctest.RestartPolicy},
		}
	})
}

func BenchmarkThousandProcesses(b *testing.B) {
	m := svc.New(process.New(process.Options{StateDir: b.TempDir()}), svc.WithSettle(0))
	spec := svc.Spec{Name: "work", Definition: svc.Definition{Exec: []string{"/bin/sleep", "600"}}}
	for i := range 1000 {
		spec.Instances = append(spec.Instances, fmt.Sprint(i))
	}
	check := func(_ svc.Report, err error) {
		if err != nil {
			b.Error(err)
		}
	}
	defer func() { check(m.Remove(b.Context(), spec)) }()

	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			check(m.Remove(b.Context(), spec))
			b.StartTimer()
			check(m.Ensure(b.Context(), spec))
		}
	})
	check(m.Ensure(b.Context(), spec))
	b.Run("no change", func(b *testing.B) {
		for b.Loop() {
			check(m.Ensure(b.Context(), spec))
		}
	})
}
