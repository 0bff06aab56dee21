package launchd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// unloadable finds what is sure to keep a plist from loading. It is asked before
// a job is unloaded, so that a bad plist does not cost a working job.
func (b *Backend) unloadable(j job) error {
	if !j.installed() {
		return b.notInstalled(j.label)
	}
	if j.fault != nil {
		return j.fault
	}
	name := shell.Quote(j.path)
	if program, _ := j.keys.Command(); program == "" && j.keys["BundleProgram"] == nil {
		return fmt.Errorf("%s names no program", j.path)
	}
	if j.file.Mode&0o022 != 0 {
		return fmt.Errorf("launchd refuses a plist that its group or others can write (mode %04o); run: chmod go-w %s", j.file.Mode.Perm(), name)
	}
	if owner := j.file.Owner; owner != nil && !b.trusts(owner.UID) {
		wanted := "root:wheel"
		if b.user && strings.HasPrefix(j.path, b.dirs()[0]) {
			wanted = fmt.Sprint(b.caller.UID)
		}
		return fmt.Errorf("launchd refuses a plist that belongs to user %d; run: chown %s %s", owner.UID, wanted, name)
	}
	return nil
}

// trusts reports whether launchd loads a plist with this owner. Under a root
// directory, whoever runs this process stands for the proper one.
func (b *Backend) trusts(uid int) bool {
	return uid == 0 || b.user && uid == b.caller.UID || b.root != "" && uid == os.Geteuid()
}

// explain finds why a plist did not load, since recent releases answer "5:
// Input/output error" whatever the cause. It gives nil if it finds none.
func (b *Backend) explain(ctx context.Context, now *view, t *task, out driver.Output) error {
	if refusal := b.refusal("bootstrap", out); errors.Is(refusal, driver.ErrPermission) {
		return refusal
	}
	e := b.read(t.job.path)[0]
	if e.absent() {
		return b.notInstalled(t.job.label)
	}
	j := e.parse()
	if err := cmp.Or(b.unloadable(j), b.wrongSession(j, t.target.domain)); err != nil {
		return err
	}
	if disabled, _ := now.disabled(ctx, t.target.domain, j); disabled {
		return fmt.Errorf("the job stays disabled, so launchd will not load it; look for a configuration profile that blocks %s", j.label)
	}
	const quarantine = "com.apple.quarantine"
	if out, err := b.run(ctx, commandLimit, "/usr/bin/xattr", "-p", quarantine, j.path); err == nil && out.Code == 0 {
		return fmt.Errorf("launchd refuses a quarantined plist; if you trust it, run: xattr -d %s %s", quarantine, shell.Quote(j.path))
	}
	if bytes.Contains(j.file.Data, []byte("</true>")) || bytes.Contains(j.file.Data, []byte("</false>")) {
		return fmt.Errorf("%s: launchd reads a boolean only as <true/> or <false/>", j.path)
	}
	return nil
}

func (b *Backend) wrongSession(j job, d domain) error {
	switch {
	case j.loadsIn(d):
		return nil
	case b.user && j.loadsIn(b.domains()[0]):
		return driver.Errorf(driver.ErrNoManager,
			"%s loads only in a graphical session, and user %d has none; log in at the screen, or add Background to its LimitLoadToSessionType",
			j.path, b.caller.UID)
	}
	return fmt.Errorf("%s has the session type %s, and the domain %s takes only %s",
		j.path, strings.Join(j.keys.Texts("LimitLoadToSessionType"), ", "), d, d.session())
}

// cannotRun finds why launchd may be unable to execute a job's program.
func (b *Backend) cannotRun(j job) error {
	program, argv := j.keys.Command()
	if _, inner, wrapped := shell.CutEnvFile(argv); wrapped {
		program = inner[0]
	}
	if path.IsAbs(program) {
		if err := b.host.Lookup.Program(program); err != nil {
			return err
		}
	}
	for _, dir := range []string{j.keys.Text("WorkingDirectory"), path.Dir(j.keys.Text("StandardOutPath")), path.Dir(j.keys.Text("StandardErrorPath"))} {
		if path.IsAbs(dir) && !b.exists(dir) {
			return fmt.Errorf("no such directory: %s", dir)
		}
	}
	return nil
}

func (b *Backend) exists(name string) bool {
	_, err := os.Stat(b.onDisk(name))
	return err == nil
}
