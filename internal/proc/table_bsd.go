//go:build freebsd || openbsd

package proc

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// These kernels add the time of the boot to a start time, and both move when
// the clock is set. Their difference stays, but for a microsecond of rounding.
const startSlack = 1

// Find describes the process that has pid now, or gives [ErrGone].
func Find(pid int) (Info, error) {
	found, err := read(func() ([]byte, error) { return one(pid) })
	if errors.Is(err, unix.ESRCH) || err == nil && len(found) == 0 {
		return Info{}, ErrGone
	} else if err != nil {
		return Info{}, fmt.Errorf("look at process %d: %w", pid, err)
	}
	return found[0], nil
}

// All describes every process that the caller can see.
func All() ([]Info, error) {
	for {
		// ENOMEM means that the table grew after its size was asked for.
		if all, err := read(every); !errors.Is(err, unix.ENOMEM) {
			return all, err
		}
	}
}

func read(query func() ([]byte, error)) ([]Info, error) {
	boot, err := unix.SysctlTimeval("kern.boottime")
	if err != nil {
		return nil, err
	}
	table, err := query()
	if err != nil {
		return nil, err
	}
	if len(table)%recordSize != 0 {
		return nil, fmt.Errorf("this kernel's process table has an unknown layout: %w", errors.ErrUnsupported)
	}
	var all []Info
	for record := range slices.Chunk(table, recordSize) {
		info := describe(record)
		info.Start -= boot.Nano() / 1000
		all = append(all, info)
	}
	return all, nil
}
