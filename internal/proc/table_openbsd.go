package proc

import (
	"encoding/binary"
	"math"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// How much of struct kinfo_proc is asked for, and offsets in it. They are the
// same on every architecture.
const (
	recordSize = 424
	atPID      = 108
	atGroup    = 120
	atState    = 304
	atStart    = 408

	selectAll, selectPID = 0, 1 // KERN_PROC_ALL, KERN_PROC_PID
	zombie, dead         = 5, 6 // SZOMB, SDEAD
)

// Boot gives a text that changes with every boot. The kernel has none, and
// kern.boottime moves when the clock is set, so it dates a file that rc writes.
func Boot() (string, error) {
	info, err := os.Stat("/var/run/dmesg.boot")
	if err != nil {
		return "", err
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 16), nil
}

func one(pid int) ([]byte, error) { return unix.SysctlRaw("kern.proc", selectPID, pid, recordSize, 1) }

func every() ([]byte, error) {
	return unix.SysctlRaw("kern.proc", selectAll, 0, recordSize, math.MaxInt32)
}

func describe(record []byte) Info {
	order := binary.NativeEndian
	start := order.Uint64(record[atStart:])*1e6 + uint64(order.Uint32(record[atStart+8:]))
	return Info{
		ID:     ID{int(order.Uint32(record[atPID:])), int64(start)},
		Group:  int(order.Uint32(record[atGroup:])),
		Zombie: record[atState] == zombie || record[atState] == dead,
	}
}
