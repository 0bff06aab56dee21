//go:build !aix

package daemon

import (
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
)

func sdNotify(message string) error {
	_, err := sd.SdNotify(false, message)
	return err
}

func sdTimestamp() string { return sd.SdNotifyMonotonicUsec() }

func sdWatchdogLimit() (time.Duration, error) { return sd.SdWatchdogEnabled(false) }
