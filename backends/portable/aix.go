package portable

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// aix runs owned services as subsystems of the system resource controller. The
// subsystem's program is the init script, so a change needs no new subsystem.
type aix struct{ machine }

func (aix) dir() string { return "/etc/rc.d/init.d" }

func (aix) features() []feature { return launcherFeatures(restartFailed) }

const aixBody = `
case $1 in
start) startsrc -s "$subsystem" ;;
stop) stopsrc -s "$subsystem" ;;
run) (umask 077 && : >>"$svckit_log") && exec /bin/sh -c "$svckit_launch" </dev/null >>"$svckit_log" 2>&1 ;;
*) echo "usage: $0 start|stop" >&2; exit 2 ;;
esac`

func (a aix) define(id string, def driver.Definition) (driver.File, error) {
	s := newScript("/bin/sh", id, def)
	s.set("subsystem", id)
	s.add(aixBody)
	return s.file(a.dir() + "/" + id), nil
}

func (a aix) bootLinks(id string) []string {
	return a.matches("/etc/rc.d/rc2.d/[SK][0-9][0-9]" + id)
}

func (a aix) inspect(ctx context.Context, id string) (driver.Status, error) {
	status := a.locate(a.dir() + "/" + id)
	status.Enabled = slices.ContainsFunc(a.bootLinks(id), func(link string) bool { return strings.Contains(link, ".d/S") })
	out, err := a.ask(ctx, "lssrc", "-s", id)
	_, row, _ := strings.Cut(out.Stdout, "\n")
	fields := strings.Fields(row) // the name, perhaps a group, perhaps a pid, and the state
	if err != nil || out.Code != 0 || len(fields) < 2 {
		return status, err
	}
	if !status.Installed {
		// Such a subsystem is started from /etc/inittab or /etc/rc.tcpip.
		status.Installed, status.Source, status.Static = true, "the subsystem "+id, true
	}
	switch status.Detail = fields[len(fields)-1]; status.Detail {
	case "active":
		status.State, status.RunID = driver.Running, fields[len(fields)-2]
		status.PID, _ = strconv.Atoi(status.RunID)
	case "inoperative":
	default:
		status.State = driver.Stopping
	}
	return status, nil
}

func (a aix) do(ctx context.Context, op driver.Op, status driver.Status) error {
	switch op {
	case driver.Enable:
		var links []driver.File
		for _, prefix := range []string{"S90", "K10"} {
			links = append(links, driver.File{Path: "/etc/rc.d/rc2.d/" + prefix + status.ID, Type: driver.Link, Data: []byte(status.Source)})
		}
		return errors.Join(host.FS{Root: a.root}.Write(links)...)
	case driver.Disable:
		return a.remove(a.bootLinks(status.ID)...)
	case driver.Forget:
		if status.Detail == "" {
			return nil // it never became a subsystem
		}
		return a.run(ctx, "rmssys", "-s", status.ID)
	}
	command := map[driver.Op]string{driver.Start: "startsrc", driver.Stop: "stopsrc", driver.Reload: "refresh"}[op]
	return a.run(ctx, command, "-s", status.ID)
}

func (a aix) refresh(ctx context.Context, units []driver.Unit) []error {
	return batch.Each(ctx, units, 1, func(ctx context.Context, i int) error {
		status, err := a.inspect(ctx, units[i].ID)
		if err != nil || !a.owns(status) || status.Detail != "" {
			return err
		}
		// As root, restarted after a crash, and stopped by SIGTERM and then SIGKILL.
		return a.run(ctx, "mkssys", "-s", units[i].ID, "-p", status.Source, "-a", "run", "-u", "0", "-R", "-S", "-n", "15", "-f", "9")
	})
}

func (aix) queueRestart(status driver.Status) []string {
	const restart = `stopsrc -s "$0"; while lssrc -s "$0" | grep -Eq ' (active|stopping)$'; do sleep 1; done; startsrc -s "$0"`
	return shell.Later("/bin/sh", "-c", restart, status.ID)
}
