//go:build unix

package rcd_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/rcd/rcdsim"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

const (
	localPath = "/etc/rc.conf.local"
	worker    = "/usr/local/bin/worker"
)

// host is a simulated machine with a Manager. Its methods end the test on errors.
type host struct {
	*rcdsim.Sim
	t *testing.T
	m *svc.Manager
}

func newHost(t *testing.T) *host {
	sim, err := rcdsim.New(t.TempDir())
	must(t, err)
	must(t, sim.AddProgram(worker, rcdsim.Always(rcdsim.Behavior{Log: "up"})))
	return &host{sim, t, svc.New(sim.Backend())}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %#v\nwant %#v", got, want)
	}
}

// refused checks an error's kind, unless that is nil, and a part of its text.
func refused(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want %v with %q", err, kind, text)
	}
}

func (h *host) install(name, daemon string, extra ...string) {
	h.t.Helper()
	must(h.t, h.Install(rcdsim.Script{Name: name, Daemon: daemon, Extra: extra}))
}

func (h *host) write(path, text string) {
	h.t.Helper()
	must(h.t, h.WriteFile(path, []byte(text), 0o755))
}

func (h *host) local() string {
	text, _ := h.ReadFile(localPath)
	return string(text)
}

func (h *host) rcctl(line string) string {
	h.t.Helper()
	out := h.Rcctl(strings.Fields(line)...)
	if out.Code != 0 {
		h.t.Fatalf("rcctl %s: %+v", line, out)
	}
	return strings.TrimSpace(out.Stdout)
}

// byHand makes a Salt proxy as the manual says to, without starting it.
func (h *host) byHand(id, flags string) {
	h.t.Helper()
	name := "salt_proxy_" + id
	must(h.t, os.Symlink("/etc/rc.d/salt_proxy", h.Path("/etc/rc.d/"+name)))
	h.rcctl("set " + name + " status on")
	h.rcctl("set " + name + " flags " + flags)
}

// ensure also checks that a second run changes nothing.
func (h *host) ensure(specs ...svc.Spec) svc.Report {
	h.t.Helper()
	report, err := h.m.Ensure(h.t.Context(), specs...)
	must(h.t, err)
	h.unchanged(specs...)
	return report
}

func (h *host) unchanged(specs ...svc.Spec) {
	h.t.Helper()
	processes, rewrites := h.Processes(), h.Rewrites()
	report, err := h.m.Ensure(h.t.Context(), specs...)
	must(h.t, err)
	if report.Changed() {
		h.t.Fatalf("something changed: %+v", report.Services)
	}
	equal(h.t, h.Processes(), processes)
	equal(h.t, h.Rewrites(), rewrites)
}

func (h *host) try(specs ...svc.Spec) error {
	_, err := h.m.Ensure(h.t.Context(), specs...)
	return err
}

func (h *host) status(name string) svc.Status {
	h.t.Helper()
	status, err := h.m.Service(name).Status(h.t.Context())
	if !errors.Is(err, svc.ErrNotInstalled) {
		must(h.t, err)
	}
	return status
}

func (h *host) do(op driver.Op, name string) error {
	name, id, _ := strings.Cut(name, "@")
	return h.Backend().Do(h.t.Context(), op, []driver.Unit{{Name: name, Instance: id}})[0]
}

// runs checks the arguments of all processes, in any order.
func (h *host) runs(want ...string) {
	h.t.Helper()
	var got []string
	for _, p := range h.Processes() {
		got = append(got, strings.Join(p.Argv[1:], " "))
	}
	equal(h.t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// tree gives the files under /etc and /var/run.
func (h *host) tree() map[string]string {
	files := map[string]string{}
	for _, dir := range []string{"/etc", "/var/run"} {
		must(h.t, filepath.WalkDir(h.Path(dir), func(path string, entry fs.DirEntry, err error) error {
			content, _ := os.ReadFile(path)
			files[path] = entry.Type().String() + string(content)
			return err
		}))
	}
	return files
}

func withArgs(name string, args ...string) svc.Spec {
	return svc.Spec{Name: name, Definition: svc.Definition{Args: args}}
}

func withExec(name string, exec ...string) svc.Spec {
	return svc.Spec{Name: name, Definition: svc.Definition{Exec: exec}}
}

func proxies(ids ...string) svc.Spec {
	spec := withArgs("salt-proxy", "--proxyid", "{instance}")
	spec.Instances, spec.Prune = append([]string{}, ids...), svc.PruneOwned
	return spec
}

func ownedProxies(ids ...string) svc.Spec {
	spec := proxies(ids...)
	spec.Definition = svc.Definition{
		Exec:   []string{"/usr/local/bin/salt-proxy", "--proxyid={instance}", "-d"},
		Native: svc.Native{Rcd: driver.RcdSettings{Daemonizes: true, Interpreted: true}},
	}
	return spec
}
