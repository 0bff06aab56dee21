//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/svckit/svckit/backends"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/manifest"
)

// door is a way in: the command or the library. It does verb to a manifest.
type door func(backend, verb, path string)

func command(backend, verb, path string) {
	args := map[string][]string{
		"apply":  {"apply", path, "--settle", "0s"},
		"plan":   {"apply", path, "--dry-run"},
		"remove": {"remove", path},
		"render": {"render", path, "--out", workDir + "/out"},
	}[verb]
	run(slices.Concat([]string{*binary, "--backend", backend}, args)...)
}

func library(backend, verb, path string) {
	ctx := context.Background()
	loaded, err := manifest.Load(path)
	must(err)
	m, err := backends.Open(ctx, backends.Named(backend), backends.With(svc.WithSettle(0)))
	must(err)
	switch verb {
	case "apply":
		_, err = m.Ensure(ctx, loaded.Specs...)
	case "plan":
		_, err = m.Plan(ctx, loaded.Specs...)
	case "remove":
		_, err = m.Remove(ctx, loaded.Specs...)
	case "render":
		_, err = m.Render(loaded.Specs...)
	}
	must(err)
	must(m.Close())
}

// step is one timed run in the life of a manifest.
type step struct{ name, backend, verb, manifest string }

func life(n int) []step {
	for _, name := range numbered("vendor-%d", n) {
		save("/lib/systemd/system/"+name+".service", sleeper)
	}
	vendor := "services: {" + strings.Join(numbered("vendor-%d: {}", n), ", ") + "}"
	owned := "services: {" + strings.Join(numbered("own-%[1]d: {exec: [/bin/sleep, 99999%[1]d]}", n), ", ") + "}"
	set := func(n int, config string) string {
		return `services: {set: {exec: [/bin/sleep, infinity], prune: true, instances: ` + list(numbered("host-%d.example.com", n)) +
			`, files: {"/etc/set/{instance}.conf": {content: "{instance} ` + config + `"}}}}`
	}
	return []step{
		{"Vendor units, cold", "systemd", "apply", vendor},
		{"Vendor units, no change", "systemd", "apply", vendor},
		{"Vendor units, stop", "systemd", "apply", strings.ReplaceAll(vendor, "{}", "{state: stopped}")},
		{"Own definitions, cold", "systemd", "apply", owned},
		{"Own definitions, no change", "systemd", "apply", owned},
		{"Own definitions, remove", "systemd", "remove", owned},
		{"A file per instance, cold", "systemd", "apply", set(n, "one")},
		{"A file per instance, no change", "systemd", "apply", set(n, "one")},
		{"A file per instance, dry run of a change", "systemd", "plan", set(n, "two")},
		{"A file per instance, rolling restart", "systemd", "apply", set(n, "two")},
		{"A file per instance, prune half", "systemd", "apply", set(n/2, "two")},
		{"A file per instance, remove the rest", "systemd", "remove", set(n/2, "two")},
		{"Process backend, cold", "process", "apply", set(n, "one")},
		{"Process backend, no change", "process", "apply", set(n, "one")},
		{"Process backend, remove", "process", "remove", set(n, "one")},
		{"Dry run, ten times as many", "systemd", "plan", set(10*n, "one")},
		{"Render for launchd, ten times as many", "launchd", "render", set(10*n, "one")},
	}
}

// features times each feature once through each door, small and large.
func features() {
	sizes := []int{size(100), size(1000)}
	var rows [][]any
	for _, n := range sizes {
		steps := life(n)
		for _, through := range []door{command, library} {
			systemctl("daemon-reload", nil)
			for i, step := range steps {
				if i == len(rows) {
					rows = append(rows, []any{step.name})
				}
				path := save("manifest.yaml", step.manifest)
				do := func() { through(step.backend, step.verb, path) }
				if strings.HasSuffix(step.name, "no change") {
					rows[i] = append(rows[i], show(race(do)[0]))
				} else {
					rows[i] = append(rows[i], show(timed(do)))
				}
			}
		}
	}
	header("Feature", fmt.Sprint(sizes[0], ", command"), "library", fmt.Sprint(sizes[1], ", command"), "library")
	for _, cells := range rows {
		row(cells...)
	}
}

// watch times a watch at rest and after a kill, and status without root.
func watch() {
	n := size(1000)
	vendor, _ := instances(n)
	own := save("own.yaml", "services: {work: {exec: [/bin/sleep, infinity], instances: "+list(numbered("%d", n))+"}}")
	header(fmt.Sprint(n, " instances"), "CPU of `watch` at rest", "and of systemd", "A killed service is back in")
	watchOn("process", own)
	command("process", "remove", own)
	watchOn("systemd", vendor)

	run("install", "-m755", *binary, workDir+"/ensure-running")
	header(fmt.Sprint(n, " instances"), "As root", "Without root, through the broker")
	times := race(
		func() { run(*binary, "status", "-f", vendor) },
		func() {
			run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", workDir+"/ensure-running", "status", "-f", vendor)
		},
	)
	row("`status`", show(times[0]), show(times[1]))
}

func watchOn(backend, path string) {
	command(backend, "apply", path)
	watcher := exec.Command(*binary, "watch", path, "--backend", backend)
	must(watcher.Start())
	time.Sleep(time.Duration(size(1000)) * 3 * time.Millisecond)

	rest := time.Duration(size(1000)) * time.Minute / 1000
	ours, systemd := cpu(watcher.Process.Pid), cpu(1)
	time.Sleep(rest)
	percent := func(used time.Duration) string { return fmt.Sprintf("%.1f%%", 100*used.Seconds()/rest.Seconds()) }
	ours, systemd = cpu(watcher.Process.Pid)-ours, cpu(1)-systemd

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	m, err := backends.Open(ctx, backends.Named(backend))
	must(err)
	pid := func() int {
		status, err := m.Service("work@1").Status(ctx)
		must(err)
		return status.PID
	}
	victim := pid()
	if victim <= 1 {
		must(fmt.Errorf("work@1 has the pid %d", victim))
	}
	must(syscall.Kill(victim, syscall.SIGKILL))
	back := timed(func() {
		for now := victim; now == victim || now == 0; now = pid() {
			time.Sleep(10 * time.Millisecond)
		}
	})
	row(backend, percent(ours), percent(systemd), show(back))
	must(watcher.Process.Signal(syscall.SIGTERM))
	must(watcher.Wait())
	must(m.Close())
}
