//go:build !(linux || darwin || freebsd || openbsd)

package proc

import (
	"os"
	"runtime"

	"github.com/svckit/svckit/svc/driver"
)

const startSlack = 0

var errUnsupported = driver.Errorf(driver.ErrUnsupported, "processes cannot be tracked on %s", runtime.GOOS)

// Boot is unsupported here.
func Boot() (string, error) { return "", errUnsupported }

// Find is unsupported here.
func Find(int) (Info, error) { return Info{}, errUnsupported }

// All is unsupported here.
func All() ([]Info, error) { return nil, errUnsupported }

// Send is unsupported here.
func Send(int, Signal) error { return errUnsupported }

// SendGroup is unsupported here.
func SendGroup(int, Signal) error { return errUnsupported }

// OwnGroup is unknown here.
func OwnGroup() int { return -1 }

// LastInherited is standard error here.
func LastInherited() int { return 2 }

// CatchIgnored does nothing here.
func CatchIgnored() (restore func()) { return func() {} }

func notifyChildEnded(chan<- os.Signal) {}

func tryWait(int) (*driver.Exit, bool) { return nil, true }
