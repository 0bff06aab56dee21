package systemd

import (
	"cmp"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"
)

// role says who keeps a directory of units.
type role int

const (
	vendor     role = iota
	persistent      // where enabling and masking make their links
	temporary       // the same, until the next boot
	global          // enablement for every user's manager
	generated       // rewritten by the manager
)

type searchDir struct {
	path string
	role role
}

// layout is where one manager keeps things. Paths do not include root.
type layout struct {
	root   string
	user   bool
	config string      // the persistent directory
	run    string      // the manager's runtime directory
	target string      // what wants a service at boot
	search []searchDir // by falling priority, as in systemd.unit(5)
}

func systemLayout(root string) layout {
	return layout{
		root: root, config: "/etc/systemd/system", run: "/run/systemd", target: "multi-user.target",
		search: []searchDir{
			{"/etc/systemd/system.control", vendor},
			{"/run/systemd/system.control", vendor},
			{"/run/systemd/transient", generated},
			{"/run/systemd/generator.early", generated},
			{"/etc/systemd/system", persistent},
			{"/etc/systemd/system.attached", vendor},
			{"/run/systemd/system", temporary},
			{"/run/systemd/system.attached", vendor},
			{"/run/systemd/generator", generated},
			{"/usr/local/lib/systemd/system", vendor},
			{"/lib/systemd/system", vendor},
			{"/usr/lib/systemd/system", vendor},
			{"/run/systemd/generator.late", generated},
		},
	}
}

func userLayout(root string) layout {
	home := homeDir()
	config := path.Join(envDir("XDG_CONFIG_HOME", home+"/.config"), "systemd/user")
	run := path.Join(runtimeDir(), "systemd")
	under := func(dirs string, r role) (found []searchDir) {
		for dir := range strings.SplitSeq(dirs, ":") {
			if path.IsAbs(dir) {
				found = append(found, searchDir{path.Join(dir, "systemd/user"), r})
			}
		}
		return found
	}
	return layout{
		root: root, user: true, config: config, run: run, target: "default.target",
		search: slices.Concat(
			[]searchDir{
				{config + ".control", vendor},
				{run + "/user.control", vendor},
				{run + "/transient", generated},
				{run + "/generator.early", generated},
				{config, persistent},
			},
			under(envDir("XDG_CONFIG_DIRS", "/etc/xdg")+":/etc", global),
			[]searchDir{{run + "/user", temporary}, {"/run/systemd/user", vendor}, {run + "/generator", generated}},
			under(envDir("XDG_DATA_HOME", home+"/.local/share"), vendor),
			under(envDir("XDG_DATA_DIRS", "/usr/local/share:/usr/share")+":/usr/local/lib:/usr/lib", vendor),
			[]searchDir{{run + "/generator.late", generated}},
		),
	}
}

func envDir(name, otherwise string) string {
	if dir := os.Getenv(name); path.IsAbs(dir) {
		return dir
	}
	return otherwise
}

func homeDir() string {
	if home := envDir("HOME", ""); home != "" {
		return home
	}
	if account, err := user.Current(); err == nil {
		return cmp.Or(account.HomeDir, "/")
	}
	return "/"
}

// runtimeDir does without XDG_RUNTIME_DIR, which sudo drops and su leaves
// pointing at the previous user's.
func runtimeDir() string {
	usual := "/run/user/" + strconv.Itoa(os.Geteuid())
	if dir := path.Clean(envDir("XDG_RUNTIME_DIR", usual)); path.Dir(dir) != "/run/user" {
		return dir
	}
	return usual
}

func (l layout) paths() []string {
	paths := make([]string, len(l.search))
	for i, dir := range l.search {
		paths[i] = dir.path
	}
	return paths
}

// roleOf gives the role of a directory, and whether the manager searches it.
func (l layout) roleOf(dir string) (role, bool) {
	for _, d := range l.search {
		if d.path == dir {
			return d.role, true
		}
	}
	return vendor, false
}

// endpoint prefers the manager's own socket, which is faster and needs no broker.
func (l layout) endpoint() endpoint {
	switch {
	case l.user:
		return endpoint{socket: l.run + "/private", advice: "log in, or have it start at boot with `loginctl enable-linger`"}
	case os.Geteuid() == 0:
		return endpoint{socket: l.run + "/private", advice: "see whether `systemctl status` works"}
	}
	return brokerEndpoint()
}

func brokerEndpoint() endpoint {
	return endpoint{socket: "/run/dbus/system_bus_socket", broker: true, advice: "start the D-Bus broker, or run as root"}
}
