package systemd

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/svckit/svckit/svc/driver"
)

const (
	// Fewer units than minGroup start faster one by one. With maxGroup, a unit's
	// timeout is not spent on thousands of others.
	minGroup = 32
	maxGroup = 256

	restartDelay = time.Second
)

// The D-Bus types of StartTransientUnit.
type (
	property struct {
		Name  string
		Value dbus.Variant
	}
	transientUnit struct {
		Name       string
		Properties []property
	}
	execCommand struct {
		Program       string
		Argv          []string
		IgnoreFailure bool
	}
)

func prop(name string, value any) property { return property{name, dbus.MakeVariant(value)} }

func uniqueName(purpose string) string {
	return "svckit-" + purpose + "-" + strings.ToLower(rand.Text()[:12])
}

// errand is a service that runs one command and leaves no trace.
func errand(description string, argv ...string) []property {
	return []property{
		prop("Description", description),
		prop("Type", "oneshot"),
		prop("ExecStart", []execCommand{{Program: argv[0], Argv: argv}}),
		prop("DefaultDependencies", false),
		prop("CollectMode", "inactive-or-failed"),
	}
}

func (m *manager) startTransient(ctx context.Context, unit transientUnit, others ...transientUnit) error {
	_, err := m.call(ctx, "StartTransientUnit", unit.Name, "replace", unit.Properties, others)
	if isBusError(err, busName+".UnitExists") {
		return nil // the call was repeated
	}
	return err
}

// queueRestart leaves the restart to a timer, which outlives the caller.
func (r *jobRun) queueRestart(ctx context.Context, id string) error {
	scope := "--system"
	if r.tree.user {
		scope = "--user"
	}
	name, description := uniqueName("restart"), "Restart of "+id
	timer := transientUnit{name + ".timer", []property{
		prop("Description", description),
		prop("OnActiveSec", uint64(restartDelay.Microseconds())),
		prop("AccuracyUSec", uint64(time.Millisecond.Microseconds())),
		prop("RemainAfterElapse", false),
	}}
	service := transientUnit{name + serviceSuffix, errand(description, "systemctl", scope, "--no-block", "restart", "--", id)}
	return r.manager.startTransient(ctx, timer, service)
}

// startGroup is units that start in one transaction, as the requirements of a
// throwaway unit. systemd then walks their common dependencies once.
type startGroup struct {
	ids  []string
	once sync.Once
	jobs map[string]dbus.ObjectPath
}

// groupStarts gives each unit's group, or nil for one that starts by itself.
func (r *jobRun) groupStarts() []*startGroup {
	groups := make([]*startGroup, len(r.found))
	// The broker tells a client only about the jobs that it asked for by name.
	if r.op != driver.Start || r.manager.broker {
		return groups
	}
	group := new(startGroup)
	for i, unit := range r.found {
		if row := r.rows[unit.id]; row != nil && (!row.down() || row.job != "") || !groupable(unit) {
			continue
		}
		if len(group.ids) == maxGroup {
			group = new(startGroup)
		}
		group.ids, groups[i] = append(group.ids, unit.id), group
	}
	return groups
}

// groupable leaves out a unit that a second start would run twice, and one that
// may start as a dependency only.
func groupable(unit installed) bool {
	return unit.known() && !unit.masked() && !unit.oneshot && !isTrue(unit.merged.last("Unit", "RefuseManualStart"))
}

// jobOf starts the group if this is its first unit, and gives the unit's job.
// Without one, the unit is started by itself, which also tells what is wrong.
func (g *startGroup) jobOf(ctx context.Context, r *jobRun, id string) dbus.ObjectPath {
	if g == nil || len(g.ids) < minGroup {
		return ""
	}
	g.once.Do(func() { g.jobs = g.start(ctx, r) })
	return g.jobs[id]
}

func (g *startGroup) start(ctx context.Context, r *jobRun) map[string]dbus.ObjectPath {
	// Unlike Wants, Requires refuses the whole transaction if any part of it is
	// unsound. Once queued, the units fail or succeed each for itself.
	properties := append(errand("Start of a set of services", "true"), prop("Requires", g.ids))
	if r.manager.startTransient(ctx, transientUnit{uniqueName("start") + serviceSuffix, properties}) != nil {
		return nil
	}
	queued, err := r.manager.table(ctx, 6, "ListJobs")
	if err != nil {
		return nil
	}
	jobs := make(map[string]dbus.ObjectPath, len(g.ids))
	for _, fields := range queued {
		if id, ok := fields[1].(string); ok && fields[2] == "start" {
			jobs[id], _ = fields[4].(dbus.ObjectPath)
		}
	}
	for _, id := range g.ids {
		if jobs[id] == "" {
			jobs[id] = r.log.lastEnded(id)
		}
	}
	return jobs
}
