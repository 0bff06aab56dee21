package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const startSlack = 0

// Boot gives a text that changes with every boot.
func Boot() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("processes cannot be told apart unless /proc is mounted: %w", err)
	}
	return string(bytes.TrimSpace(id)), nil
}

// Find describes the process that has pid now, or gives [ErrGone].
func Find(pid int) (Info, error) {
	// os.ReadFile would make three times the system calls, for every service.
	var stat [1024]byte
	size := 0
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		size, err = unix.Read(fd, stat[:])
		_ = unix.Close(fd)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return Info{}, ErrGone
	} else if err != nil {
		return Info{}, fmt.Errorf("look at process %d: %w", pid, err)
	}
	return parseStat(pid, string(stat[:size]))
}

func parseStat(pid int, stat string) (Info, error) {
	// Fields of proc_pid_stat(5) after the name, which may itself hold anything.
	const state, group, threads, start = 0, 2, 17, 19
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= start {
		return Info{}, fmt.Errorf("process %d has the malformed status %q", pid, stat)
	}
	// A process whose first thread has ended shows Z while the others go on.
	ended := fields[state] == "X" || fields[state] == "Z" && (fields[threads] == "1" || fields[threads] == "0")
	pgid, groupErr := strconv.Atoi(fields[group])
	ticks, startErr := strconv.ParseInt(fields[start], 10, 64)
	return Info{ID: ID{pid, ticks}, Group: pgid, Zombie: ended}, errors.Join(groupErr, startErr)
}

// All describes every process that the caller can see.
func All() ([]Info, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []Info
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if info, err := Find(pid); err == nil {
			all = append(all, info)
		} else if !errors.Is(err, ErrGone) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return all, nil
}

// WritesTo reports whether file is known to be the standard output or error of
// a process. Only Linux tells.
func WritesTo(pid int, file fs.FileInfo) bool {
	for _, fd := range []int{1, 2} {
		if open, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); err == nil && os.SameFile(open, file) {
			return true
		}
	}
	return false
}
