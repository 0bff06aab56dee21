package launchd

import (
	"context"
	"fmt"

	"github.com/svckit/svckit/svc/driver"
)

func (b *Backend) enable(ctx context.Context, tasks []*task) {
	b.switchTo(ctx, b.defined(tasks), false)
}

func (b *Backend) disable(ctx context.Context, tasks []*task) {
	b.switchTo(ctx, b.defined(tasks), true)
}

// defined fails the jobs that nothing defines or is about to. An override can
// never be deleted, so a mistyped name must not get one.
func (b *Backend) defined(tasks []*task) []*task {
	for _, t := range tasks {
		if !t.job.installed() && !t.loaded && !t.unit.Owned() && t.unit.Instance == "" {
			t.fail(b.notInstalled(t.job.label))
		}
	}
	return unfailed(tasks)
}

// switchTo gives an override to each job that needs one.
func (b *Backend) switchTo(ctx context.Context, tasks []*task, disabled bool) {
	tasks = where(tasks, func(t *task) bool { return t.disabled != disabled })
	each(ctx, tasks, func(ctx context.Context, t *task) error { return b.override(ctx, t, disabled) })
	now := b.look()
	for _, t := range unfailed(tasks) {
		if t.disabled, t.err = now.disabled(ctx, t.target.domain, t.job); t.err == nil && t.disabled != disabled {
			t.err = fmt.Errorf("launchctl %s had no effect; look for a configuration profile that governs %s", overrideVerb(disabled), t.job.label)
		}
	}
}

func overrideVerb(disabled bool) string {
	if disabled {
		return "disable"
	}
	return "enable"
}

func (b *Backend) override(ctx context.Context, t *task, disabled bool) error {
	return b.change(ctx, t.target, overrideVerb(disabled))
}

// change runs a subcommand that does not wait, and that succeeds only with 0.
func (b *Backend) change(ctx context.Context, t target, words ...string) error {
	out, err := b.onJob(ctx, commandLimit, t, words...)
	if err == nil && out.Code != 0 {
		return b.refusal(words[0], out)
	}
	return err
}

// whileEnabled lifts the override of disabled jobs for the length of do. launchd
// does not load a disabled job, and may not start or signal one.
func (b *Backend) whileEnabled(ctx context.Context, tasks []*task, do func([]*task)) {
	lifted := where(tasks, func(t *task) bool { return t.disabled })
	each(ctx, lifted, func(ctx context.Context, t *task) error { return b.override(ctx, t, false) })
	do(unfailed(tasks))
	// The override comes back even for a caller that has given up.
	each(context.WithoutCancel(ctx), lifted, func(ctx context.Context, t *task) error {
		err := b.override(ctx, t, true)
		if err != nil {
			err = fmt.Errorf("the job may be left enabled: %w", err)
		}
		return err
	})
}

// reload sends SIGHUP, but only to a program that is declared to take it: the
// signal ends any other.
func (b *Backend) reload(ctx context.Context, tasks []*task) {
	for _, t := range b.defined(tasks) {
		switch {
		case !t.job.origin().True(originReloadable):
			t.fail(driver.Errorf(driver.ErrUnsupported, "launchd has no reload, and the job is not defined as reloadable; restart it instead"))
		case t.row.pid == 0:
			t.fail(driver.Errorf(driver.ErrNotRunning, "cannot reload a job that is not running"))
		}
	}
	b.whileEnabled(ctx, unfailed(tasks), func(tasks []*task) {
		each(ctx, tasks, func(ctx context.Context, t *task) error { return b.change(ctx, t.target, "kill", "SIGHUP") })
	})
}

// forget unloads jobs. For those that svckit defined it also removes the log,
// and turns a disabling override, which would block a later install, into an
// enabling one. Their place at boot goes with the plist.
func (b *Backend) forget(ctx context.Context, tasks []*task) {
	b.stop(ctx, tasks)
	ours := where(tasks, func(t *task) bool {
		return t.job.ours() || !t.job.installed() && (t.unit.Owned() || t.unit.Instance != "")
	})
	b.switchTo(ctx, ours, false)
	b.removeLogs(unfailed(ours))
}
