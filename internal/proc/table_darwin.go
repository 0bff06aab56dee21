package proc

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	startSlack = 0
	zombie     = 5 // SZOMB
)

// Boot gives a text that changes with every boot.
func Boot() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

// Find describes the process that has pid now, or gives [ErrGone].
func Find(pid int) (Info, error) {
	found, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	// The kernel's answer for a free pid is empty, which x/sys turns into EIO.
	if errors.Is(err, unix.EIO) || errors.Is(err, unix.ESRCH) {
		return Info{}, ErrGone
	} else if err != nil {
		return Info{}, fmt.Errorf("look at process %d: %w", pid, err)
	}
	return describe(found), nil
}

// All describes every process that the caller can see.
func All() ([]Info, error) {
	found, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]Info, len(found))
	for i := range found {
		all[i] = describe(&found[i])
	}
	return all, err
}

func describe(p *unix.KinfoProc) Info {
	return Info{
		ID:     ID{int(p.Proc.P_pid), p.Proc.P_starttime.Nano()},
		Group:  int(p.Eproc.Pgid),
		Zombie: p.Proc.P_stat == zombie,
	}
}
