package fake

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

const (
	definitionDir = "/etc/fake"
	vendorDir     = "/lib/fake"
	header        = "# " + driver.Mark + "\n"
)

// Name implements [driver.Backend].
func (b *Backend) Name() string { return "fake" }

// Traits implements [driver.Backend].
func (b *Backend) Traits() driver.Traits {
	return driver.Traits{
		StateDir:       "/var/lib/svckit",
		DefinitionDirs: []string{definitionDir},
		Boots:          true,
		Masks:          true,
		Poll:           250 * time.Millisecond,
		Host:           driver.Host{FS: b.disk, Clock: machine{b}, Prober: machine{b}, Lookup: machine{b}},
	}
}

// definitionPath is shared by the instances of a template.
func definitionPath(unit driver.Unit) string {
	if unit.Instance != "" {
		return definitionDir + "/" + unit.Name + "@"
	}
	return definitionDir + "/" + unit.Name
}

// Render implements [driver.Backend]. The fake honours every setting.
func (b *Backend) Render(units []driver.Unit) []driver.Rendering {
	renderings := make([]driver.Rendering, len(units))
	for i, unit := range units {
		renderings[i].ID = unit.String()
		if !unit.Empty() {
			data, err := json.Marshal(unit.Definition)
			renderings[i].Err = err
			renderings[i].Files = []driver.File{{Path: definitionPath(unit), Data: fmt.Appendf(nil, "%s%s\n", header, data), Mode: 0o644}}
		}
	}
	return renderings
}

// refresh reads a unit's definition. Like systemd, the fake does so only when told.
func (b *Backend) refresh(unit driver.Unit) error {
	path := definitionPath(unit)
	content, err := b.disk.content(path)
	if err != nil {
		delete(b.loaded, path)
		return nil
	}
	var def driver.Definition
	if err := json.Unmarshal([]byte(strings.TrimPrefix(content, header)), &def); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	b.loaded[path] = def
	return nil
}

// source is the file that defines a unit, if any does.
func (b *Backend) source(unit driver.Unit) string {
	if _, ok := b.added[unit.String()]; ok {
		return vendorDir + "/" + unit.String()
	}
	if _, ok := b.added[unit.Name]; ok {
		return vendorDir + "/" + unit.Name
	}
	if path := definitionPath(unit); b.loaded[path].Owned() {
		return path
	}
	return ""
}

// Inspect implements [driver.Backend].
func (b *Backend) Inspect(ctx context.Context, units []driver.Unit, depth driver.Depth) ([]driver.Status, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	statuses := make([]driver.Status, len(units))
	for i, unit := range units {
		s := b.services[unit.String()]
		if s == nil {
			s = &service{state: driver.Stopped}
		}
		status := driver.Status{
			ID: unit.String(), State: s.state, Source: b.source(unit), Active: s.active(),
			Enabled: s.enabled, Masked: s.masked, PID: s.process.PID, Restarts: s.restarts,
		}
		if status.Installed = status.Source != ""; !status.Installed && !status.Active && !s.masked {
			status.State = driver.NotInstalled
		}
		if depth == driver.Full {
			status.Exit = s.lastExit
			if status.PID != 0 {
				status.RunID, status.Since = strconv.Itoa(status.PID), s.since
			}
		}
		statuses[i] = status
	}
	return statuses, ctx.Err()
}

// Do implements [driver.Backend].
func (b *Backend) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	b.mu.Lock()
	defer b.mu.Unlock()
	errs := make([]error, len(units))
	for i, unit := range units {
		if errs[i] = ctx.Err(); errs[i] == nil {
			b.calls = append(b.calls, Call{op, unit.String()})
			errs[i] = b.do(op, unit)
		}
	}
	return errs
}

// Instances implements [driver.Lister].
func (b *Backend) Instances(ctx context.Context, template string) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var ids []string
	for _, s := range b.sorted() {
		if s.unit.Name == template && s.unit.Instance != "" && (s.active() || s.enabled) {
			ids = append(ids, s.unit.Instance)
		}
	}
	return ids, ctx.Err()
}

// Logs implements [driver.LogReader]. Following yields no further lines.
func (b *Backend) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var lines []logLine
		b.mu.Lock()
		if s := b.services[unit.String()]; s != nil {
			lines = slices.Clone(s.log[max(0, len(s.log)-max(0, opts.Lines)):])
		}
		b.mu.Unlock()
		for _, line := range lines {
			if !line.at.Before(opts.Since) && !yield(line.text, nil) {
				return
			}
		}
		if opts.Follow {
			<-ctx.Done()
		}
	}
}

func (b *Backend) sorted() []*service {
	services := make([]*service, 0, len(b.services))
	for _, name := range slices.Sorted(maps.Keys(b.services)) {
		services = append(services, b.services[name])
	}
	return services
}
