//go:build unix

package rcd_test

import (
	"os"
	"testing"

	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
)

func TestDefinitionAdoptsALinkThatRunsItsCommand(t *testing.T) {
	for _, salt := range []rcdsim.Salt{{}, {Titles: true, OpenPattern: true}} {
		h := saltHost(t, salt)
		h.byHand("dummy", "--proxyid dummy")
		h.rcctl("start salt_proxy_dummy")
		h.unchanged(ownedProxies("dummy"))

		h.ensure(ownedProxies("dummy", "other"))
		must(t, h.m.Service("salt-proxy@dummy").Restart(t.Context()))
		h.runs("-d --proxyid dummy", "--proxyid=other -d")

		h.ensure(ownedProxies("other"))
		h.runs("--proxyid=other -d")
		equal(t, h.local(), "pkg_scripts=salt_proxy_other\n")
		equal(t, h.status("salt-proxy@dummy").Installed, false)
	}
}

func TestDefinitionRefusesALinkInItsWay(t *testing.T) {
	asUser := ownedProxies("dummy")
	asUser.User = "_salt"
	for name, c := range map[string]struct {
		suffix, flags string
		spec          svc.Spec
	}{
		"other flags":    {"dummy", "--proxyid dummy -l debug", ownedProxies("dummy")},
		"other settings": {"dummy", "--proxyid dummy", asUser},
		"another name":   {"edge_1", "--proxyid edge-1", ownedProxies("edge-1")},
	} {
		t.Run(name, func(t *testing.T) {
			h, link := saltHost(t, rcdsim.Salt{}), "salt_proxy_"+c.suffix
			h.byHand(c.suffix, c.flags)
			h.rcctl("start " + link)
			refused(t, h.try(c.spec), svc.ErrInvalid, "rcctl stop "+link+" && rcctl disable "+link+" && rm /etc/rc.d/"+link)
			h.runs("-d " + c.flags)

			h.rcctl("stop " + link)
			h.rcctl("disable " + link)
			must(t, os.Remove(h.Path("/etc/rc.d/"+link)))
			h.ensure(c.spec)
			h.runs("--proxyid=" + c.spec.Instances[0] + " -d")
		})
	}
}

func TestInstanceThatALinkRunsUnderAnotherName(t *testing.T) {
	for id, suffix := range map[string]string{"edge-1": "edge_1", "core.example.com": "core"} {
		h := saltHost(t, rcdsim.Salt{})
		h.byHand(suffix, "--proxyid "+id)
		before := h.tree()
		refused(t, h.try(proxies(id)), svc.ErrInvalid, "/etc/rc.d/salt_proxy_"+suffix+" already runs this command")
		equal(t, h.tree(), before)
	}
}

func TestCopyNeedsItsScript(t *testing.T) {
	_, err := newHost(t).m.Render(proxies("core.example.com"))
	refused(t, err, svc.ErrNotInstalled, "needs a copy of that script")
}
