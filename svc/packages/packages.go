// Package packages makes "this package is installed" a prerequisite of a Spec.
//
//	svc.Spec{Name: "nginx", Requires: []svc.Prerequisite{packages.Package{Name: "nginx"}}}
//
// It uses apt, dnf, pkg_add or Homebrew with the repositories that the host
// already has, and never prompts.
package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// The values of Package.Ensure, besides a version.
const (
	Installed = "installed"
	Latest    = "latest"
	Absent    = "absent"
)

// installTimeout is generous, since a package manager that is ended halfway
// leaves a host that needs a person.
const installTimeout = 30 * time.Minute

// Package is a [svc.Prerequisite].
type Package struct {
	Name string

	// Names replaces Name for the managers that it lists: "apt", "dnf", "pkg_add"
	// and "brew".
	Names map[string]string

	// Ensure is Installed (the default), Latest, Absent or a version. For a Spec's
	// first prerequisite, Installed is also met when the service is there, however
	// it came. A version may leave out the epoch and the packager's revision.
	Ensure string
}

func (p Package) String() string { return "package " + p.Name }

// Validate reports why the package cannot be asked for, if it cannot.
func (p Package) Validate() error {
	names := []string{p.Name}
	for manager, name := range p.Names {
		if !known(manager) {
			return driver.Errorf(svc.ErrInvalid, "unknown package manager %q: use apt, dnf, pkg_add or brew", manager)
		}
		names = append(names, name)
	}
	for _, name := range names {
		// To apt, a final "-" means "remove".
		if !word(name, "+._@-") || strings.HasSuffix(name, "-") {
			return driver.Errorf(svc.ErrInvalid, "%q is not a package name", name)
		}
	}
	if ensure := p.ensure(); ensure != Installed && ensure != Latest && ensure != Absent && (!word(ensure, "+.:~_^-") || !unicode.IsDigit(rune(ensure[0]))) {
		return driver.Errorf(svc.ErrInvalid, "a package can be installed, latest, absent or a version, not %q", ensure)
	}
	return nil
}

func (p Package) ensure() string { return cmp.Or(p.Ensure, Installed) }

// word reports whether text is letters, digits and, after the first, punctuation.
func word(text, punctuation string) bool {
	for i, r := range text {
		if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && (i == 0 || !strings.ContainsRune(punctuation, r)) {
			return false
		}
	}
	return text != ""
}

// Check implements [svc.Prerequisite].
func (p Package) Check(ctx context.Context, host driver.Host, serviceInstalled bool) (svc.Finding, error) {
	if err := p.Validate(); err != nil {
		return svc.Finding{}, err
	}
	if p.ensure() == Installed && serviceInstalled {
		return svc.Finding{Met: true}, nil
	}
	manager, name, err := p.on(host)
	if err != nil {
		return svc.Finding{}, err
	}
	version, err := manager.version(ctx, name)
	if err != nil {
		return svc.Finding{}, fmt.Errorf("%s: %w", p, err)
	}
	switch ensure := p.ensure(); {
	case ensure == Absent:
		return svc.Finding{Met: version == ""}, nil
	case ensure == Installed || version == "":
		return svc.Finding{Met: version != ""}, nil
	case ensure == Latest:
		outdated, err := manager.outdated(ctx, name, version)
		return svc.Finding{Met: !outdated, Version: version}, err
	default:
		return svc.Finding{Met: isVersion(version, ensure), Version: version}, nil
	}
}

// Meet implements [svc.Prerequisite]. Once it has begun, the end of ctx does not
// interrupt it.
func (p Package) Meet(ctx context.Context, host driver.Host) error {
	manager, name, err := p.on(host)
	if err := errors.Join(p.Validate(), err, ctx.Err()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), installTimeout)
	defer cancel()
	switch p.ensure() {
	case Absent:
		return manager.remove(ctx, name)
	case Installed, Latest:
		return manager.install(ctx, name, "")
	}
	return manager.install(ctx, name, p.Ensure)
}

// isVersion reports whether have is want, but for the parts that want leaves out.
func isVersion(have, want string) bool {
	if _, rest, ok := strings.Cut(have, ":"); ok && !strings.Contains(want, ":") {
		have = rest
	}
	revision, ok := strings.CutPrefix(have, want)
	// A revision is "-1" or "+deb12u1" on Linux, "p0" on OpenBSD and "_1" in Homebrew.
	return ok && (revision == "" || strings.ContainsRune("-+_", rune(revision[0])) ||
		len(revision) > 1 && strings.ContainsRune("pv", rune(revision[0])) && unicode.IsDigit(rune(revision[1])))
}
