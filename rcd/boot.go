package rcd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// switchBoot applies Enable, Disable or Forget with one rewrite of rc.conf.local.
// rcctl would take two for each name, and erase the settings of what it disables.
func (b *Backend) switchBoot(ctx context.Context, op driver.Op, units []driver.Unit, names []string) []error {
	errs := make([]error, len(units))
	var runFiles []driver.File
	err := b.edit(ctx, func(t *tree) {
		var switched []string
		for i, name := range names {
			if errs[i] = t.switchOne(op, units[i], name); errs[i] != nil || t.taken(units[i], name) {
				continue
			}
			if !t.base(name) && !rcconf.Special(name) {
				switched = append(switched, name)
			}
			if op == driver.Forget {
				runFiles = append(runFiles, driver.File{Path: runPath(name), Type: driver.Absent})
			}
		}
		t.relist(switched, op == driver.Enable)
	})
	if err == nil {
		err = firstError(b.files.Write(runFiles))
	}
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
	return errs
}

// switchOne does all that op needs for one service, but for pkg_scripts.
func (t *tree) switchOne(op driver.Op, unit driver.Unit, name string) error {
	entry := t.entry(name)
	switch {
	case rcconf.Special(name):
		t.switchSpecial(name, op == driver.Enable)
		return nil
	case op == driver.Enable:
		if err := t.installed(unit, name); err != nil {
			return err
		}
		return t.unbar(name)
	case t.taken(unit, name):
		return nil
	case t.base(name):
		return t.bar(name)
	case op == driver.Forget && (unit.Instance != "" || entry.made() != nil || entry.Type == driver.Absent):
		for _, variable := range rcconf.Variables() {
			t.local.drop(name + "_" + variable)
		}
		t.local.drop(parkedKey(name))
	}
	return nil
}

func (t *tree) switchSpecial(name string, on bool) {
	value := "NO"
	if on {
		value = "YES"
	}
	t.local.reset(name, value, t.defaults[name])
}

// bar gives a daemon the flags NO, and parks those that it had.
func (t *tree) bar(name string) error {
	key := name + "_flags"
	if flags, by := t.values.Forced(name, "NO"); flags != "NO" {
		return fmt.Errorf("it starts at boot because of %s in %s; change that instead", by, rcconf.Local)
	}
	if t.values[key] == "NO" {
		return nil
	}
	t.local.drop(parkedKey(name))
	if line, _ := t.local.get(key); line.Value != "" || line.Comment != "" {
		if line.Key = parkedKey(name); line.Comment == borrowedNote {
			line.Comment = ""
		}
		t.local.put(line)
	}
	if t.defaults[key] == "NO" || !t.base(name) && t.local.parked(name) == "" {
		t.local.drop(key)
	} else {
		t.local.put(rcconf.Line{Key: key, Value: "NO"})
	}
	return nil
}

// unbar undoes bar.
func (t *tree) unbar(name string) error {
	key := name + "_flags"
	if flags, by := t.values.Forced(name, ""); flags == "NO" {
		return fmt.Errorf("rc keeps it off because %s is %s; change that first", by, t.values[by])
	}
	if t.values[key] != "NO" && !t.local.borrowed(name) {
		return nil
	}
	line, parked := t.local.get(parkedKey(name))
	if line.Key = key; parked {
		t.local.put(line)
		t.local.drop(parkedKey(name))
	} else {
		t.local.reset(key, "", t.defaults[key])
	}
	return nil
}

// relist adds names to the end of pkg_scripts, or takes them out.
func (t *tree) relist(names []string, on bool) {
	before := strings.Fields(t.values["pkg_scripts"])
	after := slices.Clone(before)
	for _, name := range names {
		if on && !t.listed[name] {
			after = append(after, name)
		}
		t.listed[name] = on
	}
	after = slices.DeleteFunc(after, func(name string) bool { return !t.listed[name] })
	if !slices.Equal(before, after) {
		t.local.reset("pkg_scripts", strings.Join(after, " "), t.defaults["pkg_scripts"])
	}
}

// RenderBoot implements [driver.BootRenderer]. It gives an rc.conf.local.
//
// Base daemons are those of /etc/rc.conf where that is OpenBSD's, and otherwise
// those of a recent release.
func (b *Backend) RenderBoot(enabled []driver.Unit, settings []driver.File) ([]driver.File, error) {
	t := b.readTree()
	_, known := t.defaults["pkg_scripts"]
	base := func(name string) bool {
		return t.base(name) || !known && slices.Contains(strings.Fields(baseDaemons), name)
	}
	conf, starts := parseLocal(driver.File{}), map[string]bool{}
	var packages []string
	for _, name := range t.names(enabled) {
		switch starts[name] = true; {
		case rcconf.Special(name):
			conf.set(name, "YES")
		case base(name):
			conf.set(name+"_flags", "")
		default:
			packages = append(packages, name)
		}
	}
	for _, setting := range settings {
		name, variable, ok := cutSetting(setting.Path)
		switch {
		case !ok:
			return nil, driver.Errorf(driver.ErrInvalid, "%s is not a setting of %s", setting.Path, rcconf.Local)
		case variable == "flags" && base(name) && !starts[name]:
			conf.set(name+"_flags", "NO")
			conf.set(parkedKey(name), string(setting.Data))
		default:
			conf.set(name+"_"+variable, string(setting.Data))
		}
	}
	if len(packages) > 0 {
		conf.set("pkg_scripts", strings.Join(packages, " "))
	}
	if len(conf.lines) == 0 {
		return nil, t.err
	}
	return []driver.File{{Path: rcconf.Local, Data: conf.bytes(), Mode: 0o644}}, t.err
}

const baseDaemons = `
	amd apmd bgpd bgplgd bootparamd cron dhcp6leased dhcpd dhcpleased dhcrelay dvmrpd eigrpd
	ftpd ftpproxy ftpproxy6 hostapd hotplugd httpd identd ifstated iked inetd isakmpd iscsid
	ldapd ldattach ldomd ldpd lockd lpd mopd mountd mrouted nfsd npppd nsd ntpd ospf6d ospfd
	pflogd portmap rad radiusd rarpd rbootd relayd resolvd ripd route6d sasyncd sensorsd
	slaacd slowcgi smtpd sndiod snmpd spamd spamlogd sshd statd syslogd tftpd tftpproxy
	unbound unwind vmd watchdogd wsmoused xenodm ypbind ypldap ypserv`
