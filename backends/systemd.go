//go:build !solaris && !aix

package backends

import (
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/systemd"
)

func newSystemd(user bool) (driver.Backend, error) {
	return systemd.New(systemd.Options{User: user}), nil
}

func systemdHost() bool { return inCharge(systemd.Detect()) }

// inCharge also holds in a chroot, where the backend works on files and starts
// nothing.
func inCharge(presence systemd.Presence) bool {
	return presence == systemd.Booted || presence == systemd.Offline
}
