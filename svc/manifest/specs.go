package manifest

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/packages"
)

const defaultOwner = "default"

// builder turns a document into Specs, reading the id lists that it names.
type builder struct {
	*Manifest
	services int // so far, counting each instance
}

func build(doc *document, source []byte, options Options) (*Manifest, error) {
	b := builder{Manifest: &Manifest{
		Specs:   make([]svc.Spec, 0, len(doc.Services)),
		options: options, source: source, doc: doc, lines: map[string]int{},
	}}
	for _, entry := range doc.Services {
		spec, err := b.spec(entry.key, entry.value)
		if err != nil {
			return nil, err
		}
		if err := b.add(entry.line, spec); err != nil {
			return nil, err
		}
	}
	if doc.Salt != nil {
		if err := b.addSalt(doc.Salt); err != nil {
			return nil, err
		}
	}
	return b.Manifest, nil
}

func (b *builder) add(line int, spec svc.Spec) error {
	if b.services += max(1, len(spec.Instances)); b.services > svc.MaxServices {
		return errorAt(b.options.Name, line, "more than the limit of %d services and instances", svc.MaxServices)
	}
	spec.Owner = cmp.Or(b.doc.Owner, defaultOwner)
	b.Specs, b.lines[spec.Name] = append(b.Specs, spec), line
	return nil
}

func (b *builder) spec(name string, s *service) (svc.Spec, error) {
	instances, err := b.instances(s.set)
	spec := svc.Spec{
		Name:           name,
		Names:          s.Names,
		State:          svc.State(s.State),
		Enabled:        toggle(s.Enabled),
		IfInstalled:    s.IfInstalled,
		Unmask:         s.Unmask,
		Definition:     s.convert(),
		Instances:      instances,
		Prune:          prune(s.Prune),
		After:          s.After,
		ReloadOnChange: s.OnChange == "reload",
		Check:          s.Check,
		Ready:          s.Ready.convert(),
		Settle:         s.Settle,
		Batch:          svc.Batch(s.Batch),
	}
	if s.Definitions != nil {
		spec.Definitions = map[string]svc.Definition{}
	}
	for backend, definition := range s.Definitions {
		spec.Definitions[backend] = definition.convert()
	}
	for _, required := range s.Package {
		spec.Requires = append(spec.Requires, packages.Package(required))
	}
	for _, entry := range s.Files {
		spec.Files = append(spec.Files, entry.value.convert(entry.key))
	}
	for _, path := range s.RestartOn {
		spec.RestartOn = append(spec.RestartOn, string(path))
	}
	return spec, err
}

func (b *builder) instances(s set) ([]string, error) {
	if s.InstancesFrom.value == nil {
		return s.Instances, nil
	}
	path, line := string(*s.InstancesFrom.value), s.InstancesFrom.line
	text, err := readFile(path)
	if fault, ok := errors.AsType[*Error](err); ok && fault.Line == 0 {
		return nil, errorAt(b.options.Name, line, "instances_from: %w", err)
	} else if err != nil {
		return nil, err
	}
	ids, err := parseIDs(path, text)
	if err == nil && len(ids) == 0 && s.prunes() {
		return nil, errorAt(b.options.Name, line, "instances_from: %s holds no ids, so prune is refused; %s", path, removeAllAdvice)
	}
	return ids, err
}

func (d *definition) convert() svc.Definition {
	return svc.Definition{
		Exec:         d.Exec,
		Args:         d.Args,
		Description:  orZero(d.Description),
		User:         d.User,
		Group:        d.Group,
		Dir:          string(d.Dir),
		Env:          d.Env,
		EnvFile:      string(d.EnvFile),
		Restart:      d.Restart,
		RestartDelay: d.RestartDelay,
		StopTimeout:  d.StopTimeout,
		OpenFiles:    d.OpenFiles,
		Reloadable:   d.Reloadable,
		Native:       svc.Native(orZero(d.Native)),
	}
}

func (p *probe) convert() *svc.Probe {
	if p == nil {
		return nil
	}
	return &svc.Probe{Exec: p.Exec, TCP: p.TCP, HTTP: p.HTTP, Timeout: p.Timeout}
}

func (f *file) convert(path string) svc.File {
	return svc.File{
		Path: path, Content: orZero(f.Content), Source: string(f.Source),
		Mode: fs.FileMode(f.Mode), Owner: f.Owner, Group: f.Group, Instance: f.Instance,
	}
}

func toggle(word string) svc.Toggle {
	return map[string]svc.Toggle{"true": svc.On, "false": svc.Off, "keep": svc.AsIs}[word]
}

func prune(word string) svc.Prune {
	return map[string]svc.Prune{"true": svc.PruneOwned, "all": svc.PruneAll}[word]
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
