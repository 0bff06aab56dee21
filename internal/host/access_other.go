//go:build !linux

package host

import "os"

func inheritAccess(*os.File, string) error { return nil }
