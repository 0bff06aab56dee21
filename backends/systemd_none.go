//go:build solaris || aix

package backends

import (
	"runtime"

	"github.com/svckit/svckit/svc/driver"
)

// The D-Bus library does not compile on these systems.

func newSystemd(bool) (driver.Backend, error) {
	return nil, driver.Errorf(driver.ErrUnsupported, "the systemd backend is not built for %s", runtime.GOOS)
}

func systemdHost() bool { return false }
