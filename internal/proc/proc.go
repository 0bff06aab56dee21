// Package proc finds processes and tells them from others that had their pid.
//
// It works on Linux, macOS, OpenBSD and 64-bit FreeBSD. Elsewhere its functions
// give [errors.ErrUnsupported].
package proc

import "errors"

// ErrGone is a process, or a whole group, that does not exist.
var ErrGone = errors.New("no such process")

// ID names one process within one boot.
type ID struct {
	PID   int   `json:"pid"`
	Start int64 `json:"start"` // in the kernel's own unit; setting the clock does not move it
}

// Is reports whether both name the same process.
func (id ID) Is(other ID) bool {
	return id.PID == other.PID && max(id.Start-other.Start, other.Start-id.Start) <= startSlack
}

// Info describes a process.
type Info struct {
	ID
	Group  int
	Zombie bool // it has ended, and its parent has not yet noticed
}

// Signal is a request to a process.
type Signal int

// The signals.
const (
	Probe Signal = iota // sends nothing
	Hangup
	Terminate
	Kill
)
