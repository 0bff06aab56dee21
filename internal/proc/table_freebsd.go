package proc

import (
	"encoding/binary"
	"encoding/hex"

	"golang.org/x/sys/unix"
)

// The size of struct kinfo_proc on 64-bit machines, and offsets in it.
const (
	recordSize = 1088
	atPID      = 72
	atGroup    = 80
	atStart    = 336
	atState    = 388

	zombie = 5 // SZOMB
)

// Boot gives a text that changes with every boot.
func Boot() (string, error) {
	id, err := unix.SysctlRaw("kern.boot_id")
	return hex.EncodeToString(id), err
}

func one(pid int) ([]byte, error) { return unix.SysctlRaw("kern.proc.pid", pid) }
func every() ([]byte, error)      { return unix.SysctlRaw("kern.proc.proc") }

func describe(record []byte) Info {
	order := binary.NativeEndian
	start := order.Uint64(record[atStart:])*1e6 + order.Uint64(record[atStart+8:])
	return Info{
		ID:     ID{int(order.Uint32(record[atPID:])), int64(start)},
		Group:  int(order.Uint32(record[atGroup:])),
		Zombie: record[atState] == zombie,
	}
}
