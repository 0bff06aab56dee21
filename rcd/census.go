package rcd

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// census says which processes belong to which service. rcctl takes every match
// of a pattern for the service's own; a census gives a process that several
// patterns match to the one that spells out the most of it.
type census struct {
	*tree
	processes []process
	runs      map[string]*run
	claims    map[int][]*run     // the runs whose pattern matches each pid
	writers   map[string]process // by syslog tag, what is piped to logger(1)

	// partial is set where ps shows neither routing tables nor control characters.
	partial bool
}

// run is a run file: what a daemon was started with.
type run struct {
	name    string
	values  rcconf.Values
	pattern *pexp.Pattern
	matches []process
}

func (r *run) rtable() string { return cmp.Or(r.values["daemon_rtable"], "0") }

// sighting is what a census knows of one service.
type sighting struct {
	run *run // nil without a run file

	// own are its processes, the main one first.
	own []process

	// byHand is set when no run file accounts for them.
	byHand bool

	// direct is set when rcctl would signal others than own, or miss those.
	direct bool

	// ask is set when only `rcctl check` can tell whether it runs.
	ask bool
}

var loggerCommand = lazy.Regexp(`^logger -isp \S+ -t (\w+)$`)

// takeCensus spawns one process, or none if no name has a script or a run file.
func (b *Backend) takeCensus(ctx context.Context, t *tree, names []string) (*census, error) {
	c := &census{tree: t, runs: map[string]*run{}, claims: map[int][]*run{}, writers: map[string]process{}, partial: !b.ps.complete}
	for _, name := range t.list(rcconf.RunDir) {
		file, err := t.read(runPath(name))
		if file.Type == driver.Absent {
			continue
		}
		// One that a strict umask made unreadable still shows that it was started.
		r := &run{name: name, values: rcconf.Parse(string(file.Data))}
		if err == nil {
			r.pattern, _ = pexp.Compile(r.values["pexp"])
		}
		c.runs[name] = r
	}
	if t.err != nil || !slices.ContainsFunc(names, func(name string) bool { return c.runs[name] != nil || t.entry(name).script != nil }) {
		return c, t.err
	}
	var err error
	if c.processes, err = b.listProcesses(ctx); err != nil {
		return nil, err
	}
	for _, r := range c.runs {
		r.matches = c.matching(r.pattern, r.rtable())
		for _, p := range r.matches {
			c.claims[p.pid] = append(c.claims[p.pid], r)
		}
	}
	for _, p := range c.processes {
		if match := loggerCommand().FindStringSubmatch(p.command); match != nil && p.group != p.pid {
			if leader, found := c.find(p.group); found && leader.parent == p.parent {
				c.writers[match[1]] = leader
			}
		}
	}
	return c, nil
}

func (c *census) find(pid int) (process, bool) {
	if at := slices.IndexFunc(c.processes, func(p process) bool { return p.pid == pid }); at >= 0 {
		return c.processes[at], true
	}
	return process{}, false
}

func (c *census) matching(pattern *pexp.Pattern, rtable string) []process {
	var matches []process
	for _, p := range c.processes {
		if p.rtable == rtable && pattern.Match(p.command) {
			matches = append(matches, p)
		}
	}
	return matches
}

// wouldMatch gives what a script would take for its daemon if it started now.
func (c *census) wouldMatch(name string) (matches []process, known bool) {
	if c.entry(name).script == nil {
		return nil, true
	}
	vars := c.vars(name)
	pattern := patternOf(vars)
	return c.matching(pattern, vars.Get("daemon_rtable")), pattern != nil
}

func (c *census) claimed(p process) bool { return len(c.claims[p.pid]) > 0 }

func (c *census) sight(name string) sighting {
	s := sighting{run: c.runs[name]}
	var signalled []process // what `rcctl stop` would reach
	if s.run != nil {
		signalled = s.run.matches
		s.own = slices.DeleteFunc(slices.Clone(signalled), func(p process) bool {
			return slices.ContainsFunc(c.claims[p.pid], func(other *run) bool { return other.pattern.Closer(s.run.pattern, p.command) })
		})
		s.ask = s.run.pattern == nil
	}
	script := c.entry(name).script
	if len(s.own) == 0 {
		// It may have been started by hand, even after the run file was written.
		matches, known := c.wouldMatch(name)
		if s.run == nil {
			signalled, s.ask = matches, !known
		}
		s.own = slices.DeleteFunc(slices.Clone(matches), c.claimed)
		s.byHand = len(s.own) > 0
	}
	if writer, found := c.writers[name]; found && len(s.own) == 0 && s.run != nil && !c.claimed(writer) {
		s.own = []process{writer} // it has changed its command line
	}
	s.direct = script == nil || !slices.Equal(s.own, signalled)
	if script != nil {
		_, checksItself := script.Functions["rc_check"]
		s.ask = s.ask || checksItself || script.Meta() || c.partial && c.needsMore(name)
	}
	s.ask = s.ask && script != nil
	sortMainFirst(s.own)
	return s
}

// needsMore reports whether telling a service's processes takes what a partial
// listing lacks. Any daemon in another routing table could pass for it.
func (c *census) needsMore(name string) bool {
	for _, r := range c.runs {
		if r.rtable() != "0" || r.name == name && strings.ContainsFunc(r.values["pexp"], unicode.IsControl) {
			return true
		}
	}
	vars := c.vars(name)
	return vars.Get("daemon_rtable") != "0" || strings.ContainsFunc(vars.Get("pexp"), unicode.IsControl)
}

// sortMainFirst puts first the oldest process that is no child of another.
func sortMainFirst(own []process) {
	pids := map[int]int{}
	for _, p := range own {
		pids[p.pid] = 1
	}
	slices.SortFunc(own, func(a, b process) int {
		return cmp.Or(pids[a.parent]-pids[b.parent], a.started.Compare(b.started), a.pid-b.pid)
	})
}

// lineage gives a process and its ancestors.
func (c *census) lineage(pid int) map[int]bool {
	line := map[int]bool{}
	for p, found := c.find(pid); found && !line[p.pid]; p, found = c.find(p.parent) {
		line[p.pid] = true
	}
	return line
}

// pin writes a run file for each of these daemons that was started by hand. Its
// script or flags are about to change, and rcctl would lose sight of it.
func (b *Backend) pin(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	t := b.readTree()
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	c, err := b.takeCensus(ctx, t, names)
	if err != nil {
		return err
	}
	var files []driver.File
	for _, name := range names {
		if c.sight(name).byHand {
			vars := t.vars(name)
			var text strings.Builder
			for _, key := range []string{"daemon_flags", "daemon_rtable", "pexp"} {
				text.WriteString(key + "=" + vars.Get(key) + "\n")
			}
			files = append(files, driver.File{Path: runPath(name), Data: []byte(text.String()), Mode: 0o644})
		}
	}
	return firstError(b.files.Write(files))
}
