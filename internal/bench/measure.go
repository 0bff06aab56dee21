//go:build linux

package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	workDir = "/var/lib/bench"
	sleeper = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// size scales a size down for a quick run.
func size(n int) int {
	if *quick {
		return max(min(n, 2), n/200)
	}
	return n
}

func numbered(format string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i+1)
	}
	return names
}

func list(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

// save writes a file, in the work directory unless its name is absolute.
func save(name, content string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(workDir, name)
	}
	must(os.MkdirAll(filepath.Dir(name), 0o755))
	must(os.WriteFile(name, []byte(content), 0o644))
	return name
}

// run runs a command that must succeed, and gives its peak memory in MiB. The
// kernel counts this process's own as a floor.
func run(argv ...string) float64 {
	cmd := exec.Command(argv[0], argv[1:]...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.Env = &out, &out, append(os.Environ(), "LC_ALL=C.UTF-8", "HOME=/root")
	if err := cmd.Run(); err != nil {
		log.Fatalf("%.200s: %v\n%.2000s", strings.Join(argv, " "), err, &out)
	}
	return float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

func systemctl(verb string, args []string) { run(append([]string{"systemctl", verb}, args...)...) }

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func median(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

// race times contenders in turn, so that they share the machine's moods, and
// gives the median of each. It goes on for about three seconds, and three rounds.
func race(contenders ...func()) []time.Duration {
	samples := make([][]time.Duration, len(contenders))
	for began := time.Now(); len(samples[0]) < 1 || !*quick && (len(samples[0]) < 3 || time.Since(began) < 3*time.Second); {
		for i, contender := range contenders {
			samples[i] = append(samples[i], timed(contender))
		}
	}
	medians := make([]time.Duration, len(samples))
	for i := range samples {
		medians[i] = median(samples[i])
	}
	return medians
}

// cpu is the processor time that a process has used, in all its threads.
func cpu(pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(err)
	var total time.Duration
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))[12:14] {
		ticks, err := strconv.Atoi(field)
		must(err)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

func show(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= 20*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

// against shows a peer's time, and how many times svckit's that is.
func against(peer, ours time.Duration) string {
	return fmt.Sprintf("%s (%.1fx)", show(peer), float64(peer)/float64(ours))
}

func header(cells ...any) {
	fmt.Println()
	row(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}

func row(cells ...any) {
	for _, cell := range cells {
		fmt.Print("| ", cell, " ")
	}
	fmt.Println("|")
}
