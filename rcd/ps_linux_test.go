package rcd_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/rcd"
	"github.com/svckit/svckit/svc/driver"
)

// Linux's ps has no routing tables, escapes nothing and lists zombies.
func TestLinuxProcesses(t *testing.T) {
	testenv.Tool(t, "ps")
	h := newHost(t)
	argv := []string{"/bin/sh", "-c", "read line", h.Path("/"), `a\tb`, "né", "x (sh)"}
	unit := driver.Unit{Name: "reader", Definition: driver.Definition{Exec: argv}, Timeout: time.Minute}
	backend, units := rcd.New(rcd.Options{Root: h.Path("/")}), []driver.Unit{unit}
	must(t, backend.Traits().Host.FS.Write(backend.Render(units)[0].Files)[0])

	child := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	_, err := child.StdinPipe()
	must(t, err)
	must(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() }) // until then, a stop leaves a zombie

	statuses, err := backend.Inspect(t.Context(), units, driver.Full)
	must(t, err)
	equal(t, statuses[0].PID, child.Process.Pid)

	// A long pkg_scripts makes the backend signal by pid, and wait through ps.
	h.write(localPath, "pkg_scripts="+strings.Repeat("other ", 200)+"\n")
	must(t, backend.Do(t.Context(), driver.Stop, units)[0])
	statuses, err = backend.Inspect(t.Context(), units, driver.Full)
	must(t, err)
	equal(t, statuses[0].State, driver.Stopped)
}

func TestWhatLinuxCannotShowIsLeftToRcctl(t *testing.T) {
	testenv.Tool(t, "ps")
	bin := t.TempDir()
	must(t, os.WriteFile(bin+"/rcctl", []byte("#!/bin/sh\necho \"$2(ok)\"\n"), 0o755))
	t.Setenv("PATH", bin)
	for _, def := range []driver.Definition{
		{Exec: []string{worker, "a\tb"}},
		{Exec: []string{worker, "a\nb"}},
		{Exec: []string{worker}, Native: driver.Native{Rcd: driver.RcdSettings{Rtable: new(2)}}},
	} {
		backend, units := rcd.New(rcd.Options{Root: newHost(t).Path("/")}), []driver.Unit{{Name: "worker", Definition: def}}
		must(t, backend.Traits().Host.FS.Write(backend.Render(units)[0].Files)[0])
		statuses, err := backend.Inspect(t.Context(), units, driver.Full)
		must(t, err)
		equal(t, statuses[0].State, driver.Running)
	}
}
