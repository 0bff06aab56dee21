package portable

import (
	"context"
	"strconv"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// sysv runs LSB init scripts on Linux. Nothing supervises.
type sysv struct{ machine }

func (sysv) dir() string { return "/etc/init.d" }

func (sysv) features() []feature { return launcherFeatures(stopTimeout, reloadable, restartNever) }

// sysvBody keeps the boot and start time beside the pid, so that it never
// signals a process that merely has the same number.
const sysvBody = `
identify() {
	read -r boot </proc/sys/kernel/random/boot_id && stat=$(cat "/proc/$1/stat" 2>/dev/null) || return
	set -- "$1" ${stat##*) }
	[ "$2" != Z ] && echo "$1 $boot ${21}"
}

running() {
	[ -s "$pidfile" ] && read -r pid rest <"$pidfile" && [ "$(identify "$pid")" = "$pid $rest" ]
}

outlasts() {
	tenths=$(($1 * 10))
	while running; do
		[ $((tenths -= 1)) -ge 0 ] || return 0
		sleep 0.1
	done
	return 1
}

start() {
	running && return
	(umask 077 && : >>"$svckit_log") || return
	setsid /bin/sh -c "$svckit_launch" </dev/null >>"$svckit_log" 2>&1 &
	identify $! >"$pidfile" || :
}

stop() {
	if running; then
		kill -s TERM -- "-$pid" || kill -s TERM "$pid"
		outlasts "$stop_seconds"
		kill -s KILL -- "-$pid" 2>/dev/null
		outlasts 5 && return 1
	fi
	rm -f "$pidfile"
}

case $1 in
start) start ;;
stop) stop ;;
restart | force-reload) stop && start ;;
reload) [ "$reloadable" = true ] || exit 3; running && kill -s HUP "$pid" ;;
status)
	if running; then
		echo running
	elif [ -e "$pidfile" ]; then
		echo ended; exit 1
	else
		echo stopped; exit 3
	fi ;;
*) echo "usage: $0 start|stop|restart|reload|status" >&2; exit 2 ;;
esac`

func pidPath(id string) string { return "/var/run/svckit-" + id + ".pid" }

func (v sysv) define(id string, def driver.Definition) (driver.File, error) {
	s := newScript("/bin/sh", id, def,
		"# chkconfig: 2345 90 10",
		"# description: "+id,
		"### BEGIN INIT INFO",
		"# Provides:          "+id,
		"# Required-Start:    $remote_fs $network",
		"# Required-Stop:     $remote_fs $network",
		"# Default-Start:     2 3 4 5",
		"# Default-Stop:      0 1 6",
		"# Short-Description: "+id,
		"### END INIT INFO")
	s.set("description", def.Description)
	s.set("pidfile", pidPath(id))
	s.set("stop_seconds", strconv.Itoa(stopSeconds(def)))
	s.set("reloadable", strconv.FormatBool(def.Reloadable))
	s.add(sysvBody)
	return s.file(v.dir() + "/" + id), nil
}

func (v sysv) inspect(ctx context.Context, id string) (driver.Status, error) {
	status := v.locate(v.dir() + "/" + id)
	status.Enabled = len(v.matches("/etc/rc[2-5].d/S[0-9][0-9]"+id)) > 0
	if !status.Installed {
		return status, nil
	}
	out, err := v.ask(ctx, status.Source, "status")
	status.Detail = words(out)
	// The exit statuses of the LSB.
	const running, deadWithPID, deadWithLock = 0, 1, 2
	switch out.Code {
	case running:
		status.State = driver.Running
		_ = v.identify(&status, v.text(pidPath(id))) || v.identify(&status, v.text("/var/run/"+id+".pid"))
	case deadWithPID, deadWithLock:
		status.State = driver.Failed
	}
	return status, err
}

func (v sysv) do(ctx context.Context, op driver.Op, status driver.Status) error {
	switch {
	case op == driver.Forget:
		return v.remove(append(v.matches("/etc/rc[0-6S].d/[SK][0-9][0-9]"+status.ID), pidPath(status.ID))...)
	case op != driver.Enable && op != driver.Disable:
		return v.run(ctx, status.Source, string(op))
	case !status.Installed:
		return v.remove(v.matches("/etc/rc[2-5].d/S[0-9][0-9]" + status.ID)...)
	case !v.exists("/usr/sbin/update-rc.d"):
		return v.run(ctx, "/sbin/chkconfig", status.ID, map[driver.Op]string{driver.Enable: "on", driver.Disable: "off"}[op])
	}
	// Debian's enable and disable only rename the links that this makes.
	if err := v.run(ctx, "/usr/sbin/update-rc.d", status.ID, "defaults"); err != nil {
		return err
	}
	return v.run(ctx, "/usr/sbin/update-rc.d", status.ID, string(op))
}

func (sysv) refresh(_ context.Context, units []driver.Unit) []error { return batch.All(units, nil) }

func (sysv) queueRestart(status driver.Status) []string { return shell.Later(status.Source, "restart") }
