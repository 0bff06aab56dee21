package backends

import (
	"errors"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/systemd"
)

type files map[string]string

const denied = "(permission denied)"

func (f files) Open(name string) (fs.File, error) {
	text, ok := f[name]
	if !ok {
		return nil, fs.ErrNotExist
	} else if text == denied {
		return nil, fs.ErrPermission
	}
	return fstest.MapFS{name: {Data: []byte(text)}}.Open(name)
}

func linux(first string, more files) files {
	const mounts = "26 32 0:24 / /proc rw - proc proc rw\n32 2 254:0 / / rw - ext4 /dev/vda rw\n"
	all := files{"proc/1/comm": first + "\n", "proc/self/mountinfo": mounts, "proc/1/mountinfo": mounts}
	maps.Copy(all, more)
	return all
}

func TestDetect(t *testing.T) {
	inDirectory := files{"proc/self/mountinfo": "40 32 0:24 / /proc rw - proc proc rw\n"}
	inMount := files{"proc/1/mountinfo": "1 1 8:1 / / rw - ext4 a rw\n32 1 254:0 / /mnt rw - ext4 b rw\n"}
	for _, c := range []struct {
		name    string
		os      string
		systemd systemd.Presence
		files   files
		want    string // the choice, or "error: " and part of the message
	}{
		{"macOS", "darwin", systemd.Missing, nil, "launchd"},
		{"OpenBSD", "openbsd", systemd.Missing, nil, "rcd"},
		{"FreeBSD", "freebsd", systemd.Missing, nil, "portable"},
		{"Windows", "windows", systemd.Missing, nil, "portable"},
		{"illumos", "illumos", systemd.Missing, nil, "portable"},
		{"AIX", "aix", systemd.Missing, nil, "portable"},
		{"NetBSD", "netbsd", systemd.Missing, nil, "error: netbsd"},
		{"systemd", "linux", systemd.Booted, linux("systemd", nil), "systemd"},
		{"systemd, hiding processes", "linux", systemd.Booted, files{"proc/1/comm": denied}, "systemd"},
		{"chroot with systemd", "linux", systemd.Offline, linux("bash", inDirectory), "systemd"},
		{"container with systemd installed", "linux", systemd.Installed, linux("tini", nil), "process"},
		{"container", "linux", systemd.Missing, linux("sh", nil), "process"},
		{"container with OpenRC installed", "linux", systemd.Missing, linux("sh", files{"etc/inittab": "", "sbin/openrc-run": ""}), "process"},
		{"container with mounts of its own", "linux", systemd.Missing, linux("pause", files{"proc/1/mountinfo": "9 1 0:1 / / rw\n"}), "process"},
		{"container that sees the host's processes", "linux", systemd.Missing, linux("systemd", nil), "error: process 1 is systemd"},
		{"WSL", "linux", systemd.Installed, linux("init", files{"etc/rc2.d": ""}), "process"},
		{"Alpine", "linux", systemd.Missing, linux("init", files{"run/openrc/softlevel": "", "etc/inittab": ""}), "portable OpenRC"},
		{"Devuan", "linux", systemd.Installed, linux("init", files{"etc/inittab": "", "etc/rc2.d": ""}), "portable SysV"},
		{"BusyBox", "linux", systemd.Missing, linux("init", files{"etc/inittab": ""}), "error: this host's init"},
		{"Void", "linux", systemd.Missing, linux("runit", nil), "error: runit"},
		{"chroot into a directory", "linux", systemd.Installed, linux("bash", inDirectory), "error: chroot"},
		{"chroot into a mount", "linux", systemd.Missing, linux("bash", inMount), "error: chroot"},
		{"chroot without /proc", "linux", systemd.Missing, nil, "error: cannot tell"},
		{"hidden processes", "linux", systemd.Installed, linux("", files{"proc/1/comm": denied}), "error: permission denied"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := detect(environment{c.os, c.files, func() bool { return inCharge(c.systemd) }})
			if part, fails := strings.CutPrefix(c.want, "error: "); fails {
				if !errors.Is(err, svc.ErrNoManager) || !strings.Contains(err.Error(), part) {
					t.Errorf("got %v, %v", got, err)
				}
			} else if err != nil || strings.TrimSpace(got.backend+" "+string(got.system)) != c.want {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestEveryNameIsHonouredAndRenders(t *testing.T) {
	for _, name := range Names() {
		m, err := Open(t.Context(), Named(name), StateDir(t.TempDir()))
		if err != nil {
			t.Fatal(err)
		}
		rendered, err := m.Render(svc.Spec{Name: "svckit-test", Definition: svc.Definition{Exec: []string{"/bin/sleep", "9"}}})
		if err := errors.Join(err, m.Close()); err != nil || m.Backend() != name || len(rendered) == 0 {
			t.Errorf("%s: %s rendered %d files, %v", name, m.Backend(), len(rendered), err)
		}
	}
}

func TestBadOptions(t *testing.T) {
	if _, err := Open(t.Context(), Named("sytemd")); !errors.Is(err, svc.ErrInvalid) || !strings.Contains(err.Error(), `"systemd"`) {
		t.Errorf("misspelt: %v", err)
	}
	if _, err := Open(t.Context(), Named("rcd"), User()); !errors.Is(err, svc.ErrUnsupported) {
		t.Errorf("user services on rc.d: %v", err)
	}
}
