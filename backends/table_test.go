package backends

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/backends/portable"
	"github.com/svckit/svckit/svc/driver"
)

type setting struct {
	name string
	def  driver.Definition
}

var settings = []setting{
	{"user", driver.Definition{User: "daemon"}},
	{"group", driver.Definition{Group: "daemon"}},
	{"dir", driver.Definition{Dir: "/srv"}},
	{"env", driver.Definition{Env: map[string]string{"A": "b"}}},
	{"env_file", driver.Definition{EnvFile: "/etc/app.env"}},
	{"open_files", driver.Definition{OpenFiles: 100}},
	{"stop_timeout", driver.Definition{StopTimeout: 5 * time.Second}},
	{"restart_delay", driver.Definition{RestartDelay: 5 * time.Second}},
	{"reloadable", driver.Definition{Reloadable: true}},
}

var policies = []setting{
	{"on-failure", driver.Definition{Restart: driver.RestartOnFailure}},
	{"always", driver.Definition{Restart: driver.RestartAlways}},
	{"never", driver.Definition{Restart: driver.RestartNever}},
}

// sift lists the settings that a backend accepts, and those that it refuses.
func sift(t *testing.T, b driver.Backend, all []setting) (accepted, refused string) {
	lists := map[bool][]string{}
	for _, s := range all {
		s.def.Exec = []string{"/bin/app"}
		err := b.Render([]driver.Unit{{Name: "svckit-test", Definition: s.def}})[0].Err
		if err != nil && !errors.Is(err, driver.ErrUnsupported) {
			t.Errorf("%s with %s: %v", b.Name(), s.name, err)
		}
		lists[err == nil] = append(lists[err == nil], "`"+s.name+"`")
	}
	return strings.Join(lists[true], ", "), strings.Join(lists[false], ", ")
}

// cells gives the part of a backend's row that follows from its code.
func cells(t *testing.T, b driver.Backend) string {
	supported := "all"
	if _, refused := sift(t, b, settings); refused != "" {
		supported += " but " + refused
	}
	restarts, _ := sift(t, b, policies)
	yes, traits := map[bool]string{true: "yes", false: "no"}, b.Traits()
	return strings.Join([]string{supported, restarts, yes[traits.Boots], yes[traits.Masks]}, " | ")
}

func TestTheTableInTheDocsIsTrue(t *testing.T) {
	page, err := os.ReadFile("../docs/backends.md")
	if err != nil {
		t.Fatal(err)
	}
	choices := []choice{{backend: "systemd"}, {backend: "launchd"}, {backend: "rcd"}, {backend: "process"}}
	for _, system := range []portable.System{
		portable.OpenRC, portable.SysV, portable.FreeBSD, portable.Solaris, portable.AIX, portable.Windows,
	} {
		choices = append(choices, choice{"portable", system})
	}
	for _, chosen := range choices {
		b, err := config{stateDir: t.TempDir()}.construct(chosen)
		if err != nil {
			t.Fatal(err)
		}
		want := "| " + strings.TrimSpace("`"+chosen.backend+"` "+string(chosen.system)) + " | " + cells(t, b) + " | "
		_, rest, found := strings.Cut(string(page), "\n"+want)
		if !found {
			t.Errorf("no row begins\n%s", want)
			continue
		}
		ranOn, _, _ := strings.Cut(rest, " |\n")
		checkEvidence(t, ranOn)
	}
}

// checkEvidence holds a claim to the test that it links to.
func checkEvidence(t *testing.T, ranOn string) {
	if ranOn == "nothing" {
		return
	}
	link := regexp.MustCompile(`^\[(real|a simulator)[^]]*\]\((\S+_test\.go)\)`).FindStringSubmatch(ranOn)
	if link == nil {
		t.Errorf("%q links to no test", ranOn)
		return
	}
	test, err := os.ReadFile(link[2])
	if err != nil || !strings.Contains(string(test), "svctest.Run(") {
		t.Errorf("%s does not run the conformance suite: %v", link[2], err)
	}
	if simulated := regexp.MustCompile(`sim\.`).Match(test); simulated == (link[1] == "real") {
		t.Errorf("%q is not what %s runs on", ranOn, link[2])
	}
}
