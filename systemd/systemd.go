// Package systemd is the backend for systemd's system and user managers.
//
// It reads definitions and enablement from the unit files, and asks the manager
// over D-Bus about what runs. Where no manager runs, as in a chroot or an
// image, it works on the files alone.
package systemd

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/svc/driver"
)

// Options select a manager. The zero value is this host's system manager.
type Options struct {
	// User selects the calling user's own manager.
	User bool

	// Root is the directory of an image. Its files are read and written, and no
	// manager is asked.
	Root string
}

// Backend speaks to one systemd manager.
type Backend struct {
	layout  layout
	bus     *bus
	editing sync.Mutex // held from reading links to changing them
}

var (
	_ driver.Backend      = (*Backend)(nil)
	_ driver.Lister       = (*Backend)(nil)
	_ driver.LogReader    = (*Backend)(nil)
	_ driver.Notifier     = (*Backend)(nil)
	_ driver.BootRenderer = (*Backend)(nil)
)

// New gives a backend that connects on first use, and again whenever it must.
func New(opts Options) *Backend {
	l := systemLayout(opts.Root)
	if opts.User {
		l = userLayout(opts.Root)
	}
	return &Backend{layout: l, bus: newBus(l.endpoint())}
}

// Name gives "systemd".
func (*Backend) Name() string { return "systemd" }

// Close ends the connection, and with it every call that is under way.
func (b *Backend) Close() error {
	b.bus.close()
	return nil
}

// Traits implements [driver.Backend].
func (b *Backend) Traits() driver.Traits {
	stateDir, err := host.StateDir(b.layout.user)
	if err != nil { // HOME is unset, as it is for a system service
		stateDir = homeDir() + "/.local/state/svckit"
	}
	traits := driver.Traits{
		StateDir:       stateDir,
		Suffix:         serviceSuffix,
		DefinitionDirs: b.layout.paths(),
		Boots:          true,
		Masks:          true,
		Poll:           100 * time.Millisecond,
		BootID:         bootID(),
		Host:           host.Local(b.layout.root),
	}
	if live, err := b.live(); !live && err == nil {
		traits.Note = "systemd is not running here, so only files change; enabled services start at the next boot"
	}
	return traits
}

// bootID also tells apart the boots of a container, which share the kernel's.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	stat, _ := os.ReadFile("/proc/1/stat")
	const startTime = 19 // counted from the field after the name
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > startTime {
		return strings.TrimSpace(string(id)) + "-" + fields[startTime]
	}
	return strings.TrimSpace(string(id))
}

// live reports whether there is a manager to ask.
func (b *Backend) live() (bool, error) {
	if b.layout.root != "" {
		return false, nil
	}
	presence := Detect()
	if presence == Missing {
		return false, driver.Errorf(driver.ErrNoManager, "systemd is not installed on this host; choose another backend")
	}
	return presence == Booted, nil
}

// request is one call on the backend: its units, as the files describe them.
type request struct {
	units   []driver.Unit
	tree    *tree
	found   []installed // for each unit
	manager *manager    // nil where none runs
}

func (b *Backend) newRequest(units []driver.Unit) (*request, error) {
	live, err := b.live()
	if err != nil {
		return nil, err
	}
	r := &request{units: units, tree: readTree(b.layout), found: make([]installed, len(units))}
	var timeout time.Duration
	for i, unit := range units {
		id := unit.ID
		if id == "" {
			if id, err = r.tree.unitID(unit); err != nil {
				return nil, err
			}
		}
		r.found[i] = r.tree.find(id)
		timeout = max(timeout, unit.Timeout)
	}
	if live {
		r.manager = newManager(b.bus, timeout)
	}
	return r, r.tree.err
}

func (r *request) ids() []string {
	ids := make([]string, len(r.found))
	for i, unit := range r.found {
		ids[i] = unit.id
	}
	return ids
}

// Do implements [driver.Backend].
func (b *Backend) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	if len(units) == 0 || ctx.Err() != nil {
		return batch.All(units, ctx.Err())
	}
	switch op {
	case driver.Enable, driver.Disable, driver.Mask, driver.Unmask, driver.Forget:
		b.editing.Lock()
		defer b.editing.Unlock()
	}
	r, err := b.newRequest(units)
	if err != nil {
		return batch.All(units, err)
	}
	switch op {
	case driver.Start, driver.Stop, driver.Restart, driver.QueueRestart, driver.Reload:
		return r.runJobs(ctx, op)
	case driver.Enable, driver.Disable, driver.Mask, driver.Unmask, driver.Forget:
		return r.editLinks(ctx, op)
	case driver.Refresh:
		return batch.All(units, r.refresh(ctx))
	}
	return batch.All(units, driver.Errorf(driver.ErrUnsupported, "systemd has no operation %q", op))
}

func (r *request) refresh(ctx context.Context) error {
	for _, unit := range r.found {
		if len(r.tree.entries[unit.id+".d"]) > 0 {
			r.tree.removeIfEmpty(r.tree.config + "/" + unit.id + ".d")
		}
	}
	if r.manager == nil {
		return nil
	}
	return r.manager.reload(ctx)
}
