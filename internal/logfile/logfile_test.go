package logfile_test

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/internal/logfile"
	"github.com/svckit/svckit/svc/driver"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func add(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t, err)
	_, err = file.WriteString(text)
	must(t, errors.Join(err, file.Close()))
}

func last(t *testing.T, path string, n int) (lines []string) {
	t.Helper()
	for line, err := range logfile.Lines(t.Context(), path, driver.LogOptions{Lines: n}) {
		must(t, err)
		lines = append(lines, line)
	}
	return lines
}

func FuzzLastLines(f *testing.F) {
	for _, text := range []string{
		"", "\n", "a", "a\nb\nc\n", "a\nb\nc", "\n\n\n", "a\r\nb\r\n", "\x00\x00a\n",
		strings.Repeat("a line\n", 20_000), strings.Repeat("x", 3*logfile.MaxLine) + "\nshort\n",
	} {
		for _, n := range []uint16{0, 1, 2, 10_000} {
			f.Add(text, n)
		}
	}
	f.Fuzz(func(t *testing.T, text string, n uint16) {
		path := filepath.Join(t.TempDir(), "log")
		add(t, path, text)
		all := slices.Collect(strings.Lines(text))
		var want []string
		for _, line := range all[max(0, len(all)-int(n)):] {
			if line = strings.TrimLeft(line, "\x00"); line != "" {
				line = strings.TrimSuffix(line, "\n")
				want = append(want, strings.TrimSuffix(line[:min(len(line), logfile.MaxLine)], "\r"))
			}
		}
		if got := last(t, path, int(n)); !slices.Equal(got, want) {
			t.Errorf("got %d lines, want %d: %.40q", len(got), len(want), got)
		}
	})
}

func TestMissingFileHasNoLines(t *testing.T) {
	if got := last(t, filepath.Join(t.TempDir(), "none"), 5); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestDeviceKeepsNoOutput(t *testing.T) {
	next, stop := iter.Pull2(logfile.Lines(t.Context(), os.DevNull, driver.LogOptions{Lines: 1}))
	defer stop()
	if _, err, _ := next(); !errors.Is(err, driver.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestFollow(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next, stop := iter.Pull2(logfile.Lines(ctx, path, driver.LogOptions{Lines: 1, Follow: true}))
	defer stop()
	expect := func(lines ...string) {
		t.Helper()
		for _, want := range lines {
			if got, err, _ := next(); got != want || err != nil {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
	}

	add(t, path, "old\nlast\n")
	expect("last")
	add(t, path, "whole\nhal")
	expect("whole")
	add(t, path, "ves\n")
	expect("halves")

	must(t, os.Rename(path, path+".1"))
	add(t, path+".1", "late\n")
	add(t, path, "rotated\n")
	expect("late", "rotated")

	must(t, os.Truncate(path, 0))
	add(t, path, "truncated, and longer than before\n")
	expect("truncated, and longer than before")

	must(t, os.Remove(path))
	add(t, path, "anew\n")
	expect("anew")

	cancel()
	if line, err, more := next(); more {
		t.Errorf("after the end: %q, %v", line, err)
	}
}
