package portable

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// freebsd runs owned services under daemon(8), which restarts a process however
// it ended. It needs FreeBSD 13.
type freebsd struct{ machine }

func (freebsd) dir() string { return "/usr/local/etc/rc.d" }

func (freebsd) features() []feature {
	return launcherFeatures(user, reloadable, restartDelay, restartAlways, restartNever)
}

const freebsdBody = `
. /etc/rc.subr

rcvar=${name}_enable
load_rc_config "$name"
eval ": \${$rcvar:=NO}"
pidfile=$svckit_child.supervisor
command=/usr/sbin/daemon
command_args="-f $svckit_options"' -P "$pidfile" -p "$svckit_child" -o "$svckit_log" /bin/sh -c "$svckit_launch"'`

const freebsdReload = `extra_commands=reload
reload_cmd='pkill -HUP -F "$svckit_child"'`

func (f freebsd) define(id string, def driver.Definition) (driver.File, error) {
	s := newScript("/bin/sh", id, def, "# PROVIDE: "+id, "# REQUIRE: LOGIN", "# KEYWORD: shutdown")
	// The name begins variables, and so must be one.
	s.set("name", "svckit_"+escape(id, ""))
	s.set("desc", def.Description)
	s.set("svckit_child", pidPath(id))
	options := ""
	if def.Restart != driver.RestartNever {
		options = fmt.Sprintf("-R %d", seconds(cmp.Or(def.RestartDelay, time.Second)))
	}
	if def.User != "" {
		options += " -u " + def.User
	}
	s.set("svckit_options", options)
	s.add(freebsdBody)
	if def.Reloadable {
		s.add(freebsdReload)
	}
	s.add("", `run_rc_command "$1"`)
	return s.file(f.dir() + "/" + id), checkAccount(def)
}

func (f freebsd) inspect(ctx context.Context, id string) (driver.Status, error) {
	// service(8) looks in the base system first.
	status := f.locate("/etc/rc.d/"+id, f.dir()+"/"+id)
	if !status.Installed {
		return status, nil
	}
	enabled, err := f.ask(ctx, "/usr/sbin/service", id, "enabled")
	if err != nil {
		return status, err
	}
	out, err := f.ask(ctx, "/usr/sbin/service", id, "onestatus")
	status.Enabled, status.Detail = enabled.Code == 0, words(out)
	if err != nil || out.Code != 0 {
		return status, err
	}
	status.State, status.Active = driver.Running, true
	if f.owns(status) {
		if !f.identify(&status, f.text(pidPath(id))) {
			status.State, status.Detail = driver.Failed, "waits to be restarted"
		}
	} else if pid := regexp.MustCompile(`as pid (\d+)`).FindStringSubmatch(out.Stdout); pid != nil {
		f.identify(&status, pid[1])
	}
	return status, nil
}

func (f freebsd) do(ctx context.Context, op driver.Op, status driver.Status) error {
	switch op {
	case driver.Enable, driver.Disable:
		return f.run(ctx, "/usr/sbin/service", status.ID, string(op))
	case driver.Forget:
		return f.run(ctx, "/usr/sbin/sysrc", "-i", "-x", "svckit_"+escape(status.ID, "")+"_enable")
	}
	// With "one", it acts on a service that is not enabled.
	return f.run(ctx, "/usr/sbin/service", status.ID, "one"+string(op))
}

func (freebsd) refresh(_ context.Context, units []driver.Unit) []error { return batch.All(units, nil) }

func (freebsd) queueRestart(status driver.Status) []string {
	return shell.Later("/usr/sbin/service", status.ID, "onerestart")
}
