package packages

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/internal/text"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// manager is one package manager. Removal never takes other packages with it.
type manager interface {
	// version is empty for a package that is not installed.
	version(ctx context.Context, name string) (string, error)
	outdated(ctx context.Context, name, installed string) (bool, error)
	// install takes an empty version for the newest.
	install(ctx context.Context, name, version string) error
	remove(ctx context.Context, name string) error
}

func known(manager string) bool {
	return slices.Contains([]string{"apt", "dnf", "pkg_add", "brew"}, manager)
}

// on finds the host's package manager, and the package's name there.
func (p Package) on(host driver.Host) (manager, string, error) {
	has := func(path string) bool { return host.Lookup.Program(path) == nil }
	name := func(manager string) string { return cmp.Or(p.Names[manager], p.Name) }
	run := commands{host.Runner}
	switch {
	case has("/usr/bin/apt-get") && (!has("/usr/bin/dnf") || debian(host)):
		return apt{run}, name("apt"), nil
	case has("/usr/bin/dnf"):
		return dnf{run}, name("dnf"), nil
	case has("/usr/sbin/pkg_add"):
		return pkgAdd{run}, name("pkg_add"), nil
	}
	for _, path := range []string{"/opt/homebrew/bin/brew", "/usr/local/bin/brew"} {
		if has(path) {
			return brew{run, asOwner(host, path)}, name("brew"), nil
		}
	}
	return nil, "", driver.Errorf(svc.ErrUnsupported, "%s: the host has none of apt, dnf, pkg_add and Homebrew", p)
}

// debian tells whose host it is where both apt and dnf are installed.
func debian(host driver.Host) bool {
	_, err := host.FS.Sum("/etc/debian_version")
	return err == nil
}

type commands struct{ driver.Runner }

// output runs a command, for which 0 and the status also are fine.
func (c commands) output(ctx context.Context, also int, argv ...string) (driver.Output, error) {
	out, err := c.Run(ctx, argv...)
	if err != nil || out.Code == 0 || out.Code == also {
		return out, err
	}
	lines := strings.Split(strings.TrimSpace(cmp.Or(strings.TrimSpace(out.Stderr), out.Stdout)), "\n")
	return out, fmt.Errorf("exit status %d: %s", out.Code, text.Printable(strings.Join(lines[max(0, len(lines)-4):], "; ")))
}

func (c commands) do(ctx context.Context, argv ...string) error {
	_, err := c.output(ctx, 0, argv...)
	return err
}

type apt struct{ commands }

// unattended keeps dpkg's helpers from asking, and from restarting other services.
func unattended(argv ...string) []string {
	return append([]string{
		"/usr/bin/env", "DEBIAN_FRONTEND=noninteractive", "APT_LISTCHANGES_FRONTEND=none", "UCF_FORCE_CONFFOLD=1", "NEEDRESTART_SUSPEND=1",
	}, argv...)
}

func (a apt) version(ctx context.Context, name string) (string, error) {
	out, err := a.output(ctx, 1, "/usr/bin/dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}\n", name)
	for line := range strings.Lines(out.Stdout) {
		if version, ok := strings.CutPrefix(strings.TrimSpace(line), "installed "); ok {
			return version, nil
		}
	}
	return "", err
}

func (a apt) outdated(ctx context.Context, name, installed string) (bool, error) {
	out, err := a.output(ctx, 0, "/usr/bin/apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "policy", name)
	for line := range strings.Lines(out.Stdout) {
		if candidate, ok := strings.CutPrefix(strings.TrimSpace(line), "Candidate: "); ok {
			return candidate != installed && candidate != "(none)", nil
		}
	}
	return false, err
}

func (a apt) install(ctx context.Context, name, version string) error {
	if a.tryInstall(ctx, name, version) == nil {
		return nil
	}
	// A new host has no package lists, and old ones name files that are gone. One
	// dead repository fails the update, so the second try decides.
	_ = a.do(ctx, unattended("apt-get", "update", "--quiet")...)
	return a.tryInstall(ctx, name, version)
}

func (a apt) tryInstall(ctx context.Context, name, version string) error {
	argv := unattended("apt-get", "install", "--yes", "--quiet", "--no-remove",
		"-o", "APT::Cmd::Pattern-Only=true", "-o", "DPkg::Lock::Timeout=300",
		"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold")
	if version == "" {
		return a.do(ctx, append(argv, name)...)
	}
	out, err := a.output(ctx, 0, "/usr/bin/apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "madison", name)
	if err != nil {
		return err
	}
	for line := range strings.Lines(out.Stdout) {
		if fields := strings.Fields(line); len(fields) > 2 && isVersion(fields[2], version) {
			return a.do(ctx, append(argv, "--allow-downgrades", name+"="+fields[2])...)
		}
	}
	return fmt.Errorf("no repository has version %s", version)
}

func (a apt) remove(ctx context.Context, name string) error {
	return a.do(ctx, unattended("dpkg", "--remove", name)...)
}

type dnf struct{ commands }

func (d dnf) version(ctx context.Context, name string) (string, error) {
	out, err := d.output(ctx, 1, "/usr/bin/rpm", "--query", "--queryformat=%{EVR}\n", name)
	if err != nil || out.Code != 0 {
		return "", err
	}
	version, _, _ := strings.Cut(out.Stdout, "\n")
	return version, nil
}

func (d dnf) outdated(ctx context.Context, name, _ string) (bool, error) {
	const updatesExist = 100
	out, err := d.output(ctx, updatesExist, "/usr/bin/dnf", "--quiet", "--assumeno", "check-update", name)
	return out.Code == updatesExist, err
}

func (d dnf) install(ctx context.Context, name, version string) error {
	if version != "" {
		return d.do(ctx, "/usr/bin/dnf", "--assumeyes", "install", name+"-"+version)
	}
	installed, err := d.version(ctx, name)
	if err != nil {
		return err
	} else if installed != "" {
		return d.do(ctx, "/usr/bin/dnf", "--assumeyes", "upgrade", name)
	}
	return d.do(ctx, "/usr/bin/dnf", "--assumeyes", "install", name)
}

func (d dnf) remove(ctx context.Context, name string) error {
	return d.do(ctx, "/usr/bin/rpm", "--erase", name)
}

type pkgAdd struct{ commands }

// versionsIn picks a package's versions from a list of "name-version" words.
func versionsIn(list, name string) []string {
	var versions []string
	for word := range strings.FieldsSeq(list) {
		if version, ok := strings.CutPrefix(word, name+"-"); ok && version != "" && version[0] >= '0' && version[0] <= '9' {
			versions = append(versions, version)
		}
	}
	return versions
}

func (p pkgAdd) version(ctx context.Context, name string) (string, error) {
	out, err := p.output(ctx, 0, "/usr/sbin/pkg_info", "-q")
	return cmp.Or(versionsIn(out.Stdout, name)...), err
}

func (p pkgAdd) outdated(ctx context.Context, name, installed string) (bool, error) {
	out, err := p.output(ctx, 0, "/usr/sbin/pkg_info", "-q", "-Q", name)
	available := versionsIn(out.Stdout, name)
	return len(available) > 0 && !slices.Contains(available, installed), err
}

func (p pkgAdd) install(ctx context.Context, name, version string) error {
	if version != "" {
		return p.do(ctx, "/usr/sbin/pkg_add", "-I", "-r", name+"-"+version)
	}
	installed, err := p.version(ctx, name)
	if err != nil {
		return err
	} else if installed != "" {
		return p.do(ctx, "/usr/sbin/pkg_add", "-I", "-u", name)
	}
	return p.do(ctx, "/usr/sbin/pkg_add", "-I", name)
}

func (p pkgAdd) remove(ctx context.Context, name string) error {
	return p.do(ctx, "/usr/sbin/pkg_delete", "-I", name)
}

type brew struct {
	commands
	program []string
}

// asOwner runs Homebrew as the user who installed it. It refuses root, and root
// must not run a program that a user can change.
func asOwner(host driver.Host, path string) []string {
	program := []string{"/usr/bin/env", "NONINTERACTIVE=1", "HOMEBREW_NO_AUTO_UPDATE=1", path}
	files, _ := host.FS.Read([]string{path})
	if owner := files[0].Owner; owner != nil && owner.UID != os.Geteuid() {
		return append([]string{"/usr/bin/sudo", "-n", "-H", "-u", "#" + strconv.Itoa(owner.UID)}, program...)
	}
	return program
}

func (b brew) argv(args ...string) []string { return slices.Concat(b.program, args) }

func (b brew) version(ctx context.Context, name string) (string, error) {
	out, err := b.output(ctx, 1, b.argv("list", "--versions", name)...)
	if fields := strings.Fields(out.Stdout); len(fields) > 1 {
		return fields[len(fields)-1], nil
	}
	return "", err
}

func (b brew) outdated(ctx context.Context, name, _ string) (bool, error) {
	out, err := b.output(ctx, 1, b.argv("outdated", "--quiet", name)...)
	return strings.TrimSpace(out.Stdout) != "", err
}

func (b brew) install(ctx context.Context, name, version string) error {
	if version != "" {
		return driver.Errorf(svc.ErrUnsupported, "a given version cannot be had from Homebrew: name a versioned formula, such as %s@%s", name, version)
	}
	return b.do(ctx, b.argv("install", name)...) // it upgrades one that is outdated
}

func (b brew) remove(ctx context.Context, name string) error {
	return b.do(ctx, b.argv("uninstall", name)...)
}
