package launchd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// launchctl's exit statuses. The errno values among them are Darwin's.
const (
	codeNotPermitted = 1
	codeNoProcess    = 3
	codeNoCause      = 5
	codeInProgress   = 36
	codeAlready      = 37
	codeNoDomain     = 112
	codeNoService    = 113
	codeWrongDomain  = 125
	codeProtected    = 150
)

const (
	// commandLimit bounds a command that has no reason to block.
	commandLimit = 30 * time.Second

	// waitLimit bounds kickstart and bootout, which can block for minutes. They
	// take effect without their caller, so polling does the rest of the waiting.
	waitLimit = 3 * time.Second
)

var errNeedsRoot = driver.Errorf(driver.ErrPermission, "only root can change a daemon; use sudo")

// domain is "system", "gui/UID" or "user/UID".
type domain string

const systemDomain domain = "system"

// The values of LimitLoadToSessionType.
const (
	sessionSystem     = "System"
	sessionAqua       = "Aqua"
	sessionBackground = "Background"
)

func (d domain) session() string {
	switch {
	case d == systemDomain:
		return sessionSystem
	case strings.HasPrefix(string(d), "gui/"):
		return sessionAqua
	}
	return sessionBackground
}

// domains are those of the scope, the preferred one first.
func (b *Backend) domains() []domain {
	if !b.user {
		return []domain{systemDomain}
	}
	uid := strconv.Itoa(b.caller.UID)
	return []domain{domain("gui/" + uid), domain("user/" + uid)}
}

// target is one job in one domain.
type target struct {
	domain domain
	label  string
}

func (t target) String() string { return string(t.domain) + "/" + t.label }

func (t target) check() error {
	if t.domain == "" {
		return driver.Errorf(driver.ErrInvalid, "the job %q is in no domain", t.label)
	}
	return checkLabel(t.label)
}

// run runs a command under a deadline.
func (b *Backend) run(ctx context.Context, limit time.Duration, argv ...string) (driver.Output, error) {
	if ctx.Err() != nil {
		return driver.Output{}, ctx.Err()
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	out, err := b.runner.Run(bounded, argv...)
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return out, ctx.Err()
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return out, driver.Errorf(driver.ErrNoManager, "launchd is not available: %w", err)
	case errors.Is(err, context.DeadlineExceeded):
		return out, driver.Errorf(err, "%s gave no answer in %v", strings.Join(argv[:2], " "), limit)
	}
	return out, fmt.Errorf("run %s: %w", argv[0], err)
}

// onJob runs a launchctl subcommand on one job. Every command that takes a
// target goes through here, so that none can be aimed at a whole domain.
func (b *Backend) onJob(ctx context.Context, limit time.Duration, t target, words ...string) (driver.Output, error) {
	if err := t.check(); err != nil {
		return driver.Output{}, err
	}
	return b.run(ctx, limit, slices.Concat([]string{"launchctl"}, words, []string{t.String()})...)
}

// bootstrap loads plists. Without a path, launchctl would act on the domain,
// and given a directory it would load all that is in it.
func (b *Backend) bootstrap(ctx context.Context, limit time.Duration, d domain, paths []string) (driver.Output, error) {
	if d == "" || len(paths) == 0 || slices.ContainsFunc(paths, func(name string) bool { return !plistName(name) }) {
		return driver.Output{}, driver.Errorf(driver.ErrInvalid, "cannot load %q: not the paths of plists", paths)
	}
	return b.run(ctx, limit, append([]string{"launchctl", "bootstrap", string(d)}, paths...)...)
}

func plistName(name string) bool { return path.IsAbs(name) && path.Ext(name) == ".plist" }

// describe asks about one job. Its output holds the job's environment, and so
// goes no further.
func (b *Backend) describe(ctx context.Context, t target) (r row, loaded bool, err error) {
	out, err := b.onJob(ctx, commandLimit, t, "print")
	switch {
	case err != nil || out.Code == codeNoService:
		return row{}, false, err
	case out.Code != 0:
		return row{}, false, b.refusal("print", out)
	}
	return parseService(out.Stdout), true, nil
}

// refusal is the error for a command that failed. It quotes only stderr.
func (b *Backend) refusal(verb string, out driver.Output) error {
	said := strings.Join(strings.Fields(out.Stderr), " ")
	if said == "" {
		said = fmt.Sprintf("exit status %d", out.Code)
	}
	switch {
	case out.Code == codeProtected:
		return driver.Errorf(driver.ErrPermission, "System Integrity Protection guards this job (launchctl %s: %s)", verb, said)
	case b.lacksRoot() && !strings.HasPrefix(verb, "print"):
		return fmt.Errorf("%w (launchctl %s: %s)", errNeedsRoot, verb, said)
	case out.Code == codeNotPermitted:
		return driver.Errorf(driver.ErrPermission, "launchctl %s: %s", verb, said)
	}
	return fmt.Errorf("launchctl %s: %s", verb, said)
}
