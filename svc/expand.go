package svc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// expand validates specs, and turns each into a set with a unit per instance.
func (m *Manager) expand(specs []Spec, mode apply.Mode, adjust func(*plan.Set)) ([]*plan.Set, error) {
	count := 0
	for _, spec := range specs {
		count += max(1, len(spec.Instances))
	}
	if count > MaxServices {
		return nil, driver.Errorf(ErrInvalid, "%d services are asked for, and the limit is %d", count, MaxServices)
	}
	sets := make([]*plan.Set, len(specs))
	journals := map[string]int{}
	for i, spec := range specs {
		set, err := m.setOf(spec)
		if err == nil && adjust != nil {
			adjust(set)
		}
		if err == nil {
			err = missingSource(set, mode)
		}
		if err != nil {
			return nil, &SpecError{spec.Name, err}
		}
		if journals[set.Name]++; journals[set.Name] > 1 {
			set.Name = fmt.Sprintf("%s/%d", set.Name, journals[set.Name])
		}
		sets[i] = set
	}
	return sets, m.linkAfter(specs, sets)
}

func (m *Manager) setOf(spec Spec) (*plan.Set, error) {
	if def, ok := spec.Definitions[m.Backend()]; ok {
		spec.Definition = def
	}
	base, err := m.parseName(spec)
	if err != nil {
		return nil, err
	}
	if err := spec.validate(base.Instance != "" || spec.Instances != nil, m.engine.Traits); err != nil {
		return nil, err
	}
	base.Definition, base.Timeout = spec.Definition, m.engine.Timeout
	base.Reloads = spec.ReloadOnChange
	base.Reloadable = base.Reloadable || spec.ReloadOnChange && base.Owned()
	if !m.timeoutAsked {
		base.Timeout += base.StopTimeout
	}

	set := &plan.Set{
		Spec: spec.Name, Name: strings.TrimSuffix(base.String(), m.engine.Traits.Suffix),
		Owner: spec.owner(), Goal: plan.Goal(cmp.Or(spec.State, Running)), Prune: plan.Prune(spec.Prune),
		Boot: spec.boot(), BootAsked: spec.Enabled != 0,
		IfInstalled: spec.IfInstalled, Unmask: spec.Unmask, ReloadOnChange: spec.ReloadOnChange,
		Settle: *cmp.Or(spec.Settle, &m.settle), BatchCount: spec.Batch.Count, BatchPercent: spec.Batch.Percent,
	}
	if spec.State == Ignore {
		set.Goal, set.HandsOff = plan.Keep, true
	}
	if spec.State != Absent {
		set.Requires = m.requirements(spec.Requires)
	}
	instances := []string{base.Instance}
	if spec.Instances != nil {
		set.Name, set.Template, instances = set.Name+"@", &base, spec.Instances
	}
	files := newFileExpander(spec.Files)
	set.Units = make([]*plan.Unit, len(instances))
	for i, instance := range instances {
		unit := &plan.Unit{Unit: base}
		unit.Instance = instance
		if err := errors.Join(expandTests(unit, spec), files.expand(unit)); err != nil {
			return nil, err
		}
		set.Units[i] = unit
	}
	return set, nil
}

// parseName splits the name that spec has on this backend.
func (m *Manager) parseName(spec Spec) (driver.Unit, error) {
	name, instance, templated := strings.Cut(spec.Name, "@")
	if other, ok := spec.Names[m.Backend()]; ok {
		var otherInstance string
		if name, otherInstance, ok = strings.Cut(other, "@"); ok {
			instance, templated = otherInstance, true
		}
	}
	instance = strings.TrimSuffix(instance, m.engine.Traits.Suffix)
	switch {
	case spec.Name == "":
		return driver.Unit{}, errors.New("a service needs a name")
	case templated && instance == "" && spec.Instances == nil:
		return driver.Unit{}, fmt.Errorf("a template cannot run by itself: name an instance, such as %s@one, or list instances", name)
	case instance != "" && spec.Instances != nil:
		return driver.Unit{}, fmt.Errorf("it is an instance, so it cannot have instances: name the template, %s", name)
	}
	return driver.Unit{Name: name, Instance: instance}, errors.Join(validateName(name), validateText("the instance id", instance))
}

// owner is empty for a Spec that only names a service.
func (s Spec) owner() string {
	if s.Owner == "" && (!s.Empty() || !s.Native.Empty() || s.Instances != nil || len(s.Files)+len(s.RestartOn)+len(s.Requires) > 0) {
		return plan.DefaultOwner
	}
	return s.Owner
}

func (s Spec) boot() driver.Op {
	switch {
	case s.Enabled == On, s.Enabled == 0 && cmp.Or(s.State, Running) == Running:
		return driver.Enable
	case s.Enabled == Off, s.Enabled == 0 && s.State != Keep && s.State != Ignore:
		return driver.Disable
	}
	return ""
}

func (m *Manager) requirements(prerequisites []Prerequisite) []plan.Requirement {
	host := m.engine.Traits.Host
	var requires []plan.Requirement
	for _, p := range prerequisites {
		check := func(ctx context.Context, installed bool) (plan.Finding, error) {
			finding, err := p.Check(ctx, host, installed)
			return plan.Finding(finding), err
		}
		meet := func(ctx context.Context) error { return p.Meet(ctx, host) }
		requires = append(requires, plan.Requirement{Name: p.String(), Check: check, Meet: meet})
	}
	return requires
}

// linkAfter resolves each Spec's After.
func (m *Manager) linkAfter(specs []Spec, sets []*plan.Set) error {
	if !slices.ContainsFunc(specs, func(spec Spec) bool { return len(spec.After) > 0 }) {
		return nil
	}
	key := func(name string) string {
		return strings.TrimSuffix(strings.TrimSuffix(name, m.engine.Traits.Suffix), "@")
	}
	named := map[string][]*plan.Set{}
	for i, spec := range specs {
		name := key(spec.Name)
		named[name] = append(named[name], sets[i])
		for _, instance := range spec.Instances {
			named[key(name+"@"+instance)] = append(named[key(name+"@"+instance)], sets[i])
		}
	}
	for i, spec := range specs {
		for _, name := range spec.After {
			if named[key(name)] == nil {
				return &SpecError{spec.Name, fmt.Errorf("it comes after %q, which is not among the services asked for", name)}
			}
			sets[i].After = append(sets[i].After, named[key(name)]...)
		}
	}
	return nil
}

// expandTests fills the instance id into what watches and tests a unit.
func expandTests(unit *plan.Unit, spec Spec) error {
	if err := refuseOption(unit.Instance, spec); err != nil {
		return err
	}
	unit.Check = unit.ExpandAll(spec.Check)
	if spec.Ready != nil {
		ready := *spec.Ready
		ready.Exec, ready.TCP = unit.ExpandAll(ready.Exec), unit.Expand(ready.TCP)
		escaped := strings.ReplaceAll(url.QueryEscape(unit.Instance), "+", "%20")
		ready.HTTP = strings.ReplaceAll(ready.HTTP, driver.Placeholder, escaped)
		unit.Ready = &ready
		if err := validateAddresses(ready); err != nil {
			return err
		}
	}
	watched := spec.RestartOn
	if spec.EnvFile != "" {
		watched = append(slices.Clip(watched), spec.EnvFile)
	}
	for _, pattern := range watched {
		path, err := expandPath(unit, pattern)
		if err != nil {
			return err
		}
		unit.Watched = append(unit.Watched, path)
	}
	// These paths are the backend's to expand, but an id must not lead out of them.
	_, err := expandPath(unit, spec.Dir)
	if err == nil && spec.Owned() {
		_, err = expandPath(unit, spec.Exec[0])
	}
	return err
}
