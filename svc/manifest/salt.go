package manifest

import (
	"errors"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/salt"
)

type saltSection struct {
	Master    located[saltMaster]  `yaml:"master"`
	Minion    located[saltMinion]  `yaml:"minion"`
	Proxies   located[saltProxies] `yaml:"proxies"`
	ConfigDir hostPath             `yaml:"config_dir"`
}

func (s *saltSection) validate() (key, problem string) {
	if s.Master.value == nil && s.Minion.value == nil && s.Proxies.value == nil {
		return "config_dir", "needs master, minion or proxies"
	}
	return "", ""
}

// saltMaster holds the keys of the master, which the minion has too.
type saltMaster struct {
	ManagePackage       *bool          `yaml:"manage_package"`
	PackageEnsure       ensure         `yaml:"package_ensure"`
	ManageService       *bool          `yaml:"manage_service"`
	ManageDockerService *bool          `yaml:"manage_docker_service"`
	ServiceEnsure       string         `yaml:"service_ensure" oneof:"running stopped true false"`
	ServiceEnable       string         `yaml:"service_enable" oneof:"true false keep"`
	ManageConfig        *bool          `yaml:"manage_config"`
	Config              saltConfig     `yaml:"config"`
	Settle              *time.Duration `yaml:"settle"`
}

func (*saltMaster) hasDefaults() {}

type saltMinion struct {
	Master         masters         `yaml:"master"`
	MasterType     salt.MasterType `yaml:"master_type" oneof:"failover str distributed func disable"`
	MasterFailback bool            `yaml:"master_failback"`
	RandomMaster   bool            `yaml:"random_master"`
	MasterPort     int             `yaml:"master_port"`
	HashType       string          `yaml:"hash_type"`
	MinionID       string          `yaml:"minion_id"`
	Ping           bool            `yaml:"ping"`
	saltMaster
}

type saltProxies struct {
	set
	Master         masters               `yaml:"master"`
	Config         saltConfig            `yaml:"config"`
	InstanceConfig map[string]saltConfig `yaml:"instance_config"`
	Ping           bool                  `yaml:"ping"`
	Settle         *time.Duration        `yaml:"settle"`
}

// masters are never an empty list, which would stand for the default master.
type masters []string

func (m *masters) decode(d *decoder, n *yaml.Node) error {
	if n.Kind == yaml.SequenceNode && len(n.Content) == 0 {
		return d.errorf(n, "is empty; name a master, or leave the key out")
	}
	return (*words)(m).decode(d, n)
}

// saltConfig is settings for Salt. Each value keeps its quoting, so that it
// means what it would in Salt's own files.
type saltConfig salt.Config

func (c *saltConfig) decode(d *decoder, n *yaml.Node) error {
	if n.Kind != yaml.MappingNode {
		return d.mismatch(n, "a map of Salt's settings")
	}
	settings, err := d.standalone(n)
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(settings)
	if err != nil {
		return d.errorf(n, "%w", err)
	}
	*c = saltConfig(text)
	return nil
}

// standalone copies a tree without its anchors, merge keys, comments and
// layout, so that no edit to those restarts Salt.
func (d *decoder) standalone(n *yaml.Node) (*yaml.Node, error) {
	node := &yaml.Node{Kind: n.Kind}
	add := func(children ...*yaml.Node) error {
		for _, child := range children {
			copied, err := d.standalone(child)
			if err != nil {
				return err
			}
			node.Content = append(node.Content, copied)
		}
		return nil
	}
	switch {
	case n.Kind == yaml.MappingNode:
		return node, d.each(n, func(key, value *yaml.Node) error { return add(key, value) })
	case n.Kind == yaml.SequenceNode:
		return node, add(n.Content...)
	case n.Tag == nullTag && n.Value == "":
		return nil, d.mismatch(n, "a value, or the word null")
	case n.Tag == stringTag && n.Style != 0:
		node.Style = yaml.DoubleQuotedStyle
	}
	node.Value = n.Value
	return node, nil
}

func (b *builder) addSalt(s *saltSection) error {
	host := salt.Host{ConfigDir: string(s.ConfigDir)}
	if m := s.Master.value; m != nil {
		host.Master = &salt.Master{Config: salt.Config(m.Config), Management: m.management()}
	}
	if m := s.Minion.value; m != nil {
		host.Minion = &salt.Minion{
			Master: m.Master, MasterType: m.MasterType, MasterFailback: m.MasterFailback, RandomMaster: m.RandomMaster,
			MasterPort: m.MasterPort, HashType: m.HashType, ID: m.MinionID, Ping: m.Ping,
			Config: salt.Config(m.Config), Management: m.management(),
		}
	}
	if p := s.Proxies.value; p != nil {
		instances, err := b.instances(p.set)
		if err != nil {
			return err
		}
		host.Proxies = p.convert(instances)
	}

	lines := map[string]int{"salt-master": s.Master.line, "salt-minion": s.Minion.line, "salt-proxy": s.Proxies.line}
	specs, err := host.Specs()
	if refusal, ok := errors.AsType[*svc.SpecError](err); ok {
		return &Error{File: b.options.Name, Line: lines[refusal.Name], Err: err}
	}
	for _, spec := range specs {
		if err := b.add(lines[spec.Name], spec); err != nil {
			return err
		}
	}
	return err
}

func (m *saltMaster) management() salt.Management {
	off := func(setting *bool) bool { return setting != nil && !*setting }
	states := map[string]svc.State{"running": svc.Running, "true": svc.Running, "stopped": svc.Stopped, "false": svc.Stopped}
	return salt.Management{
		SkipPackage: off(m.ManagePackage), PackageEnsure: string(m.PackageEnsure),
		SkipService: off(m.ManageService), SkipServiceInContainer: off(m.ManageDockerService),
		State: states[m.ServiceEnsure], Enabled: toggle(m.ServiceEnable),
		SkipConfig: off(m.ManageConfig), Settle: m.Settle,
	}
}

func (p *saltProxies) convert(instances []string) *salt.Proxies {
	proxies := &salt.Proxies{
		Instances: instances, Prune: prune(p.Prune), Batch: svc.Batch(p.Batch), Master: p.Master,
		Config: salt.Config(p.Config), InstanceConfig: map[string]salt.Config{}, Ping: p.Ping, Settle: p.Settle,
	}
	for id, config := range p.InstanceConfig {
		proxies.InstanceConfig[id] = salt.Config(config)
	}
	return proxies
}
