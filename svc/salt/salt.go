// Package salt describes salt-master, salt-minion and salt-proxy instances as
// ordinary specs, for every backend.
//
//	specs, err := salt.Host{
//		Minion:  &salt.Minion{Master: []string{"salt1", "salt2"}},
//		Proxies: &salt.Proxies{Master: []string{"salt1"}, Instances: ids, Prune: svc.PruneOwned},
//	}.Specs()
//
// Each role gets one marked drop-in. The package's own config files stay as
// they are.
package salt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/packages"
)

// defaultSettle outlasts the 5 to 6 seconds for which Salt hides a bad config.
const defaultSettle = 8 * time.Second

// Host is the roles of one machine. Any may be nil.
type Host struct {
	Master  *Master
	Minion  *Minion
	Proxies *Proxies

	// Owner is the Owner of each Spec.
	Owner string

	// ConfigDir is where Salt reads its config. The default is that of the OS.
	ConfigDir string
}

// Specs gives a Spec for each role. Its error is a [*svc.SpecError].
func (h Host) Specs() ([]svc.Spec, error) {
	dir := cmp.Or(h.ConfigDir, defaultConfigDir())
	var specs []svc.Spec
	var errs []error
	add := func(spec svc.Spec, err error) {
		if err != nil {
			errs = append(errs, &svc.SpecError{Name: spec.Name, Err: err})
		}
		// Only a probe through the master depends on it: minions outlive their masters.
		if spec.Ready != nil && h.Master != nil {
			spec.After = []string{masterName}
		}
		spec.Owner = cmp.Or(h.Owner, "default")
		specs = append(specs, spec)
	}
	if h.Master != nil {
		add(h.Master.spec(dir))
	}
	if h.Minion != nil {
		add(h.Minion.spec(dir))
	}
	if h.Proxies != nil {
		spec, err := h.Proxies.spec(dir)
		// Proxies run the minion package's code, so they restart when it is upgraded.
		if h.Minion != nil && h.Minion.tracksVersion() {
			spec.Requires = append(spec.Requires, h.Minion.pkg(minionName))
		}
		add(spec, err)
	}
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return specs, nil
}

// Management says which parts of a master or a minion svckit sees to. The zero
// value is all of them: install, then config, then service.
type Management struct {
	// SkipPackage leaves the package alone.
	SkipPackage bool

	// PackageEnsure is "installed" (the default), "latest", "absent" or a version.
	PackageEnsure string

	// SkipService leaves the service alone, even when its config changes.
	SkipService bool

	// SkipServiceInContainer is SkipService only inside a container.
	SkipServiceInContainer bool

	// State is [svc.Running] (the default) or [svc.Stopped].
	State svc.State

	// Enabled is On by default, whatever the State.
	Enabled svc.Toggle

	// SkipConfig writes no drop-in, and leaves an earlier one as it is.
	SkipConfig bool

	// Settle is how long the service must stay up. The default is 8 seconds.
	Settle *time.Duration
}

func (m Management) pkg(name string) packages.Package {
	return packages.Package{Name: name, Names: map[string]string{"pkg_add": "salt", "brew": "salt"}, Ensure: m.PackageEnsure}
}

func (m Management) tracksVersion() bool {
	return !m.SkipPackage && !slices.Contains([]string{"", packages.Installed, packages.Absent}, m.PackageEnsure)
}

// spec is what the master and the minion have in common.
func (m Management) spec(name string, config dropIn) (svc.Spec, error) {
	spec := svc.Spec{Name: name, State: m.State, Enabled: m.Enabled, Settle: cmp.Or(m.Settle, new(defaultSettle))}
	absent := !m.SkipPackage && m.PackageEnsure == packages.Absent
	switch {
	case m.State != "" && m.State != svc.Running && m.State != svc.Stopped:
		return spec, fmt.Errorf("service_ensure can be running or stopped, not %q", m.State)
	case m.SkipService || m.SkipServiceInContainer && inContainer():
		spec.State, spec.Enabled = svc.Ignore, svc.AsIs
	case absent && (m.State == svc.Running || m.Enabled == svc.On):
		return spec, errors.New("the service cannot run or be enabled while package_ensure is absent")
	case absent:
		spec.State = svc.Stopped
	default:
		if m.State == svc.Stopped {
			spec.Enabled = cmp.Or(m.Enabled, svc.On)
		}
		spec.Definitions = map[string]svc.Definition{"process": {Exec: []string{localProgram(name)}}}
	}
	if !m.SkipPackage {
		if err := m.pkg(name).Validate(); err != nil {
			return spec, err
		}
		spec.Requires = append(spec.Requires, m.pkg(name))
	}
	if m.SkipConfig {
		// Watching an earlier drop-in keeps it from being removed.
		spec.RestartOn = []string{config.path()}
	}
	if m.SkipConfig || absent || config.empty() {
		return spec, nil
	}
	file, err := config.file()
	spec.Files, spec.Requires = []svc.File{file}, append(spec.Requires, neighbours{dropIns: []dropIn{config}})
	return spec, err
}

const masterName = "salt-master"

// Master is salt-master.
type Master struct {
	Config Config
	Management
}

func (m Master) spec(dir string) (svc.Spec, error) {
	config, err := newDropIn(filepath.Join(dir, "master.d"), m.Config)
	if err != nil {
		return svc.Spec{Name: masterName}, err
	}
	return m.Management.spec(masterName, config)
}

// ping asks the master on this host whether the minion with the id answers. The
// id is an argument of the script, never part of it.
func ping(id string) *svc.Probe {
	const script = `PATH=$PATH:/usr/local/bin:/opt/salt
id=${1:-$(salt-call --local --out=newline_values_only grains.get id)} &&
exec salt --timeout=3 --no-color --list -- "$id" test.ping`
	return &svc.Probe{Exec: []string{"/bin/sh", "-c", script, "test.ping", id}, Timeout: time.Minute}
}

func defaultConfigDir() string {
	switch runtime.GOOS {
	case "freebsd":
		return "/usr/local/etc/salt"
	case "netbsd":
		return "/usr/pkg/etc/salt"
	case "solaris", "illumos":
		return "/opt/local/etc/salt"
	case "windows":
		return filepath.Join(os.Getenv("ProgramData"), "Salt Project", "Salt", "conf")
	}
	return "/etc/salt"
}

// localProgram is where Salt's packages put a program on this OS.
func localProgram(name string) string {
	switch runtime.GOOS {
	case "linux":
		return "/usr/bin/" + name
	case "darwin":
		return "/opt/salt/" + name
	}
	return "/usr/local/bin/" + name
}

func inContainer() bool {
	marks := []string{"/.dockerenv", "/run/.containerenv", "/run/systemd/container"}
	return os.Getenv("container") != "" || os.Getenv("KUBERNETES_SERVICE_HOST") != "" ||
		slices.ContainsFunc(marks, func(path string) bool {
			_, err := os.Lstat(path)
			return err == nil
		})
}
