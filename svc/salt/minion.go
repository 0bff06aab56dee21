package salt

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/svckit/svckit/svc"
)

const minionName = "salt-minion"

// MasterType is how a minion uses its masters.
type MasterType string

// The master types.
const (
	Failover    MasterType = "failover"    // one at a time, in order; with one master, the same as Str
	Str         MasterType = "str"         // all at once
	Distributed MasterType = "distributed" // one, chosen by the minion's id
	Func        MasterType = "func"        // those that a "module.function" returns
	Disable     MasterType = "disable"     // none
)

// Minion is salt-minion. Its settings and their defaults are those of the Puppet
// class saltstack::minion.
type Minion struct {
	Master         []string   // the default is "saltmaster"
	MasterType     MasterType // the default is Failover
	MasterFailback bool
	RandomMaster   bool
	MasterPort     int    // the default is 4506
	HashType       string // the default is "sha256"

	// ID is the minion's id. Without it, Salt keeps the id that the host already
	// has, or takes the host's FQDN.
	ID string

	// Ping waits for an answer to test.ping, through a master on this host.
	Ping bool

	Config Config
	Management
}

func (m Minion) spec(dir string) (svc.Spec, error) {
	config, err := newDropIn(filepath.Join(dir, "minion.d"), m.Config)
	if err == nil {
		err = m.configure(&config)
	}
	if err != nil {
		return svc.Spec{Name: minionName}, err
	}
	spec, err := m.Management.spec(minionName, config)
	if m.Ping {
		spec.Ready = ping(m.ID)
	}
	return spec, err
}

func (m Minion) configure(config *dropIn) error {
	for _, key := range []string{"master", "master_type", "master_failback", "random_master", "master_port", "hash_type", "id"} {
		if config.get(key) != nil {
			return fmt.Errorf("%s has a setting of its own, so it cannot be under config", key)
		}
	}
	hash := strings.ToLower(cmp.Or(m.HashType, "sha256"))
	if !slices.Contains([]string{"md5", "sha1", "sha224", "sha256", "sha384", "sha512"}, hash) {
		return fmt.Errorf("hash_type can be md5, sha1, sha224, sha256, sha384 or sha512, not %q", m.HashType)
	}
	if m.MasterPort < 0 || m.MasterPort > 65535 {
		return fmt.Errorf("master_port %d is not a port", m.MasterPort)
	}
	if err := m.configureMasters(config); err != nil {
		return err
	}
	config.set("master_port", plain(strconv.Itoa(cmp.Or(m.MasterPort, 4506))))
	config.set("hash_type", plain(hash))
	if m.ID == "" {
		return nil
	}
	config.set("id", quoted(m.ID))
	return validateID(m.ID, m.Ping)
}

func (m Minion) configureMasters(config *dropIn) error {
	kind, masters := cmp.Or(m.MasterType, Failover), m.Master
	if len(masters) == 0 && kind != Disable && kind != Func {
		masters = []string{"saltmaster"}
	}
	switch {
	case !slices.Contains([]MasterType{Failover, Str, Distributed, Func, Disable}, kind):
		return fmt.Errorf("master_type can be failover, str, distributed, func or disable, not %q", kind)
	case m.MasterFailback && kind != Failover:
		return errors.New("master_failback needs master_type failover")
	case kind == Disable && len(masters) > 0:
		return errors.New("master_type disable connects to no master, so master cannot be set")
	case kind == Distributed && len(masters) < 2:
		return errors.New("master_type distributed needs at least two masters")
	case kind == Func && (len(masters) != 1 || strings.Count(masters[0], ".") != 1 || strings.Trim(masters[0], ".") != masters[0]):
		return errors.New("master_type func needs one master of the form module.function")
	case kind == Failover && len(masters) == 1:
		kind = Str
	}
	if err := config.setMasters(masters); err != nil {
		return err
	}
	config.set("master_type", plain(string(kind)))
	if len(masters) > 1 || kind == Func {
		config.set("random_master", plain(strconv.FormatBool(m.RandomMaster)))
	}
	if kind != Failover {
		return nil
	}
	config.set("master_failback", plain(strconv.FormatBool(m.MasterFailback)))
	return config.allowFailover()
}

// allowFailover adds what Salt needs in order to notice a lost master.
func (d *dropIn) allowFailover() error {
	if interval := d.get("master_alive_interval"); interval == nil {
		d.set("master_alive_interval", plain("30"))
	} else if seconds, err := strconv.ParseFloat(interval.Value, 64); err != nil || seconds <= 0 {
		return errors.New("failover needs a master_alive_interval above 0")
	}
	if retry := d.get("retry_dns"); retry == nil {
		d.set("retry_dns", plain("0"))
	} else if retry.Value != "0" {
		return errors.New("failover needs retry_dns to be 0")
	}
	return nil
}

func (d *dropIn) setMasters(masters []string) error {
	for i, master := range masters {
		if master == "" || strings.ContainsFunc(master, func(r rune) bool { return r == ',' || unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
			return fmt.Errorf("%q is not a master's address; write several as a list", master)
		}
		if slices.Contains(masters[:i], master) {
			return fmt.Errorf("the master %s is listed twice", master)
		}
	}
	if len(masters) == 1 {
		d.set("master", quoted(masters[0]))
	} else if len(masters) > 1 {
		d.set("master", quotedList(masters))
	}
	return nil
}

// validateID refuses what the master would, since it names a key file after it.
func validateID(id string, pinged bool) error {
	switch {
	case id == "." || id == ".." || strings.ContainsAny(id, `/\`) || strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("the id %q is not one that Salt accepts", id)
	case pinged && strings.Contains(id, ","):
		return fmt.Errorf("the id %q cannot be pinged, since it has a comma", id)
	}
	return nil
}
