package systemdtest

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// insideVar holds the name of the test that a box was booted for.
const insideVar = "SVCKIT_SYSTEMDTEST"

// Enter runs the calling top-level test or benchmark again in a fresh box, and
// relays its output and verdict. It returns true only in there:
//
//	if !systemdtest.Enter(t) {
//		return
//	}
//
// In the box, every user can run [os.Executable]. Where no box can boot, the
// test is skipped, or fails if SVCKIT_REQUIRE_SYSTEMD is set.
func Enter(t testing.TB, opts ...Option) bool {
	t.Helper()
	if os.Getenv(insideVar) == t.Name() && isBox("") {
		return true
	}
	args := testFlags(t)
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	if dir := flagValue("test.gocoverdir"); dir != "" && !c.asUser {
		opts, args = append(opts, Share(dir)), append(args, "-test.gocoverdir="+dir)
	}

	box, err := Boot(t.Context(), opts...)
	if err != nil && os.Getenv("SVCKIT_REQUIRE_SYSTEMD") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	defer func() {
		if err := box.Close(); err != nil {
			t.Errorf("close the box: %v", err)
		}
	}()

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// Go builds tests in a directory that only its owner can enter.
	program := "/usr/local/libexec/systemdtest/" + filepath.Base(self)
	if err := box.run(t.Context(), "install", "-D", self, program); err != nil {
		t.Fatal(err)
	}
	cmd := box.Command(t.Context(), append([]string{program}, args...)...)
	cmd.Env = append(cmd.Env, insideVar+"="+t.Name())
	out, err := cmd.CombinedOutput()
	relay(t, out, err)
	return false
}

func relay(t testing.TB, out []byte, err error) {
	t.Helper()
	_, benchmark := t.(*testing.B)
	verdict := func(word string) bool { return bytes.Contains(out, []byte("--- "+word+": "+t.Name()+" (")) }
	switch {
	case err != nil:
		t.Fatalf("in the box: %v\n%s", err, out)
	case benchmark:
		fmt.Print(string(out))
		t.SkipNow() // the figures are those from the box
	case verdict("SKIP"):
		t.Skipf("in the box:\n%s", out)
	case verdict("PASS"):
		t.Logf("in the box:\n%s", out)
	default:
		t.Fatalf("the test gave no verdict in the box:\n%s", out)
	}
}

// testFlags select the calling test, and those of its subtests that were asked for.
func testFlags(t testing.TB) []string {
	only := func(name string) string {
		pattern := "-" + name + "=^" + regexp.QuoteMeta(t.Name()) + "$"
		if _, subtests, ok := strings.Cut(flagValue(name), "/"); ok {
			pattern += "/" + subtests
		}
		return pattern
	}
	args := []string{"-test.short=" + flagValue("test.short")}
	test, ok := t.(*testing.T)
	if !ok {
		return append(args, "-test.run=^$", only("test.bench"),
			"-test.benchtime="+flagValue("test.benchtime"), "-test.benchmem="+flagValue("test.benchmem"))
	}
	if deadline, ok := test.Deadline(); ok {
		// The inner test times out first, as its stack is the one that matters.
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	return append(args, "-test.v", only("test.run"))
}

func flagValue(name string) string { return flag.Lookup(name).Value.String() }
