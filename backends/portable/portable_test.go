//go:build unix

package portable_test

import (
	"context"
	"encoding/xml"
	"errors"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/backends/portable"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

var program = []string{"/bin/app", "100% <b>\n'\""}

func TestEverySystemRendersAMarkedFileAndListsIt(t *testing.T) {
	for _, system := range []portable.System{
		portable.OpenRC, portable.SysV, portable.FreeBSD, portable.Solaris, portable.AIX, portable.Windows,
	} {
		t.Run(string(system), func(t *testing.T) {
			id := "core_1.example.com/é"
			if system == portable.AIX {
				id = "a_b.c" // its names are short
			}
			b := portable.New(portable.Options{System: system, Root: t.TempDir()})
			rendering := b.Render([]driver.Unit{{Name: "app", Instance: id, Definition: driver.Definition{Exec: program}}})[0]
			must(t, append(b.Traits().Host.FS.Write(rendering.Files), rendering.Err)...)
			if ids, err := b.Instances(t.Context(), "app"); err != nil || !slices.Equal(ids, []string{id}) {
				t.Errorf("instances %q, %v", ids, err)
			}
			data := rendering.Files[0].Data
			switch {
			case !driver.Marked(data):
				t.Errorf("no mark in\n%s", data)
			case system == portable.Solaris:
				must(t, xml.Unmarshal(data, new(struct{})))
			case system != portable.Windows:
				must(t, exec.Command("sh", "-n", "-c", string(data)).Run())
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	owned := driver.Definition{Exec: program}
	for name, c := range map[string]struct {
		system portable.System
		units  []driver.Unit
		want   error
	}{
		"an adjustment":    {portable.OpenRC, []driver.Unit{{Name: "a", Definition: driver.Definition{Args: program}}}, driver.ErrUnsupported},
		"a name for eval":  {portable.OpenRC, []driver.Unit{{Name: "a$(id)", Definition: owned}}, driver.ErrInvalid},
		"a user for eval":  {portable.FreeBSD, []driver.Unit{{Name: "a", Definition: driver.Definition{Exec: program, User: "a;b"}}}, driver.ErrInvalid},
		"a long name":      {portable.AIX, []driver.Unit{{Name: strings.Repeat("a", 30)}}, driver.ErrInvalid},
		"a bell in XML":    {portable.Solaris, []driver.Unit{{Name: "a", Definition: driver.Definition{Exec: []string{"/a\a"}}}}, driver.ErrInvalid},
		"names in 2 cases": {portable.Windows, []driver.Unit{{Name: "a"}, {Name: "A"}}, driver.ErrInvalid},
		"no such system":   {"Upstart", []driver.Unit{{Name: "a"}}, driver.ErrInvalid},
	} {
		renderings := portable.New(portable.Options{System: c.system}).Render(c.units)
		if err := renderings[len(renderings)-1].Err; !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// tools answers queries by the start of their command line, and records the rest.
// The answers follow the manuals: none was recorded on the real system.
type tools struct {
	answers map[string]driver.Output
	calls   []string
}

func (r *tools) Run(_ context.Context, argv ...string) (driver.Output, error) {
	line := path.Base(argv[0]) + " " + strings.Join(argv[1:], " ")
	for start, out := range r.answers {
		if strings.HasPrefix(line, start) {
			return out, nil
		}
	}
	r.calls = append(r.calls, line)
	return driver.Output{}, nil
}

func TestCommandsKeepRunningAndEnabledApart(t *testing.T) {
	type answers = map[string]driver.Output
	const lssrc = "Subsystem  Group  PID  Status\n"
	for _, c := range []struct {
		system  portable.System
		file    string
		answers answers
		state   driver.State
		op      driver.Op
		want    []string
	}{
		{
			portable.FreeBSD, "/etc/rc.d/app",
			answers{"service app enabled": {Code: 1}, "service app onestatus": {Code: 1, Stdout: "app is not running.\n"}},
			driver.Stopped, driver.Start, []string{"service app onestart"},
		}, {
			portable.FreeBSD, "/usr/local/etc/rc.d/app",
			answers{"service app enabled": {}, "service app onestatus": {Stdout: "app is running as pid 1.\n"}},
			driver.Running, driver.Disable, []string{"service app disable"},
		}, {
			portable.Solaris, "/other",
			answers{"svcs": {Stdout: "online - 61 12:00:01 svc:/network/app:default\n"}, "svcprop": {Stdout: "true\n"}},
			driver.Running, driver.Disable, []string{"svcadm enable -t app", "svccfg -s app setprop general/enabled = false"},
		}, {
			portable.Solaris, "/other",
			answers{"svcs": {Stdout: "maintenance - - 12:00:01 svc:/network/app:default\n"}, "svcprop": {Stdout: "true\n"}},
			driver.Failed, driver.Start, []string{"svcadm disable -s -t app", "svcadm enable -s -t app"},
		}, {
			portable.AIX, "/other", answers{"lssrc": {Stdout: lssrc + " app  tcpip  4242  active\n"}},
			driver.Running, driver.Stop, []string{"stopsrc -s app"},
		}, {
			portable.AIX, "/other", answers{"lssrc": {Code: 1, Stdout: "0513-085 The app Subsystem is not on file.\n"}},
			driver.NotInstalled, driver.Stop, nil,
		},
	} {
		root, runner, units := t.TempDir(), &tools{answers: c.answers}, []driver.Unit{{Name: "app"}}
		must(t, host.FS{Root: root}.Write([]driver.File{{Path: c.file, Mode: 0o755}})...)
		b := portable.New(portable.Options{System: c.system, Root: root, Runner: runner})
		statuses, err := b.Inspect(t.Context(), units, driver.Full)
		must(t, append(b.Do(t.Context(), c.op, units), err)...)
		if statuses[0].State != c.state || !slices.Equal(runner.calls, c.want) {
			t.Errorf("%s, %s: %+v, calls %q", c.system, c.op, statuses[0], runner.calls)
		}
	}
}
