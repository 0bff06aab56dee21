package launchd

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"
)

// restartScript is Restart for a caller that will not live to see it through.
// The Runner gives it a session of its own, so it outlives the job's process
// group. Its arguments are the domain, the label, the plist (empty for a job
// that cannot be unloaded), whether the job is disabled, and the seconds to wait.
const restartScript = `
domain=${1:?} job=$1/${2:?} plist=$3 disabled=$4 left=$5
again() { left=$((left - 1)); [ "$left" -gt 0 ] && sleep 1; }
{
	sleep 1
	if [ -n "$plist" ]; then
		launchctl bootout "$job"
		while launchctl print "$job" && again; do :; done
	fi
	if [ "$disabled" = true ]; then launchctl enable "$job"; fi
	if [ -n "$plist" ]; then
		left=30
		until launchctl bootstrap "$domain" "$plist" || ! again; do :; done
		launchctl kickstart "$job"
	else
		launchctl kickstart -k "$job"
	fi
	if [ "$disabled" = true ]; then launchctl disable "$job"; fi
} </dev/null >/dev/null 2>&1 &
`

func (b *Backend) queueRestart(ctx context.Context, tasks []*task) {
	// Nobody will hear the script fail, so all that can be checked is checked now.
	for _, t := range tasks {
		if b.lacksRoot() {
			t.fail(errNeedsRoot)
		} else if !t.inPlace() {
			t.fail(cmp.Or(b.unloadable(t.job), b.wrongSession(t.job, t.target.domain)))
		}
		t.fail(t.target.check())
	}
	b.prepareLogs(unfailed(tasks))
	each(ctx, unfailed(tasks), func(ctx context.Context, t *task) error {
		plist := t.job.path
		if t.inPlace() {
			plist = ""
		}
		patience := strconv.FormatInt(wholeSeconds(max(t.timeout(), time.Minute)), 10)
		out, err := b.run(ctx, commandLimit, "/bin/sh", "-c", restartScript, "svckit-restart",
			string(t.target.domain), t.target.label, plist, strconv.FormatBool(t.disabled), patience)
		if err == nil && out.Code != 0 {
			return fmt.Errorf("queue the restart: exit status %d: %s", out.Code, out.Stderr)
		}
		return err
	})
}
