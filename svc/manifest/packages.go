package manifest

import (
	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc/packages"
)

// requiredPackage is a name, or a packageKeys.
type requiredPackage packages.Package

type packageKeys struct {
	Name   string            `yaml:"name"`
	Names  map[string]string `yaml:"names"`
	Ensure ensure            `yaml:"ensure"`
}

func (p *requiredPackage) decode(d *decoder, n *yaml.Node) (err error) {
	var keys packageKeys
	if n.Kind == yaml.MappingNode {
		keys, err = decodeAs[packageKeys](d, n)
	} else {
		keys.Name, err = d.text(n)
	}
	if err != nil {
		return err
	}
	*p = requiredPackage{Name: keys.Name, Names: keys.Names, Ensure: string(keys.Ensure)}
	if err := packages.Package(*p).Validate(); err != nil {
		return d.errorf(n, "%w", err)
	}
	return nil
}

// ensure is a keyword in any case, or a version as it is written.
type ensure string

func (e *ensure) decode(d *decoder, n *yaml.Node) error {
	text, err := d.text(n)
	switch word := canonical(text); word {
	case packages.Installed, packages.Latest, packages.Absent:
		text = word
	case "present": // Puppet's and Ansible's word
		text = packages.Installed
	}
	*e = ensure(text)
	return err
}
