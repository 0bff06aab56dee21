//go:build unix

package rcd_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/rcd"
	"github.com/svckit/svckit/rcd/internal/ksh"
	"github.com/svckit/svckit/rcd/internal/pexp"
	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

func saltHost(t *testing.T, salt rcdsim.Salt) *host {
	h := newHost(t)
	must(t, h.InstallSalt(salt))
	return h
}

func TestInstanceEndsAsTheManualsRecipeDoes(t *testing.T) {
	h, manual := saltHost(t, rcdsim.Salt{}), saltHost(t, rcdsim.Salt{})
	h.ensure(proxies("dummy"))
	manual.byHand("dummy", "--proxyid dummy")
	manual.rcctl("start salt_proxy_dummy")

	target, err := os.Readlink(h.Path("/etc/rc.d/salt_proxy_dummy"))
	must(t, err)
	equal(t, target, "/etc/rc.d/salt_proxy")
	equal(t, slices.Sorted(strings.Lines(h.local())), slices.Sorted(strings.Lines(manual.local())))
	equal(t, h.Processes(), manual.Processes())
	equal(t, h.rcctl("stop salt_proxy_dummy"), "salt_proxy_dummy(ok)")
}

func TestHandMadeInstanceIsAdopted(t *testing.T) {
	for _, salt := range []rcdsim.Salt{{}, {OpenPattern: true, Titles: true}} {
		h := saltHost(t, salt)
		h.byHand("user1", "--proxyid user1")
		must(t, os.Symlink("./salt_proxy", h.Path("/etc/rc.d/salt_proxy_dummy")))
		h.write(localPath, h.local()+` salt_proxy_dummy_flags = "--proxyid dummy" # mine`+"\n")
		h.rcctl("enable salt_proxy_dummy")
		h.rcctl("start salt_proxy_dummy salt_proxy_user1")

		spec := proxies("dummy", "user1")
		spec.User = "root" // the script's default
		h.unchanged(spec)
	}
}

func TestInstancesAreKeptApart(t *testing.T) {
	ids := []string{"a.b", "a-b", "a_b", "A-B", "dev1", "dev10", "dev1_user", "it's#1"}
	for name, c := range map[string]struct {
		salt rcdsim.Salt
		spec svc.Spec
	}{
		"stock, exact":         {rcdsim.Salt{}, proxies(ids...)},
		"stock, open":          {rcdsim.Salt{OpenPattern: true, Titles: true}, proxies(ids...)},
		"owned, exact":         {rcdsim.Salt{}, ownedProxies(ids...)},
		"owned, exact, titles": {rcdsim.Salt{Titles: true}, ownedProxies(ids...)},
		"owned, open":          {rcdsim.Salt{OpenPattern: true}, ownedProxies(ids...)},
		"owned, open, titles":  {rcdsim.Salt{OpenPattern: true, Titles: true}, ownedProxies(ids...)},
	} {
		t.Run(name, func(t *testing.T) {
			h := saltHost(t, c.salt)
			before := h.tree()
			h.ensure(c.spec)
			listed, err := h.Backend().Instances(t.Context(), "salt-proxy")
			must(t, err)
			equal(t, listed, slices.Sorted(slices.Values(ids)))
			equal(t, h.status("salt-proxy").State, svc.Stopped)
			must(t, h.do(driver.Stop, "salt-proxy"))

			for _, id := range ids {
				name, all := "salt-proxy@"+id, h.Processes()
				equal(t, len(all), len(ids))
				pid := h.status(name).PID
				h.unchanged(svc.Spec{Name: name})
				must(t, h.m.Service(name).Restart(t.Context()))
				h.rcctl("stop " + h.status(name).ID)
				equal(t, h.Processes(), slices.DeleteFunc(all, func(p rcdsim.Process) bool { return p.PID == pid }))
				must(t, h.m.Service(name).Start(t.Context()))
			}
			must(t, h.Reboot())
			h.unchanged(c.spec)

			c.spec.Instances = []string{}
			h.ensure(c.spec)
			h.runs()
			equal(t, h.tree(), before)
		})
	}
}

func TestUnsafeHandMadeLinksAreHandledByPid(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{OpenPattern: true, Titles: true, Program: rcdsim.Always(rcdsim.Behavior{IgnoresTerm: true})})
	h.byHand("dev1", "--proxyid dev1")
	h.byHand("dev10", "--proxyid dev10")
	h.rcctl("start salt_proxy_dev10")
	dev10 := h.Processes()

	equal(t, h.status("salt-proxy@dev1").State, svc.Stopped)
	h.ensure(proxies("dev1", "dev10"))
	must(t, h.m.Service("salt-proxy@dev1").Restart(t.Context()))
	h.runs("-d --proxyid dev1", "-d --proxyid dev10")
	must(t, h.m.Service("salt-proxy@dev1").Stop(t.Context()))
	equal(t, h.Processes(), dev10)
}

func TestInstanceChangesFormWithItsArguments(t *testing.T) {
	h := newHost(t)
	h.install("food", "/usr/local/bin/food")
	for _, arg := range []string{"plain", "needs quotes", "plain"} {
		h.ensure(withArgs("food@a", arg))
		h.runs(arg)
	}
}

func TestPatternThatIgnoresFlagsIsReplaced(t *testing.T) {
	for _, pattern := range []string{`pexp="${daemon}.*"`, `pexp="${daemon}"`} {
		h := newHost(t)
		h.install("food", "/usr/local/bin/food", pattern)
		h.ensure(withArgs("food@a", "-a"), withArgs("food@b", "-b"))
		h.rcctl("stop food_a")
		h.runs("-b")
	}
}

func TestRoutingTablesSeparateInstances(t *testing.T) {
	h := newHost(t)
	h.install("food", "/usr/local/bin/food")
	other := svc.Spec{Name: "food@r1"}
	other.Native.Rcd.Rtable = new(1)
	h.ensure(svc.Spec{Name: "food"}, other)
	must(t, h.do(driver.Stop, "food"))
	equal(t, len(h.Processes()), 1)
	equal(t, h.Processes()[0].Rtable, 1)
}

func TestNoSafeInstance(t *testing.T) {
	for want, line := range map[string]string{
		"does not single out":        `pexp="food: \[priv\]"`,
		"only running it":            `pexp=$(cat /etc/pattern)`,
		"rc_stop ignores the flags":  "rc_stop() { foodctl stop; }",
		"rc_check ignores the flags": "rc_check() { foodctl ping; }",
		"may not keep the quoting":   "rc_configtest() { ${daemon} -n ${daemon_flags}; }",
	} {
		h := newHost(t)
		h.install("food", "/usr/local/bin/food", line)
		before := h.tree()
		refused(t, h.try(withArgs("food@a", "a b")), svc.ErrUnsupported, want)
		equal(t, h.tree(), before)
	}
}

func TestNoSecondCopy(t *testing.T) {
	t.Run("the script misses a changed title", func(t *testing.T) {
		h := saltHost(t, rcdsim.Salt{Titles: true})
		refused(t, h.try(proxies("a")), svc.ErrNotRunning, "")
		refused(t, h.try(proxies("a")), nil, "second copy")
		h.runs("-d --proxyid a")
	})
	t.Run("another name has the same command", func(t *testing.T) {
		h := saltHost(t, rcdsim.Salt{})
		h.byHand("edge_1", "--proxyid edge-1")
		h.rcctl("start salt_proxy_edge_1")
		refused(t, h.try(proxies("edge-1")), nil, "salt_proxy_edge_1")
		must(t, h.do(driver.Stop, "salt-proxy@edge-1"))
		h.runs("-d --proxyid edge-1")
	})
	t.Run("the flags changed while it ran", func(t *testing.T) {
		h := saltHost(t, rcdsim.Salt{})
		h.ensure(proxies("a"))
		h.rcctl("set salt_proxy_a flags --proxyid b")
		must(t, h.do(driver.Start, "salt-proxy@a"))
		h.runs("-d --proxyid a")
	})
}

func TestInstanceNameOfAnotherService(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	h.install("salt", "/usr/local/bin/salt")
	h.ensure(svc.Spec{Name: "salt-minion"})
	before := h.tree()

	equal(t, h.status("salt@minion").State, svc.NotInstalled)
	refused(t, h.try(withArgs("salt@minion", "-x")), svc.ErrForeign, "salt_minion")
	must(t, h.do(driver.Stop, "salt@minion"))
	must(t, h.do(driver.Forget, "salt@minion"))
	h.runs("-d")
	equal(t, h.tree(), before)
}

func TestThreeHundredInstances(t *testing.T) {
	h := saltHost(t, rcdsim.Salt{})
	h.write(localPath, "# zebra\nntpd_flags=-s  # apple\n")
	before := h.tree()
	spec := proxies()
	for i := range 300 {
		spec.Instances = append(spec.Instances, fmt.Sprint("dev", i))
	}

	must(t, h.try(spec))
	cold, rewrites := h.Spawned(), h.Rewrites()
	h.unchanged(spec)
	warm := h.Spawned() - cold
	t.Logf("cold: %d processes, %d rewrites; no change: %d processes", cold, rewrites, warm)
	if len(h.Processes()) != 300 || cold > 310 || rewrites > 2 || warm > 2 {
		t.Errorf("%d daemons run, or that is over the budget", len(h.Processes()))
	}

	_, err := h.m.Remove(t.Context(), spec)
	must(t, err)
	t.Logf("removal: %d processes, %d rewrites", h.Spawned()-cold-warm, h.Rewrites()-rewrites)
	h.runs()
	equal(t, h.tree(), before)
}

func TestLongListIsStoppedWithoutRcctl(t *testing.T) {
	h := newHost(t)
	h.install("plain", "/usr/local/bin/plain")
	h.install("hooked", "/usr/local/bin/hooked", "rc_post() { true; }")
	h.write(localPath, "pkg_scripts="+strings.Repeat("other ", 200)+"\n")
	h.rcctl("start plain hooked")
	runner := &recorder{Runner: h}
	backend := rcd.New(rcd.Options{Root: h.Path("/"), Runner: runner, Clock: h})

	must(t, backend.Do(t.Context(), driver.Stop, []driver.Unit{{Name: "plain"}})[0])
	must(t, backend.Do(t.Context(), driver.Stop, []driver.Unit{{Name: "hooked"}})[0])
	h.runs()
	equal(t, runner.rcctl, []string{"stop hooked"})
	equal(t, h.status("plain").State, svc.Stopped)
}

type recorder struct {
	driver.Runner
	rcctl []string
}

func (r *recorder) Run(ctx context.Context, argv ...string) (driver.Output, error) {
	if argv[0] == "rcctl" {
		r.rcctl = append(r.rcctl, strings.Join(argv[1:], " "))
	}
	return r.Runner.Run(ctx, argv...)
}

func randomIDs(count int) []string {
	parts := []string{"a", "b", "A", "1", "0", "_", "-", ".", "dev", "user", "flags", "#", "*", "é", `\`, "'", "(", "$", "\t", "\n", strings.Repeat("x", 12)}
	random := rand.New(rand.NewPCG(1, 2))
	seen := map[string]bool{}
	var ids []string
	for len(ids) < count {
		var id strings.Builder
		for range 1 + random.IntN(4) {
			id.WriteString(parts[random.IntN(len(parts))])
		}
		if !seen[id.String()] {
			seen[id.String()], ids = true, append(ids, id.String())
		}
	}
	return ids
}

func TestIDsGetSafeNamesAndPatterns(t *testing.T) {
	const python = "/usr/local/bin/python3.12 /usr/local/bin/salt-proxy "
	legal := regexp.MustCompile(`^salt_proxy_[a-z0-9_]{1,24}$`)
	neighbour := regexp.MustCompile(`_(execdir|flags|logger|rtable|timeout|user)`)
	ids := randomIDs(1000)
	for name, c := range map[string]struct {
		salt    rcdsim.Salt
		def     svc.Definition
		process string
	}{
		"exact": {rcdsim.Salt{}, proxies().Definition, python + "-d --proxyid %s"},
		"open":  {rcdsim.Salt{OpenPattern: true}, proxies().Definition, "python3.12: " + python + "-d --proxyid %s Main"},
		"owned": {rcdsim.Salt{}, ownedProxies().Definition, "python3.12: " + python + "--proxyid=%s -d Main"},
	} {
		t.Run(name, func(t *testing.T) {
			h := saltHost(t, c.salt)
			stock, err := h.ReadFile("/etc/rc.d/salt_proxy")
			must(t, err)
			var processes []string
			for _, id := range ids {
				processes = append(processes, fmt.Sprintf(c.process, id))
			}
			names := map[string]bool{}
			for i, id := range ids {
				// One at a time, so that a name cannot depend on the company that it keeps.
				r := h.Backend().Render([]driver.Unit{{Name: "salt-proxy", Instance: id, Definition: c.def}})[0]
				if strings.Contains(id, "\n") && !c.def.Owned() {
					refused(t, r.Err, svc.ErrInvalid, "newline")
					continue
				}
				must(t, r.Err)
				if !legal.MatchString(r.ID) || neighbour.MatchString(r.ID) || names[r.ID] {
					t.Fatalf("%q is named %s", id, r.ID)
				}
				names[r.ID] = true
				text, settings := r.Files[0].Data, map[string]string{}
				if r.Files[0].Type == driver.Link {
					text, settings["flags"] = stock, string(r.Files[1].Data)
				}
				pattern, err := pexp.Compile(ksh.Parse(string(text)).Eval(r.ID, settings).Get("pexp"))
				must(t, err)
				for j, process := range processes {
					if pattern.Match(process) != (i == j) {
						t.Fatalf("the pattern of %q is wrong about %q", id, ids[j])
					}
				}
			}
		})
	}
}
