package launchd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

// Inspect implements [driver.Backend]. It asks launchctl once for each domain,
// and once more for each job that is loaded and looks wrong.
func (b *Backend) Inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	tasks := b.survey(ctx, units)
	each(ctx, where(tasks, b.suspect), b.examine)
	statuses := make([]driver.Status, len(tasks))
	for i, t := range tasks {
		if t.err != nil {
			return nil, t.err
		}
		statuses[i] = b.status(t)
	}
	if depth == driver.Full && slices.ContainsFunc(statuses, func(s driver.Status) bool { return s.PID != 0 }) {
		if err := b.identifyRuns(ctx, statuses); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// suspect reports whether a job lacks a process for no evident good reason.
func (b *Backend) suspect(t *task) bool {
	r := t.row
	if !t.loaded || r.pid != 0 || r.state != "" {
		return false
	}
	// launchd itself ends idle jobs with SIGTERM or SIGKILL.
	faulted := r.exit != nil && (r.exit.Code != 0 || crashed(*r.exit))
	return faulted || b.restingState(t.job, r) != driver.Idle
}

func (b *Backend) status(t *task) driver.Status {
	j, r := t.job, t.row
	status := driver.Status{
		ID: j.label, Source: j.path, Enabled: !t.disabled, PID: r.pid, Exit: r.exit, Detail: b.detail(t),
		// An app can hand launchd a job that has no plist.
		Installed: j.installed() || t.loaded && !plistName(r.path),
	}
	switch {
	case !t.loaded && !j.installed():
		status.State = driver.NotInstalled
		return status
	case !t.loaded:
		status.State = driver.Stopped
		return status
	case r.state == stateStopping:
		status.State = driver.Stopping
	case r.spawning(), r.pid != 0 && j.kind() == kindOneshot:
		status.State = driver.Starting
	case r.pid != 0:
		status.State = driver.Running
	default:
		status.State = b.restingState(j, r)
	}
	dead := status.State == driver.Stopped || status.State == driver.Failed
	status.Active = !dead || b.comesBack(j, r)
	if j.supervised() && r.endedBadly() && r.pid != 0 {
		status.Restarts = 1 // at least; the count would cost a call
	}
	if j.supervised() && r.runs > 1 {
		status.Restarts = r.runs - 1
	}
	return status
}

// restingState judges a loaded job that has no process.
func (b *Backend) restingState(j job, r row) driver.State {
	switch {
	case r.exit != nil && (j.respawns(*r.exit) || b.heldUp(j)):
		return driver.Failed
	case r.state == stateRespawning && r.endedBadly():
		return driver.Failed
	case !j.daemon() && j.onDemand() && !b.heldUp(j):
		return driver.Idle
	case r.endedBadly():
		return driver.Failed
	case j.keys == nil, r.exit != nil && !j.daemon():
		return driver.Idle
	}
	return driver.Stopped
}

// comesBack reports whether launchd may yet give a dead job a process.
func (b *Backend) comesBack(j job, r row) bool {
	if r.exit == nil {
		return true // it is held for its first run
	}
	return r.state == stateRespawning || j.respawns(*r.exit) || j.onDemand()
}

// heldUp reports whether a PathState condition asks for a process now.
func (b *Backend) heldUp(j job) bool {
	for name, wanted := range j.keys.Dict("KeepAlive").Dict("PathState") {
		if path.IsAbs(name) && wanted == b.exists(name) {
			return true
		}
	}
	return false
}

// exitCannotRun is what launchd records when it cannot execute a program.
const exitCannotRun = 78

func (b *Backend) detail(t *task) string {
	j, r := t.job, t.row
	var parts []string
	switch {
	case !t.loaded && !j.installed():
		return b.whereLooked(j.label)
	case !t.loaded:
		parts = append(parts, "not loaded")
	case r.pid != 0:
		parts = append(parts, cmp.Or(r.state, "running"))
	default:
		parts = append(parts, cmp.Or(r.state, "not running"))
		if j.onDemand() {
			parts = append(parts, "waits for "+strings.Join(j.triggers(), ", "))
		}
		if r.endedBadly() {
			parts = append(parts, fmt.Sprintf("last ended with %v", r.exit))
		}
		if r.exit != nil && r.exit.Code == exitCannotRun {
			if err := b.cannotRun(j); err != nil {
				parts = append(parts, err.Error())
			}
		}
	}
	if j.fault != nil {
		parts = append(parts, j.fault.Error())
	}
	return strings.Join(parts, "; ")
}
