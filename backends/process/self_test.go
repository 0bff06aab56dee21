//go:build linux || darwin || freebsd || openbsd

package process_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/process"
	"github.com/svckit/svckit/svc"
)

const agentArg = "self-updating-agent"

func agentSpec(dir, version string) svc.Spec {
	self, _ := os.Executable()
	return svc.Spec{Name: "agent", Definition: svc.Definition{Exec: []string{self, agentArg, dir, version}}}
}

func manager(dir string) *svc.Manager {
	return svc.New(process.New(process.Options{StateDir: dir}), svc.WithSettle(0))
}

// agent is a service that makes itself version 2, and tells what that took.
func agent(dir, version string) {
	report, err := manager(dir).Ensure(context.Background(), agentSpec(dir, "2"))
	fmt.Println(version, err, slices.Contains(report.Services[0].Actions, svc.ActionQueueRestart), report.Changed())
	time.Sleep(time.Hour)
}

func TestAServiceUpdatesItselfAndLeavesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	m, spec := manager(dir), agentSpec(dir, "1")
	if _, err := m.Ensure(t.Context(), spec); err != nil {
		t.Error(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var lines []string
	for line, err := range m.Logs(ctx, "agent", svc.LogOptions{Lines: 10, Follow: true}) {
		if lines = append(lines, line); len(lines) == 2 || err != nil {
			break
		}
	}
	if want := []string{"1 <nil> true true", "2 <nil> false false"}; !slices.Equal(lines, want) {
		t.Errorf("its log is %q, want %q", lines, want)
	}

	if _, err := m.Remove(t.Context(), spec); err != nil {
		t.Error(err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
