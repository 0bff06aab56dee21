//go:build !linux

package proc

import "io/fs"

// WritesTo reports whether file is known to be the standard output or error of
// a process. Only Linux tells.
func WritesTo(int, fs.FileInfo) bool { return false }
