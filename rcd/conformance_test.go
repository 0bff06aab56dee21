//go:build unix

package rcd_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/rcd"
	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/svctest"
)

func TestMain(m *testing.M) {
	svctest.Daemon()
	os.Exit(m.Run())
}

func lacks() []svctest.Feature { return []svctest.Feature{svctest.RestartPolicy, svctest.ExitStatus} }

func TestConformance(t *testing.T) {
	svctest.Run(t, func(t *testing.T) svctest.Harness {
		const program, dir = "/usr/local/bin/stand-in", "/suite"
		h := newHost(t)
		must(t, os.Mkdir(h.Path(dir), 0o755))
		must(t, h.AddProgram(program, func(p rcdsim.Process) rcdsim.Behavior {
			fate := svctest.Behave(p.Argv, h.ReadFile)
			return rcdsim.Behavior{Log: fate.Log, Exits: fate.Exits, After: fate.After, Code: fate.Code}
		}))
		return svctest.Harness{
			Backend: h.Backend(), Dir: dir, Program: program, Kill: h.Kill, Lacks: lacks(),
			Install: func(name string, argv []string) {
				h.install(strings.ReplaceAll(name, "-", "_"), shell.Join(argv), "rc_bg=YES")
			},
			Process: func(pid int) (argv, env []string) {
				all := h.Processes()
				if at := slices.IndexFunc(all, func(p rcdsim.Process) bool { return p.PID == pid }); at >= 0 {
					return all[at].Argv, all[at].Env
				}
				return nil, nil
			},
		}
	})
}

// TestOpenBSD changes /etc/rc.d and /etc/rc.conf.local of the host that runs it.
func TestOpenBSD(t *testing.T) {
	if os.Getenv("SVCKIT_TEST_OPENBSD") == "" {
		t.Skip("set SVCKIT_TEST_OPENBSD=1, as root on an OpenBSD host that can be thrown away")
	}
	svctest.Run(t, func(t *testing.T) svctest.Harness {
		backend := rcd.New(rcd.Options{})
		install := func(name string, argv []string) {
			path := "/etc/rc.d/" + strings.ReplaceAll(name, "-", "_")
			script := "#!/bin/ksh\ndaemon=" + shell.Quote(shell.Join(argv)) + "\n. /etc/rc.d/rc.subr\nrc_bg=YES\nrc_cmd $1\n"
			must(t, os.WriteFile(path, []byte(script), 0o555))
			t.Cleanup(func() {
				ctx, units := context.WithoutCancel(t.Context()), []driver.Unit{{Name: name}}
				must(t, backend.Do(ctx, driver.Stop, units)[0])
				must(t, os.Remove(path))
				must(t, backend.Do(ctx, driver.Forget, units)[0])
			})
		}
		return svctest.Harness{Backend: backend, Dir: t.TempDir(), Install: install, Lacks: lacks()}
	})
}
