package portable

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// openrc runs owned services under supervise-daemon, which restarts a process
// however it ended.
type openrc struct{ machine }

const openrcState = "/run/openrc/"

func (openrc) dir() string { return "/etc/init.d" }

func (openrc) features() []feature {
	return launcherFeatures(user, group, stopTimeout, reloadable, restartDelay, restartAlways, restartNever)
}

const openrcBody = `supervisor=supervise-daemon
command=/bin/sh
command_args='-c "$svckit_guard && $svckit_launch"'
output_log=$svckit_log
error_log=$svckit_log

depend() {
	use dns logger net
	after localmount
}

start_pre() {
	checkpath --quiet --file --mode 0600 --owner "${command_user:-0}" "$svckit_log"
}`

const openrcReload = `
extra_started_commands=reload
reload() {
	supervise-daemon "$RC_SVCNAME" --signal HUP
}`

func (o openrc) define(id string, def driver.Definition) (driver.File, error) {
	s := newScript("/sbin/openrc-run", id, def)
	s.set("description", cmp.Or(def.Description, id))
	if def.Group != "" {
		s.set("command_user", cmp.Or(def.User, "root")+":"+def.Group)
	} else if def.User != "" {
		s.set("command_user", def.User)
	}
	s.set("retry", fmt.Sprintf("TERM/%d/KILL/5", stopSeconds(def)))

	// When a stop cuts its pause short, the supervisor still starts one more child.
	guard := "[ ! -L " + openrcState + "stopping/" + id + " ]"
	if def.Restart == driver.RestartNever {
		// It cannot be told not to respawn, so it gets one try that does nothing.
		guard = openrcOnce(id)
		s.add("respawn_max=1")
	} else {
		s.add("respawn_max=0", fmt.Sprint("respawn_delay=", seconds(cmp.Or(def.RestartDelay, time.Second))))
	}
	s.set("svckit_guard", guard)
	s.add(openrcBody)
	if def.Reloadable {
		s.add(openrcReload)
	}
	return s.file(o.dir() + "/" + id), checkAccount(def)
}

// openrcOnce is the shell test that holds only for a service's first process.
func openrcOnce(id string) string {
	return `[ "$(cat ` + openrcState + "options/" + id + `/start_count)" = 0 ]`
}

func (o openrc) inspect(ctx context.Context, id string) (driver.Status, error) {
	if !o.exists(openrcState + "softlevel") {
		return driver.Status{}, driver.Errorf(driver.ErrNoManager, "OpenRC did not boot this host: %ssoftlevel is missing", openrcState)
	}
	status := o.locate(o.dir() + "/" + id)
	status.Enabled = len(o.bootLevels(id)) > 0
	marked := func(state string) bool { return o.exists(openrcState + state + "/" + id) }
	switch {
	case marked("stopping"):
		status.State, status.Detail = driver.Stopping, "stopping"
	case marked("starting"):
		status.State, status.Detail = driver.Starting, "starting"
	case marked("inactive"):
		status.State, status.Detail, status.Active = driver.Idle, "inactive", true
	case marked("started"):
		return o.inspectStarted(ctx, id, status)
	case marked("failed"):
		status.State, status.Detail = driver.Failed, "failed"
	default:
		status.Detail = "stopped"
	}
	return status, nil
}

// bootLevels gives the runlevels of an ordinary boot that start the service.
func (o openrc) bootLevels(id string) []string {
	return slices.DeleteFunc([]string{"sysinit", "boot", "default"}, func(level string) bool {
		return !o.exists("/etc/runlevels/" + level + "/" + id)
	})
}

// inspectStarted looks behind "started", which OpenRC also says of a supervised
// service between two crashes.
func (o openrc) inspectStarted(ctx context.Context, id string, status driver.Status) (driver.Status, error) {
	value := func(name string) string { return o.text(openrcState + "options/" + id + "/" + name) }
	status.State, status.Detail, status.Active = driver.Running, "started", true
	status.Restarts, _ = strconv.Atoi(value("start_count"))
	started, err := os.Lstat(o.real(openrcState + "started/" + id))
	if err == nil {
		status.RunID = started.ModTime().Format(time.RFC3339Nano)
	}

	// The supervisor notes its child's pid a moment after the start has returned.
	const noteTime = 5 * time.Second
	switch child := value("child_pid"); {
	case status.Restarts > 0 && strings.Contains(o.text(status.Source), openrcOnce(id)):
		// What runs now, if anything, is the try that does nothing.
	case o.identify(&status, child):
		return status, nil
	case child != "":
	case err == nil && time.Since(started.ModTime()) < noteTime && o.exists(openrcState+"supervise-"+id+".ctl"):
		status.State, status.Detail = driver.Starting, "starting"
		return status, nil
	default:
		out, err := o.ask(ctx, "/sbin/rc-service", id, "status")
		if err != nil || out.Code == 0 {
			o.identify(&status, o.text(value("pidfile")))
			return status, err
		}
	}
	status.State, status.Detail, status.RunID = driver.Failed, "crashed", ""
	return status, nil
}

func (o openrc) do(ctx context.Context, op driver.Op, status driver.Status) error {
	switch op {
	case driver.Enable:
		return o.run(ctx, "/sbin/rc-update", "add", status.ID, "default")
	case driver.Disable:
		return o.run(ctx, append([]string{"/sbin/rc-update", "delete", status.ID}, o.bootLevels(status.ID)...)...)
	}
	if op == driver.Forget || op == driver.Stop && !status.Active {
		return o.remove(openrcState + "failed/" + status.ID)
	}
	return o.run(ctx, "/sbin/rc-service", status.ID, string(op))
}

// refresh rebuilds the dependency tree once, or starts would race to do it.
func (o openrc) refresh(ctx context.Context, units []driver.Unit) []error {
	return batch.All(units, o.run(ctx, "/sbin/rc-update", "--update"))
}

func (openrc) queueRestart(status driver.Status) []string {
	return shell.Later("/sbin/rc-service", status.ID, "restart")
}
