package backends

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/svckit/svckit/backends/portable"
	"github.com/svckit/svckit/svc/driver"
)

// environment is all that detection looks at.
type environment struct {
	os      string
	files   fs.FS       // the root directory
	systemd func() bool // whether this host is systemd's
}

type choice struct {
	backend string
	system  portable.System
}

func detect(env environment) (choice, error) {
	switch env.os {
	case "linux":
		return env.detectLinux()
	case "darwin":
		return choice{backend: "launchd"}, nil
	case "openbsd":
		return choice{backend: "rcd"}, nil
	case "windows", "freebsd", "solaris", "illumos", "aix":
		return choice{backend: "portable"}, nil
	}
	return choice{}, driver.Errorf(driver.ErrNoManager, "there is no backend for the service manager of %s", env.os)
}

func (env environment) detectLinux() (choice, error) {
	if env.systemd() {
		return choice{backend: "systemd"}, nil
	}
	comm, err := fs.ReadFile(env.files, "proc/1/comm")
	first := strings.TrimSpace(string(comm))
	switch {
	case env.chrooted():
		return undecided("this is a chroot, where a started process would outlive the work on the image")
	case env.has("run/openrc/softlevel"):
		return choice{"portable", portable.OpenRC}, nil
	case err != nil:
		return undecided("cannot tell which service manager runs: %w", err)
	case first == "init" && env.has("etc/inittab") && env.has("etc/rc2.d"):
		return choice{"portable", portable.SysV}, nil
	case first == "init" && (env.has("etc/inittab") || env.has("sbin/initctl")):
		return undecided("there is no backend for this host's init")
	}
	switch first {
	case "systemd", "openrc-init":
		return undecided("process 1 is %s, but its files under /run are out of sight", first)
	case "runit", "runsvdir", "s6-svscan", "dinit", "procd", "shepherd", "finit":
		return undecided("there is no backend for %s, which runs this host", first)
	}
	return choice{backend: "process"}, nil
}

func undecided(format string, args ...any) (choice, error) {
	return choice{}, driver.Errorf(driver.ErrNoManager,
		"%w; name a backend, such as process for plain unsupervised processes", fmt.Errorf(format, args...))
}

func (env environment) has(path string) bool {
	_, err := fs.Stat(env.files, path)
	return err == nil
}

// chrooted needs no privilege, unlike a look at /proc/1/root. Either our root is
// no mount point, or process 1 sees that same mount somewhere else.
func (env environment) chrooted() bool {
	ours, theirs := env.mounts("self"), env.mounts("1")
	for id, point := range ours {
		if point == "/" {
			return theirs[id] != "" && theirs[id] != "/"
		}
	}
	return len(ours) > 0
}

// mounts gives the mount points that a process sees, by mount id.
func (env environment) mounts(pid string) map[string]string {
	table, _ := fs.ReadFile(env.files, "proc/"+pid+"/mountinfo")
	points := map[string]string{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 4 {
			points[fields[0]] = fields[4]
		}
	}
	return points
}
