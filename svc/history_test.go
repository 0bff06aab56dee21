package svc_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

var (
	histories = flag.Int("histories", 10_000, "how many histories TestHistories draws")
	onlySeed  = flag.Int("seed", -1, "the one history that TestHistories draws")
)

// TestHistories draws edits, faults and kills, and holds the promises after each.
func TestHistories(t *testing.T) {
	count := *histories
	if testing.Short() {
		count = 500
	}
	const shards = 4
	for shard := range shards {
		t.Run(fmt.Sprint(shard), func(t *testing.T) {
			t.Parallel()
			for seed := shard; seed < max(count, *onlySeed+1) && !t.Failed(); seed += shards {
				if *onlySeed < 0 || *onlySeed == seed {
					newHistory(t, seed).play()
				}
			}
		})
	}
}

// TestEveryKillPoint kills a run at each of its writes and calls in turn.
func TestEveryKillPoint(t *testing.T) {
	edits := map[string]func(*history){
		"first install":  nil,
		"good config":    func(h *history) { h.config = "two" },
		"bad config":     func(h *history) { h.config = "bad" },
		"definition":     func(h *history) { h.version++ },
		"bad definition": func(h *history) { h.version, h.crashes = 2, true },
		"prune":          func(h *history) { h.instances = h.instances[:2] },
		"watched file":   func(h *history) { h.b.WriteFile(certPath, "two") },
		"reload":         func(h *history) { h.site = "two" },
	}
	for name, edit := range edits {
		t.Run(name, func(t *testing.T) {
			for point, killed := 0, true; killed && !t.Failed(); point++ {
				h := newHistory(t, 0)
				h.instances, h.perInstance, h.reload = []string{"a", "b", "c", "d", "e"}, true, true
				if edit != nil {
					h.finish()
					edit(h)
				}
				before := h.pids()
				killed = h.killedRun(point, h.manager().Ensure)
				h.finish()
				if h.bad() && len(changedPIDs(before, h.pids())) != 1 {
					h.failf("a bad change disturbed %v", changedPIDs(before, h.pids()))
				}
				h.removeAll(-1)
			}
		})
	}
}

const (
	configPath = "/etc/work/shared.conf"
	sitePath   = "/etc/web.conf"
	certPath   = "/etc/cert"
)

// history is a host, and a manifest that someone keeps editing.
type history struct {
	*world
	t     *testing.T
	rand  *rand.Rand
	story []string

	instances    []string
	version      int
	crashes      bool
	config, site string
	perInstance  bool
	reload       bool
	state        svc.State
	batch        int

	pristine []string
	// lastGood is what the set last ran well on, unless a later edit may have been
	// rolled out whole by a run that was then killed.
	lastGood []string
}

func newHistory(t *testing.T, seed int) *history {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	h := &history{
		world: newWorld(), t: t, rand: r, story: []string{fmt.Sprint("seed ", seed)},
		instances: []string{"a", "b", "c", "d"}[:1+r.IntN(4)], config: "one", site: "one",
		perInstance: r.IntN(2) == 0, reload: r.IntN(2) == 0, batch: r.IntN(3),
	}
	h.b.Add("web")
	h.b.Add("bystander")
	h.b.WriteFile(sitePath, "the package's own")
	h.b.WriteFile(certPath, "one")
	h.b.Program("/bin/work", func(argv []string) fake.Fault {
		if config, _ := h.b.ReadFile(configPath); strings.Contains(config, "bad") || slices.Contains(argv, "--crash=true") {
			return fake.Fault{CrashAfter: 300 * time.Millisecond}
		}
		return fake.Fault{}
	})
	if _, err := svc.New(h.b).Ensure(context.Background(), svc.Spec{Name: "bystander"}); err != nil {
		t.Fatal(err)
	}
	h.pristine = h.hostFiles()
	return h
}

func (h *history) specs() []svc.Spec {
	work := svc.Spec{
		Name: "work", State: h.state, Instances: h.instances, Prune: svc.PruneOwned, Batch: svc.Batch{Count: h.batch},
		Definition: svc.Definition{
			Exec:    []string{"/bin/work", fmt.Sprint("--version=", h.version), fmt.Sprint("--crash=", h.crashes)},
			Restart: svc.RestartNever,
		},
		Files:     []svc.File{{Path: configPath, Content: h.config, Mode: 0o600}},
		RestartOn: []string{certPath},
	}
	if h.perInstance {
		work.Files = append(work.Files, svc.File{Path: "/etc/work/{instance}/own.conf", Content: fmt.Sprint("{instance} ", h.version)})
	}
	web := svc.Spec{Name: "web", Files: []svc.File{{Path: sitePath, Content: h.site}}, ReloadOnChange: h.reload}
	return []svc.Spec{work, web}
}

func (h *history) bad() bool { return h.crashes || strings.Contains(h.config, "bad") }

func (h *history) say(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf(format, args...))
}

func (h *history) failf(format string, args ...any) {
	h.t.Helper()
	h.t.Fatalf("%s\n\t%s", fmt.Sprintf(format, args...), strings.Join(h.story, "\n\t"))
}

func (h *history) play() {
	if h.rand.IntN(3) == 0 {
		h.killedRun(h.rand.IntN(16), h.manager().Ensure)
	}
	h.finish()
	for range 1 + h.rand.IntN(3) {
		h.edit()
		for h.rand.IntN(2) == 0 {
			h.killedRun(h.rand.IntN(24), h.manager().Ensure)
			if h.rand.IntN(3) == 0 {
				h.edit()
			}
		}
		h.finish()
	}
	h.removeAll(h.rand.IntN(40))
}

func (h *history) edit() {
	fresh := fmt.Sprint(h.rand.IntN(3)) // few values, so that edits are often undone
	switch h.rand.IntN(14) {
	case 0, 1:
		h.config, h.crashes = "good"+fresh, false
	case 2:
		h.config = "bad" + fresh
	case 3:
		h.version, h.crashes = h.rand.IntN(3), h.rand.IntN(3) == 0
	case 4:
		h.instances = slices.DeleteFunc([]string{"a", "b", "c", "d", "e"}, func(string) bool { return h.rand.IntN(3) == 0 })
	case 5:
		h.site = fresh
	case 6:
		// Never a value from before: between two runs, svckit cannot see there and back.
		h.b.WriteFile(certPath, fmt.Sprint(len(h.story)))
		h.say("cert rewritten")
	case 7:
		name := "work@" + string(rune('a'+h.rand.IntN(4)))
		h.b.Kill(name)
		h.say("%s killed", name)
	case 8:
		h.state = []svc.State{svc.Running, svc.Running, svc.Stopped, svc.Keep}[h.rand.IntN(4)]
	case 9:
		h.b.WriteFile(sitePath, "edited by hand")
		h.say("site edited by hand")
	case 10:
		h.b.Advance(time.Minute)
		h.say("time passes")
	case 11:
		h.restartByHand()
	case 12, 13:
		// There and back, with a restart by hand and a kill on the way back.
		site, config := h.site, h.config
		h.site, h.config = "detour", "detour"
		h.killedRun(h.rand.IntN(12), h.manager().Ensure)
		h.restartByHand()
		h.site, h.config = site, config
		h.killedRun(h.rand.IntN(12), h.manager().Ensure)
	}
	h.say("manifest: %v version=%d crashes=%v config=%s site=%s state=%s", h.instances, h.version, h.crashes, h.config, h.site, h.state)
}

func (h *history) restartByHand() {
	for _, unit := range []driver.Unit{{Name: "web"}, {Name: "work", Instance: "b"}} {
		if h.pids()[unit.String()] != 0 {
			h.Do(context.Background(), driver.Restart, []driver.Unit{unit})
			h.say("%s restarted by hand", unit)
		}
	}
}

type runFunc func(context.Context, ...svc.Spec) (svc.Report, error)

func (h *history) killedRun(point int, run runFunc) (killed bool) {
	killed = h.killAt(point, func() { _, _ = run(context.Background(), h.specs()...) })
	h.say("run with a kill at point %d (reached: %v)", point, killed)
	if !h.bad() || h.state == svc.Stopped || h.state == svc.Keep || len(h.instances) == 0 {
		h.lastGood = append(h.lastGood, h.files())
	}
	return killed
}

// files is what the manifest asks the set to run on.
func (h *history) files() string { return fmt.Sprint(h.config, " ", h.version, " ", h.crashes) }

// finish makes a whole run, and checks every promise.
func (h *history) finish() {
	h.t.Helper()
	h.b.Advance(time.Second) // what a killed run started on a bad change has crashed
	ctx, m := context.Background(), h.manager()
	steps := h.steps
	planned, err := m.Plan(ctx, h.specs()...)
	if err != nil || h.steps != steps {
		h.failf("the dry run gave %v and made %d changes", err, h.steps-steps)
	}
	report, err := m.Ensure(ctx, h.specs()...)
	h.say("run: %s: %v", summary(report), err)

	switch {
	case err == nil:
		if summary(planned) != summary(report) {
			h.failf("the dry run was %s", summary(planned))
		}
		h.checkConverged()
		h.lastGood = []string{h.files()}
	case h.bad() && errors.Is(err, svc.ErrNotRunning):
		h.checkRolledBack()
	default:
		h.failf("the run failed")
	}
	if h.pids()["bystander"] != 101 {
		h.failf("the bystander was disturbed")
	}
}

func (h *history) checkConverged() {
	h.t.Helper()
	running := h.pids()
	for _, id := range h.instances {
		if up := running["work@"+id] != 0; h.state != svc.Keep && up != (h.state != svc.Stopped) {
			h.failf("work@%s running: %v", id, up)
		}
	}
	for name := range running {
		id, isWork := strings.CutPrefix(name, "work@")
		want := map[string]string{sitePath: h.site}
		if isWork {
			cert, _ := h.b.ReadFile(certPath)
			want = map[string]string{configPath: h.config, certPath: cert, "argv": strings.Join(h.specs()[0].Exec, " ")}
			if h.perInstance {
				want["/etc/work/"+id+"/own.conf"] = fmt.Sprint(id, " ", h.version)
			}
		}
		if isWork && !slices.Contains(h.instances, id) {
			h.failf("%s was not pruned", name)
		}
		for input, content := range want {
			if got := h.read[name][input]; name != "bystander" && got != content {
				h.failf("%s runs on %q for %s, want %q", name, got, input, content)
			}
		}
	}
	steps := h.steps
	if again, err := h.manager().Ensure(context.Background(), h.specs()...); err != nil || again.Changed() || h.steps != steps {
		h.failf("a second run gave %s, %v and made %d changes", summary(again), err, h.steps-steps)
	}
}

// checkRolledBack holds after a bad change to a set that had files to go back to.
func (h *history) checkRolledBack() {
	h.t.Helper()
	config, _ := h.b.ReadFile(configPath)
	definition, _ := h.b.ReadFile("/etc/fake/work@")
	if len(h.lastGood) == 0 || slices.ContainsFunc(h.lastGood, func(files string) bool { return strings.Contains(files, "bad") || strings.Contains(files, "true") }) || h.emptied {
		return // the bad files were installed first, or while nothing had to run
	}
	if !slices.ContainsFunc(h.lastGood, func(files string) bool {
		fields := strings.Fields(files)
		return fields[0] == config && strings.Contains(definition, `"--version=`+fields[1]+`","--crash=false"`)
	}) {
		h.failf("the files are %q and %s, want one of %q", config, definition, h.lastGood)
	}
	h.b.Advance(time.Second)
	for _, name := range h.startedByUs() {
		if id := strings.TrimPrefix(name, "work@"); h.pids()[name] == 0 && !h.perInstance && h.state != svc.Keep && slices.Contains(h.instances, id) {
			h.failf("%s was left down", name)
		}
	}
}

// removeAll removes, perhaps twice because of a kill, and looks for what is left.
func (h *history) removeAll(killPoint int) {
	h.t.Helper()
	if killPoint >= 0 {
		h.killedRun(killPoint, h.manager().Remove)
	}
	report, err := h.manager().Remove(context.Background(), h.specs()...)
	h.say("remove: %s", summary(report))
	site, _ := h.b.ReadFile(sitePath)
	if left := h.hostFiles(); err != nil || !slices.Equal(left, h.pristine) || site != "the package's own" {
		h.failf("the removal gave %v, and left %q with the site %q", err, left, site)
	}
	if running := slices.Sorted(maps.Keys(h.pids())); !slices.Equal(running, []string{"bystander", "web"}) || h.read["web"][sitePath] != site {
		h.failf("after the removal %q run, web on %q", running, h.read["web"][sitePath])
	}
	for _, path := range h.b.Files() {
		if strings.HasPrefix(path, "/var/lib/svckit/") && killPoint < 0 {
			h.failf("%s is left", path)
		}
	}
}

func (h *history) hostFiles() []string {
	return slices.DeleteFunc(h.b.Files(), func(path string) bool { return strings.HasPrefix(path, "/var") })
}
