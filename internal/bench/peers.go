//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/kardianos/service"
)

// instances writes the manifest for n instances of the template "work".
func instances(n int) (manifest string, units []string) {
	save("/lib/systemd/system/work@.service", sleeper)
	return save("work.yaml", "services: {work: {instances: "+list(numbered("%d", n))+"}}"), numbered("work@%d.service", n)
}

// peers times the run that changes nothing.
func peers() {
	header("No change", "Instances", "Peer (times ours)", "ensure-running")
	for _, n := range []int{size(1), size(100), size(1000)} {
		manifest, units := instances(n)
		apply := func() { run(*binary, "apply", manifest, "--settle", "0s") }
		apply()
		compare := func(name string, peer, ours func()) {
			times := race(peer, ours)
			row(name, n, against(times[0], times[1]), show(times[1]))
		}
		compare("`systemctl is-active`, then `is-enabled`", func() { systemctl("is-active", units); systemctl("is-enabled", units) }, apply)
		if n == size(1000) {
			compare("`systemctl show`, against `status`",
				func() { systemctl("show", append([]string{"-pActiveState,SubState,UnitFileState,MainPID"}, units...)) },
				func() { run(*binary, "status", "-f", manifest) })
			row("Peak memory", n, "", fmt.Sprintf("%.0f MiB", run(*binary, "apply", manifest)))
		}
		if n != size(100) {
			continue
		}
		compare("go-systemd, in a loop", func() { goSystemd(units) }, apply)
		compare("kardianos/service, in a loop (running only)", func() { kardianos(n) }, apply)
		if _, err := exec.LookPath("puppet"); err == nil {
			site := save("site.pp", "service { "+list(numbered("'work@%d'", n))+": ensure => running, enable => true, provider => systemd }")
			compare("Puppet", func() { run("puppet", "apply", site) }, apply)
		}
		if _, err := exec.LookPath("ansible-playbook"); err == nil {
			play := save("play.yaml", `[{hosts: all, gather_facts: false, tasks: [{loop: `+list(units)+
				`, systemd: {name: "{{ item }}", state: started, enabled: true}}]}]`)
			compare("Ansible", func() {
				run("ansible-playbook", "-i", "localhost,", "-c", "local", "-e", "ansible_python_interpreter=/usr/bin/python3", play)
			}, apply)
		}
	}
}

func goSystemd(units []string) {
	ctx := context.Background()
	conn, err := dbus.NewSystemdConnectionContext(ctx)
	must(err)
	defer conn.Close()
	for _, unit := range units {
		for _, property := range []string{"ActiveState", "UnitFileState"} {
			_, err := conn.GetUnitPropertyContext(ctx, unit, property)
			must(err)
		}
	}
}

func kardianos(n int) {
	for _, name := range numbered("work@%d", n) {
		s, err := service.New(nil, &service.Config{Name: name})
		must(err)
		if status, err := s.Status(); status != service.StatusRunning {
			log.Fatalf("%s: status %v, %v", name, status, err)
		}
	}
}

// cold times enabling and starting, and how much of that is systemd's own work.
func cold() {
	header("Cold, instances", "`systemctl enable --now` (times ours)", "ensure-running `--settle 0s`", "systemd's CPU within ours", "Peak memory")
	for _, n := range []int{size(100), size(300), size(1000)} {
		manifest, units := instances(n)
		var theirs, ours, manager []time.Duration
		var memory float64
		for range min(size(3), 3) {
			systemctl("daemon-reload", nil)
			theirs = append(theirs, timed(func() { systemctl("enable", append([]string{"--now"}, units...)) }))
			systemctl("disable", append([]string{"--now"}, units...))

			systemctl("daemon-reload", nil)
			before := cpu(1)
			ours = append(ours, timed(func() { memory = run(*binary, "apply", manifest, "--settle", "0s") }))
			manager = append(manager, cpu(1)-before)
			run(*binary, "remove", manifest)
		}
		row(n, against(median(theirs), median(ours)), show(median(ours)), show(median(manager)), fmt.Sprintf("%.0f MiB", memory))
	}
}
