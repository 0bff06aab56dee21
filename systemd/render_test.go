//go:build unix

package systemd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// image makes a root directory. Content that begins with "-> " makes a link.
func image(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		name = filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			err = errors.Join(err, os.Symlink(target, name))
		} else {
			err = errors.Join(err, os.WriteFile(name, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func renderOne(t *testing.T, opts Options, unit driver.Unit) driver.Rendering {
	opts.Root = t.TempDir()
	return New(opts).Render([]driver.Unit{unit})[0]
}

func wantFile(t *testing.T, got driver.Rendering, id, path, text string) {
	t.Helper()
	if got.Err != nil || got.ID != id || len(got.Files) != 1 || got.Files[0].Path != path {
		t.Fatalf("got %+v, want %s at %s", got, id, path)
	}
	if data := got.Files[0].Data; string(data) != header+text || !driver.Marked(data) {
		t.Errorf("got\n%s\nwant\n%s", data, header+text)
	}
}

func TestRenderTemplate(t *testing.T) {
	got := renderOne(t, Options{}, driver.Unit{Name: "worker", Instance: "edge-1", Definition: driver.Definition{
		Exec: []string{"/bin/worker", "--id={instance}", "100% $HOME"}, Description: "Worker {instance}",
		User: "worker", Dir: "/srv/{instance}", Env: map[string]string{"B": "é", "A": `"`}, StopTimeout: time.Microsecond,
		Native: driver.Native{Systemd: driver.SystemdSettings{
			"Service": {"Type": {"notify"}, "StateDirectory": {"worker/{instance}"}, "Environment": {"C=%H"}},
			"Unit":    {"After": {"a.service", "b.service"}},
		}},
	}})
	wantFile(t, got, "worker@edge-1.service", "/etc/systemd/system/worker@.service", `
[Unit]
Description=Worker %i
StartLimitIntervalSec=0
After=a.service
After=b.service

[Service]
ExecStart=:"/bin/worker" "--id=%i" "100%% $HOME"
User=worker
WorkingDirectory=/srv/%i
Environment="A=\""
Environment="B=\xc3\xa9"
Restart=on-failure
RestartSec=1s
TimeoutStopSec=1ms
Environment=C=%H
StateDirectory=worker/%i
Type=notify

[Install]
WantedBy=multi-user.target
`)
}

func TestRenderForAUser(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", "/home/me/config")
	unit := driver.Unit{Name: "a.service", Instance: "x y", Definition: driver.Definition{
		Exec: []string{"/bin/a", "{instance}"}, Restart: driver.RestartNever,
	}}
	wantFile(t, renderOne(t, Options{User: true}, unit), `a@x\x20y.service`, `/home/me/config/systemd/user/a@x\x20y.service`, `
[Service]
Type=exec
ExecStart=:"/bin/a" "x y"
Restart=no

[Install]
WantedBy=default.target
`)
	unit.User = "root"
	if err := renderOne(t, Options{User: true}, unit).Err; !errors.Is(err, driver.ErrUnsupported) {
		t.Errorf("with a user: %v", err)
	}
}

func TestRenderDropIn(t *testing.T) {
	got := renderOne(t, Options{}, driver.Unit{Name: "t", Instance: "a", Definition: driver.Definition{
		Env: map[string]string{"ID": "{instance}"},
	}})
	wantFile(t, got, "t@a.service", "/etc/systemd/system/t@a.service.d/50-svckit.conf", "\n[Service]\nEnvironment=\"ID=a\"\n")
}

func TestOddIDsLeaveTheTemplateAlone(t *testing.T) {
	var units []driver.Unit
	for _, id := range []string{"a", "a b", `a\x20b`, "b"} {
		units = append(units, driver.Unit{Name: "w", Instance: id, Definition: driver.Definition{Exec: []string{"/w", "{instance}"}}})
	}
	mixed := New(Options{Root: t.TempDir()}).Render(units)
	template := renderOne(t, Options{}, units[0]).Files[0]
	if !slices.Equal(mixed[0].Files[0].Data, template.Data) || !slices.Equal(mixed[3].Files[0].Data, template.Data) {
		t.Errorf("the template differs: %+v", mixed)
	}
	if mixed[1].ID == mixed[2].ID {
		t.Errorf("two ids share %s", mixed[1].ID)
	}

	// Without its own file, the template would hand over the escaped id.
	b := New(Options{Root: image(t, map[string]string{template.Path: string(template.Data)})})
	statuses, err := b.Inspect(t.Context(), []driver.Unit{{Name: "w", Instance: "a"}, {Name: "w", Instance: "a b"}}, driver.Brief)
	if err != nil || !statuses[0].Installed || statuses[1].Installed || statuses[1].ID != mixed[1].ID {
		t.Errorf("got %+v, %v", statuses, err)
	}
}

func TestRenderRefuses(t *testing.T) {
	native := func(section, key, value string) func(*driver.Unit) {
		return func(u *driver.Unit) { u.Native.Systemd = driver.SystemdSettings{section: {key: {value}}} }
	}
	for want, spoil := range map[string]func(*driver.Unit){
		"only letters":     func(u *driver.Unit) { u.Name = "a*" },
		"shorter name":     func(u *driver.Unit) { u.Instance = strings.Repeat("é", 40) },
		"not a service":    func(u *driver.Unit) { u.Name = "a.timer" },
		"cannot add args":  func(u *driver.Unit) { u.Exec, u.Args = nil, []string{"-v"} },
		"absolute path of": func(u *driver.Unit) { u.Exec[0] = "-/bin/a" },
		"cannot run":       func(u *driver.Unit) { u.Exec[0] = "/bin/it's" },
		"noncharacter":     func(u *driver.Unit) { u.Env = map[string]string{"A": "\uffff"} },
		"passes at most":   func(u *driver.Unit) { u.Exec = append(u.Exec, strings.Repeat("x", 128<<10)) },
		"1 MiB": func(u *driver.Unit) {
			u.Exec = append(u.Exec, slices.Repeat([]string{strings.Repeat("é", 50_000)}, 3)...)
		},
		`drop "a.b"`:       func(u *driver.Unit) { u.Env = map[string]string{"a.b": ""} },
		"dir: a unit file": func(u *driver.Unit) { u.Dir = "/a\nUser=root" },
		"user: a unit":     func(u *driver.Unit) { u.User = `a\` },
		`without ".."`:     func(u *driver.Unit) { u.Dir, u.Instance = "/a/{instance}", ".." },
		"for a pattern":    func(u *driver.Unit) { u.EnvFile = "/etc/*" },
		"must be one line": native("Service", "Nice", "1\n[Install]"),
		"final backslash":  native("Service", "Nice", `1\ `),
		"not the name":     native("Service", "Nice=1\nUser", "root"),
		"would ignore":     native("service", "Nice", "1"),
		"cannot carry": func(u *driver.Unit) {
			u.Instance = "a b"
			native("Service", "ReadWritePaths", "/{instance}")(u)
		},
	} {
		unit := driver.Unit{Name: "a", Definition: driver.Definition{Exec: []string{"/bin/a"}}}
		spoil(&unit)
		got := renderOne(t, Options{}, unit)
		refused := errors.Is(got.Err, driver.ErrInvalid) || errors.Is(got.Err, driver.ErrUnsupported)
		if !refused || !strings.Contains(got.Err.Error(), want) || len(got.Files) > 0 {
			t.Errorf("want %q, got %v", want, got.Err)
		}
	}
}

func TestRenderBoot(t *testing.T) {
	files, err := New(Options{Root: t.TempDir()}).RenderBoot([]driver.Unit{
		{Name: "w", Instance: "1", Definition: driver.Definition{Exec: []string{"/w"}}},
		{Name: "nginx"},
		{Name: "backup.timer"},
	}, nil)
	var got []string
	for _, file := range files {
		got = append(got, fmt.Sprintf("%s %s %s", strings.TrimPrefix(file.Path, "/etc/systemd/system/"), file.Type, file.Data))
	}
	want := []string{
		"multi-user.target.wants/nginx.service link /usr/lib/systemd/system/nginx.service",
		"multi-user.target.wants/w@1.service link /etc/systemd/system/w@.service",
		"timers.target.wants/backup.timer link /usr/lib/systemd/system/backup.timer",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

// https://github.com/ansible/ansible/issues/60291
func TestImageIsManagedThroughItsFiles(t *testing.T) {
	root := image(t, map[string]string{
		"/opt/a.service":                      "[Service]\nExecStart=/bin/a\n[Install]\nWantedBy=multi-user.target\n",
		"/usr/lib/systemd/system/a.service":   "-> /opt/a.service",
		"/usr/lib/systemd/system/x.service":   "-> y.service",
		"/usr/lib/systemd/system/y.service":   "-> x.service",
		"/usr/lib/systemd/system/off.service": "-> /dev/null",
	})
	b, a := New(Options{Root: root}), []driver.Unit{{Name: "a"}}
	for _, step := range []struct {
		op              driver.Op
		err             error
		enabled, masked bool
	}{
		{driver.Enable, nil, true, false},
		{driver.Start, driver.ErrNoManager, true, false},
		{driver.Stop, nil, true, false},
		{driver.Mask, nil, true, true},
		{driver.Disable, nil, false, true},
		{driver.Enable, driver.ErrMasked, false, true},
		{driver.Unmask, nil, false, false},
	} {
		if err := b.Do(t.Context(), step.op, a)[0]; !errors.Is(err, step.err) {
			t.Fatalf("%s: %v", step.op, err)
		}
		s, err := b.Inspect(t.Context(), a, driver.Full)
		if err != nil || !s[0].Installed || s[0].State != driver.Stopped || s[0].Enabled != step.enabled || s[0].Masked != step.masked {
			t.Fatalf("after %s: %+v, %v", step.op, s, err)
		}
	}
	if s, err := b.Inspect(t.Context(), []driver.Unit{{Name: "x"}}, driver.Full); err != nil || s[0].Installed {
		t.Errorf("a circle of aliases: %+v, %v", s, err)
	}
	if err := b.Do(t.Context(), driver.Unmask, []driver.Unit{{Name: "off"}})[0]; !errors.Is(err, driver.ErrMasked) {
		t.Errorf("a package's mask: %v", err)
	}
}
