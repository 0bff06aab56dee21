//go:build linux || darwin || freebsd || openbsd

package proc

import (
	"errors"
	"fmt"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/svckit/svckit/svc/driver"
)

// Send signals one process, or gives [ErrGone].
func Send(pid int, sig Signal) error { return send(pid, 1, sig) }

// SendGroup signals every process of a group, or gives [ErrGone].
func SendGroup(group int, sig Signal) error { return send(group, -1, sig) }

func send(id, sign int, sig Signal) error {
	// To kill(2), 0 and -1 mean the caller's own group and everything.
	if id <= 1 || id != int(int32(id)) {
		return fmt.Errorf("will not signal process %d", id)
	}
	number := [...]unix.Signal{Hangup: unix.SIGHUP, Terminate: unix.SIGTERM, Kill: unix.SIGKILL}[sig]
	if err := unix.Kill(sign*id, number); errors.Is(err, unix.ESRCH) {
		return ErrGone
	} else if err != nil {
		return fmt.Errorf("signal process %d: %w", id, err)
	}
	if sig == Terminate {
		_ = unix.Kill(sign*id, unix.SIGCONT) // a suspended process would not notice
	}
	return nil
}

// OwnGroup is the caller's process group.
func OwnGroup() int {
	group, _ := unix.Getpgid(0) // it cannot fail for the caller
	return group
}

// LastInherited is the highest file descriptor that a child would get from the
// caller without being given it, such as the lock of a flock(1) around it.
func LastInherited() int {
	const searched = 256
	for fd := searched; fd > 2; fd-- {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			return fd
		}
	}
	return 2
}

// CatchIgnored drops by hand the signals that the caller ignores, as it does under
// nohup(1), until restore is called. A child would otherwise ignore them too.
func CatchIgnored() (restore func()) {
	var ignored []os.Signal
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGPIPE, unix.SIGTERM} {
		if signal.Ignored(sig) {
			ignored = append(ignored, sig)
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	return func() {
		for _, sig := range ignored {
			signal.Ignore(sig)
		}
	}
}

func notifyChildEnded(c chan<- os.Signal) { signal.Notify(c, unix.SIGCHLD) }

// tryWait collects a child if it has ended. The exit is nil where something
// else collected it first.
func tryWait(pid int) (exit *driver.Exit, ended bool) {
	var status unix.WaitStatus
	switch found, err := unix.Wait4(pid, &status, unix.WNOHANG, nil); {
	case found != pid:
		return nil, errors.Is(err, unix.ECHILD)
	case status.Signaled():
		return &driver.Exit{Signal: int(status.Signal())}, true
	}
	return &driver.Exit{Code: status.ExitStatus()}, true
}
