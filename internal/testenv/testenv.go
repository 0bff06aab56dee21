// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Tool gives the path of a program. Without it the test is skipped, or fails
// where SVCKIT_REQUIRE_TOOLS is set.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("SVCKIT_REQUIRE_TOOLS") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}

// Corpus gives the folder of recorded launchd and rcctl data, which is not part
// of the repository. Without it the test is skipped.
func Corpus(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("SVCKIT_CORPUS")
	if dir == "" {
		t.Skip("SVCKIT_CORPUS is not set")
	}
	return dir
}
