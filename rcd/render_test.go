//go:build unix

package rcd_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func TestRenderOnAnotherOS(t *testing.T) {
	files, err := svc.New(elsewhere(t)).Render(proxies("dummy", "edge-1"), withArgs("httpd", "-v"), withExec("my-worker", worker))
	must(t, err)
	got := map[string]string{}
	for _, file := range files {
		got[file.Path] = string(file.Data)
	}
	if !driver.Marked([]byte(got["/etc/rc.d/my_worker"])) {
		t.Errorf("no script among %q", got)
	}
	delete(got, "/etc/rc.d/my_worker")
	equal(t, got, map[string]string{
		"/etc/rc.d/salt_proxy_dummy":   "/etc/rc.d/salt_proxy",
		"/etc/rc.d/salt_proxy_edge__1": "/etc/rc.d/salt_proxy",
		localPath: "httpd_flags=-v\nsalt_proxy_dummy_flags=--proxyid dummy\nsalt_proxy_edge__1_flags=--proxyid edge-1\n" +
			"pkg_scripts=salt_proxy_dummy salt_proxy_edge__1 my_worker\n",
	})
}

func TestNoManagerOnAnotherOS(t *testing.T) {
	_, err := elsewhere(t).Inspect(t.Context(), []driver.Unit{{Name: "sshd"}}, driver.Brief)
	refused(t, err, svc.ErrNoManager, "rc.subr")
}

func TestRefusals(t *testing.T) {
	exec := []string{worker}
	native := func(settings driver.RcdSettings) svc.Definition {
		return svc.Definition{Exec: exec, Native: svc.Native{Rcd: settings}}
	}
	for _, c := range []struct {
		name string
		def  svc.Definition
		kind error
		text string
	}{
		{"w", svc.Definition{Exec: exec, Restart: svc.RestartAlways}, svc.ErrUnsupported, "does not restart"},
		{"w", svc.Definition{Exec: exec, RestartDelay: time.Second}, svc.ErrUnsupported, "does not restart"},
		{"w", svc.Definition{Exec: exec, Group: "wheel"}, svc.ErrUnsupported, "group"},
		{"w", svc.Definition{Exec: exec, User: "a b"}, svc.ErrInvalid, "login name"},
		{"w", svc.Definition{Exec: []string{worker, strings.Repeat("x", 2000)}}, svc.ErrInvalid, "bytes"},
		{"w", native(driver.RcdSettings{Logger: "loud"}), svc.ErrInvalid, "facility"},
		{"w", native(driver.RcdSettings{Rtable: new(256)}), svc.ErrInvalid, "rtable"},
		{"w", native(driver.RcdSettings{Pexp: ".*"}), svc.ErrInvalid, "other programs"},
		{"w", native(driver.RcdSettings{Pexp: "a#b"}), svc.ErrInvalid, "cannot hold"},
		{"daemon", svc.Definition{Exec: exec}, svc.ErrInvalid, "reserves"},
		{"pf", svc.Definition{Args: []string{"-x"}}, svc.ErrUnsupported, "special variable"},
		{"salt-minion", svc.Definition{Args: []string{"a b"}}, svc.ErrInvalid, "flags"},
		{"salt-minion", svc.Definition{Args: []string{"NO"}}, svc.ErrInvalid, "disable"},
		{"salt-minion", svc.Definition{Dir: "/a b"}, svc.ErrInvalid, "dir"},
		{"salt-minion", svc.Definition{Env: map[string]string{"A": "b"}}, svc.ErrUnsupported, "env"},
		{"salt-minion", svc.Definition{Reloadable: true}, svc.ErrUnsupported, "reload"},
	} {
		t.Run(c.text, func(t *testing.T) {
			rendering := saltHost(t, rcdsim.Salt{}).Backend().Render([]driver.Unit{{Name: c.name, Definition: c.def}})[0]
			refused(t, rendering.Err, c.kind, c.text)
		})
	}
}

func TestCollisions(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	refused(t, h.try(withExec("a@b", worker, "1"), withExec("a_b", worker, "2")), svc.ErrInvalid, "a_b")
	refused(t, h.try(withExec("a", worker), withExec("b", worker)), svc.ErrInvalid, "could not tell")

	h.ensure(withExec("a@b", worker, "1"))
	refused(t, h.try(withExec("a-b", worker, "2")), svc.ErrInvalid, `"a@b"`)
	h.runs("1")
}

func BenchmarkNoChange(b *testing.B) {
	for name, spec := range map[string]svc.Spec{"links": proxies(), "scripts": ownedProxies()} {
		b.Run(name, func(b *testing.B) {
			sim, err := rcdsim.New(b.TempDir())
			if err != nil || sim.InstallSalt(rcdsim.Salt{}) != nil {
				b.Fatal("cannot lay out the host")
			}
			for i := range 300 {
				spec.Instances = append(spec.Instances, fmt.Sprint("dev", i))
			}
			m := svc.New(sim.Backend())
			ensure := func() {
				if _, err := m.Ensure(b.Context(), spec); err != nil {
					b.Fatal(err)
				}
			}
			for ensure(); b.Loop(); {
				ensure()
			}
		})
	}
}
