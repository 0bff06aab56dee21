package salt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

const proxyName = "salt-proxy"

// Proxies are salt-proxy instances. The program comes with the minion's package.
type Proxies struct {
	// Instances are the proxy ids. An empty list that is not nil means none.
	Instances []string
	Prune     svc.Prune

	// Master is one master, or several. Without it, Salt's own files decide.
	Master []string

	// Config is for all proxies, and InstanceConfig for one each, by id.
	Config         Config
	InstanceConfig map[string]Config

	// Ping waits for an answer to test.ping, through a master on this host.
	Ping bool

	// Settle is how long each must stay up. The default is 8 seconds.
	Settle *time.Duration
	Batch  svc.Batch
}

func (p Proxies) spec(dir string) (svc.Spec, error) {
	spec := svc.Spec{
		Name: proxyName, Instances: p.Instances, Prune: p.Prune, Batch: p.Batch,
		Settle: cmp.Or(p.Settle, new(defaultSettle)), Definitions: proxyDefinitions(),
	}
	if p.Ping {
		spec.Ready = ping(driver.Placeholder)
	}
	if p.Instances == nil {
		return spec, errors.New("proxies need a list of instances")
	}
	listed := make(map[string]bool, len(p.Instances))
	for _, id := range p.Instances {
		if err := validateID(id, p.Ping); err != nil {
			return spec, err
		}
		listed[id] = true
	}

	shared, err := p.shared(filepath.Join(dir, "proxy.d"))
	if err != nil {
		return spec, err
	}
	others := neighbours{dropIns: []dropIn{shared}, proxyFile: filepath.Join(dir, "proxy")}
	for _, id := range slices.Sorted(maps.Keys(p.InstanceConfig)) {
		own, err := newDropIn(filepath.Join(shared.dir, id), p.InstanceConfig[id])
		switch {
		case !listed[id]:
			return spec, fmt.Errorf("there is config for %q, which is not among the instances", id)
		case err != nil:
			return spec, fmt.Errorf("%s: %w", id, err)
		case own.get("id") != nil:
			return spec, fmt.Errorf("%s: id cannot be under config: it is the instance's own", id)
		}
		own.instance = id
		others.dropIns = append(others.dropIns, own)
	}
	for _, config := range others.dropIns {
		if config.empty() {
			continue
		}
		file, err := config.file()
		if err != nil {
			return spec, err
		}
		spec.Files = append(spec.Files, file)
	}
	spec.Requires = []svc.Prerequisite{others}
	return spec, nil
}

func (p Proxies) shared(dir string) (dropIn, error) {
	shared, err := newDropIn(dir, p.Config)
	switch {
	case err != nil:
		return shared, err
	case shared.get("id") != nil:
		return shared, errors.New("id cannot be in the config that proxies share: they would all take it")
	case shared.get("master") != nil && len(p.Master) > 0:
		return shared, errors.New("master is set twice, once under config")
	}
	if kind := shared.get("master_type"); kind != nil && MasterType(kind.Value) == Failover {
		if err := shared.allowFailover(); err != nil {
			return shared, err
		}
	}
	return shared, shared.setMasters(p.Master)
}

// proxyDefinitions are for the managers to which Salt ships no usable template.
func proxyDefinitions() map[string]svc.Definition {
	const id = "--proxyid=" + driver.Placeholder
	local := svc.Definition{Exec: []string{localProgram(proxyName), id}}
	return map[string]svc.Definition{
		"launchd": {Exec: []string{"/opt/salt/salt-proxy", id}, Restart: svc.RestartAlways, StopTimeout: 30 * time.Second},
		// With the id before -d, the pattern of the port's own script cannot match.
		"rcd": {
			Exec:   []string{"/usr/local/bin/salt-proxy", id, "-d"},
			Native: svc.Native{Rcd: driver.RcdSettings{Daemonizes: true, Interpreted: true}},
		},
		"process":  local,
		"portable": local,
	}
}
