package systemd

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Presence is the part that systemd plays on a host.
type Presence int

const (
	// Missing is a host without systemd.
	Missing Presence = iota
	// Installed is a host that has systemd's files and was booted without it,
	// such as a container.
	Installed
	// Offline is a chroot that has systemd's files, or a process with
	// SYSTEMD_OFFLINE set. Any manager within reach belongs to another system.
	Offline
	// Booted is a host that systemd runs.
	Booted
)

// Detect looks at this host's files. It asks no manager, so a broken bus or a
// lack of permission never makes systemd look absent.
func Detect() Presence {
	booted := exists("/run/systemd/system")
	switch {
	case !booted && !exists("/usr/lib/systemd/systemd") && !exists("/lib/systemd/systemd"):
		return Missing
	case offline():
		return Offline
	case booted:
		return Booted
	}
	return Installed
}

// offline follows the rules of systemctl.
func offline() bool {
	if value := os.Getenv("SYSTEMD_OFFLINE"); value != "" {
		return isTrue(value)
	}
	if isTrue(os.Getenv("SYSTEMD_IGNORE_CHROOT")) {
		return false
	}
	ours, err := os.Stat("/")
	if err != nil {
		return false
	}
	inits, err := os.Stat("/proc/1/root")
	if errors.Is(err, fs.ErrNotExist) {
		return !exists("/proc/self") // otherwise hidepid is at work
	}
	return err == nil && !os.SameFile(ours, inits)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "yes", "y", "true", "t", "on"}, strings.ToLower(value))
}
