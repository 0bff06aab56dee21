package systemd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sync/errgroup"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

const (
	defaultPatience = 2 * time.Minute
	minPatience     = 2 * time.Second

	// A manager that has answered before gets this long to come back, from a
	// daemon-reexec or a restart of the broker. One that never has gets less.
	maxOutage      = 30 * time.Second
	maxFirstOutage = 2 * time.Second

	// maxPatterns is where matching each against every loaded unit costs systemd
	// more than listing too many.
	maxPatterns = 8
)

// manager makes the calls of one request.
type manager struct {
	*bus
	patience time.Duration // the limit on one call
}

func newManager(b *bus, timeout time.Duration) *manager {
	if timeout <= 0 {
		timeout = defaultPatience
	}
	return &manager{b, max(timeout, minPatience)}
}

// call invokes a method of the manager itself.
func (m *manager) call(ctx context.Context, method string, args ...any) ([]any, error) {
	return m.invoke(ctx, managerPath, managerInterface+"."+method, args...)
}

// invoke repeats a call that was lost on the way, so systemd may get it twice.
func (m *manager) invoke(ctx context.Context, object dbus.ObjectPath, method string, args ...any) ([]any, error) {
	bounded, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	var outage time.Duration
	var lost error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		body, err := m.send(bounded, object, method, args)
		switch {
		case err == nil:
			return body, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case m.lifetime.Err() != nil:
			return nil, errClosed
		case bounded.Err() != nil && lost != nil:
			return nil, m.unreachable(lost)
		case bounded.Err() != nil:
			return nil, driver.Errorf(driver.ErrNoManager, "systemd did not answer within %v", m.patience)
		case isBusError(err, dbusError+"AccessDenied", dbusError+"InteractiveAuthorizationRequired"):
			return nil, driver.Errorf(driver.ErrPermission, "systemd refused: %s; run as root", sentence(err))
		case isRefusal(err):
			return nil, err
		case m.hopeless(err, outage):
			return nil, m.unreachable(err)
		}
		_ = host.Clock{}.Sleep(bounded, pause)
		outage, lost = outage+pause, err
	}
}

// isRefusal tells an error of the manager's from trouble on the way to it.
func isRefusal(err error) bool {
	_, answered := errors.AsType[dbus.Error](err)
	return answered && !isBusError(err, dbusError+"NoReply", dbusError+"Disconnected",
		dbusError+"ServiceUnknown", dbusError+"NameHasNoOwner", dbusError+"LimitsExceeded")
}

func (m *manager) hopeless(err error, outage time.Duration) bool {
	if m.current() != nil {
		return outage > maxOutage
	}
	return outage > maxFirstOutage || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// sentence gives one of systemd's messages as a part of ours.
func sentence(err error) string { return strings.TrimSuffix(err.Error(), ".") }

func (m *manager) reload(ctx context.Context) error {
	if _, err := m.call(ctx, "Reload"); err != nil {
		return fmt.Errorf("daemon-reload: %w", err)
	}
	return nil
}

// fileState gives the word of `systemctl is-enabled`, or "" where the manager
// finds no usable file.
func (m *manager) fileState(ctx context.Context, id string) (state string, err error) {
	body, err := m.call(ctx, "GetUnitFileState", id)
	if isRefusal(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	err = dbus.Store(body, &state)
	return state, err
}

// row is the manager's summary of a loaded unit.
type row struct {
	id, load, active, sub string
	job                   string // the type of its queued job, if any
	path                  dbus.ObjectPath
}

func (r *row) pausing() bool { return strings.HasPrefix(r.sub, "auto-restart") }

func (r *row) down() bool { return r.active == "inactive" || r.active == "failed" }

// table calls a method that gives an array of structures with so many fields.
func (m *manager) table(ctx context.Context, fields int, method string, args ...any) ([][]any, error) {
	body, err := m.call(ctx, method, args...)
	if err != nil {
		return nil, err
	}
	if len(body) == 1 {
		if table, ok := body[0].([][]any); ok && (len(table) == 0 || len(table[0]) == fields) {
			return table, nil
		}
	}
	return nil, fmt.Errorf("systemd gave an unexpected answer to %s", method)
}

func (m *manager) listUnits(ctx context.Context, method string, args ...any) ([]row, error) {
	table, err := m.table(ctx, 10, method, args...)
	rows := make([]row, len(table))
	for i, fields := range table {
		text := func(n int) string { s, _ := fields[n].(string); return s }
		rows[i] = row{id: text(0), load: text(2), active: text(3), sub: text(4), job: text(8)}
		rows[i].path, _ = fields[6].(dbus.ObjectPath)
	}
	return rows, err
}

func (m *manager) matching(ctx context.Context, patterns ...string) ([]row, error) {
	return m.listUnits(ctx, "ListUnitsByPatterns", []string{}, patterns)
}

// loaded gives the rows of those units that the manager holds in memory. The
// others are inactive, and loading one just to hear that costs 50 times as much.
func (m *manager) loaded(ctx context.Context, ids []string) (map[string]*row, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rows, err := m.matching(ctx, patternsFor(ids)...)
	all := make(map[string]*row, len(rows))
	for i := range rows {
		all[rows[i].id] = &rows[i]
	}
	asked := make(map[string]*row, min(len(ids), len(rows)))
	for _, id := range ids {
		if row := all[id]; row != nil {
			asked[id] = row
		}
	}
	return asked, err
}

// patternsFor covers the units with few patterns, as narrow as can be.
func patternsFor(ids []string) []string {
	if len(ids) <= maxPatterns {
		return ids
	}
	groups, suffixes := map[unitName]bool{}, map[string]bool{}
	for _, id := range ids {
		name := parseName(id)
		name.instance = ""
		groups[name], suffixes["*"+name.suffix] = true, true
	}
	if len(groups) > maxPatterns {
		return slices.Collect(maps.Keys(suffixes))
	}
	var patterns []string
	for name := range groups {
		if name.templated {
			patterns = append(patterns, name.with("*"))
		} else {
			patterns = append(patterns, name.prefix+name.suffix)
		}
	}
	return patterns
}

// pipeline runs count calls, with enough of them under way to keep systemd busy.
func pipeline(ctx context.Context, count int, call func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(count, maxCalls/2) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				if err := call(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// query asks for one property, such as "Service.MainPID". One GetAll costs
// systemd as much as twenty of these.
type query struct {
	object   dbus.ObjectPath
	property string
	into     any
}

func (m *manager) get(ctx context.Context, queries []query) error {
	return pipeline(ctx, len(queries), func(ctx context.Context, i int) error {
		q := queries[i]
		kind, name, _ := strings.Cut(q.property, ".")
		body, err := m.invoke(ctx, q.object, "org.freedesktop.DBus.Properties.Get", busName+"."+kind, name)
		if isBusError(err, dbusError+"UnknownProperty", dbusError+"UnknownObject") {
			return nil // an older systemd, or a unit that has just gone
		} else if err != nil {
			return err
		}
		return dbus.Store(body, q.into)
	})
}

// resetFailed clears the units' failed state, start limit and count of restarts.
func (m *manager) resetFailed(ctx context.Context, rows map[string]*row) error {
	ids := slices.Collect(maps.Keys(rows))
	return pipeline(ctx, len(ids), func(ctx context.Context, i int) error {
		if _, err := m.call(ctx, "ResetFailedUnit", ids[i]); !isBusError(err, errNoSuchUnit) {
			return err
		}
		return nil
	})
}
