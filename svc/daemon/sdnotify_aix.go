package daemon

import "time"

// go-systemd does not compile on AIX, where nothing would listen to it.

func sdNotify(string) error { return nil }

func sdTimestamp() string { return "" }

func sdWatchdogLimit() (time.Duration, error) { return 0, nil }
