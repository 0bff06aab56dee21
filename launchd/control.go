package launchd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/svc/driver"
)

const (
	firstPoll = 50 * time.Millisecond
	lastPoll  = 500 * time.Millisecond

	// spawnGrace is how long a job that runs at load gets to do so by itself.
	spawnGrace = 700 * time.Millisecond

	// loadPatience is how long a bootstrap that fails without a cause is tried
	// again. launchd refuses a label for a moment after it has stopped showing it.
	loadPatience = 5 * time.Second

	// pathsPerCall keeps a command line well within ARG_MAX.
	pathsPerCall = 500
)

// phase is what a move waits for.
type phase int

const (
	unloading phase = iota // the label to go
	loading                // the label to appear
	spawning               // a new process
	done
)

// move takes one job through the phases, from the one that it begins in.
type move struct {
	*task
	phase phase
	began time.Time // when work on it began
	since time.Time // when the phase did

	thenLoad bool // go on after unloading
	stays    bool // it stays loaded, because it could not be loaded again
	oldPID   int  // the process that must then go

	bootedOut domain        // where bootout has been sent
	loads     int           // how often bootstrap has been tried
	answer    driver.Output // what it last said
	kicked    bool          // it has had its kickstart, or needs none
}

func (b *Backend) stop(ctx context.Context, tasks []*task) {
	var moves []*move
	for _, t := range where(tasks, func(t *task) bool { return t.loaded }) {
		moves = append(moves, &move{task: t, phase: unloading})
	}
	b.drive(ctx, moves)
}

// start leaves alone a job that has a process and is not on its way out.
func (b *Backend) start(ctx context.Context, tasks []*task) {
	each(ctx, where(tasks, func(t *task) bool { return t.loaded }), b.examine)
	var moves []*move
	for _, t := range unfailed(tasks) {
		switch {
		case !t.loaded, t.row.state == stateStopping, t.row.pid == 0 && !t.row.spawning():
			moves = append(moves, b.afresh(t))
		case t.row.pid == 0 || t.job.kind() == kindOneshot:
			moves = append(moves, &move{task: t, phase: spawning, kicked: true})
		}
	}
	b.launch(ctx, moves)
}

func (b *Backend) restart(ctx context.Context, tasks []*task) {
	var moves []*move
	for _, t := range tasks {
		moves = append(moves, b.afresh(t))
	}
	b.launch(ctx, moves)
}

// afresh plans a new process on the plist that is on disk. Nothing tells whether
// launchd holds that plist or an earlier one, so a loaded job is unloaded first.
// That also clears its throttle, through which kickstart would block.
func (b *Backend) afresh(t *task) *move {
	if t.inPlace() {
		return &move{task: t, phase: spawning, stays: true, oldPID: t.row.pid}
	}
	t.fail(b.unloadable(t.job))
	if t.loaded {
		return &move{task: t, phase: unloading, thenLoad: true}
	}
	return &move{task: t, phase: loading}
}

func (b *Backend) launch(ctx context.Context, moves []*move) {
	tasks := make([]*task, len(moves))
	for i, m := range moves {
		tasks[i] = m.task
	}
	b.prepareLogs(unfailed(tasks))
	b.whileEnabled(ctx, unfailed(tasks), func([]*task) { b.drive(ctx, moves) })
}

// drive acts, waits and looks until every move has ended. The jobs share each
// query and each bootstrap, but none waits for another to get ahead.
func (b *Backend) drive(ctx context.Context, moves []*move) {
	pause := firstPoll
	for {
		moves = slices.DeleteFunc(moves, func(m *move) bool { return m.err != nil || m.phase == done })
		if len(moves) == 0 {
			return
		}
		if slices.ContainsFunc(moves, func(m *move) bool { return m.phase == loading && m.loads == 0 }) {
			pause = firstPoll
		}
		b.act(ctx, moves)
		err := b.host.Clock.Sleep(ctx, pause)
		pause = min(2*pause, lastPoll)
		now := b.look()
		for _, m := range moves {
			if m.fail(err); m.err == nil {
				m.fail(b.judge(ctx, now, m))
			}
		}
	}
}

// act sends each job the command that its phase needs, if any.
func (b *Backend) act(ctx context.Context, moves []*move) {
	fresh := map[domain][]*move{}
	var singles []*task
	moveOf := map[*task]*move{}
	for _, m := range moves {
		if m.phase == loading && m.loads == 0 {
			fresh[m.target.domain] = append(fresh[m.target.domain], m)
		} else {
			singles, moveOf[m.task] = append(singles, m.task), m
		}
	}
	for _, together := range fresh {
		for chunk := range slices.Chunk(together, pathsPerCall) {
			b.load(ctx, chunk...)
		}
	}
	each(ctx, singles, func(ctx context.Context, t *task) error {
		m := moveOf[t]
		m.begin(b.host.Clock.Now())
		switch m.phase {
		case unloading:
			return b.bootout(ctx, m)
		case loading:
			b.load(ctx, m) // alone, so that the answer is about this plist
			return nil
		}
		return b.kickstart(ctx, m)
	})
}

func (m *move) begin(now time.Time) {
	if m.began.IsZero() {
		m.began, m.since = now, now
	}
}

func (m *move) enter(next phase, now time.Time) { m.phase, m.since = next, now }

func (b *Backend) load(ctx context.Context, moves ...*move) {
	var paths []string
	var limit time.Duration
	for _, m := range moves {
		m.begin(b.host.Clock.Now())
		paths, limit = append(paths, m.job.path), max(limit, m.timeout())
	}
	out, err := b.bootstrap(ctx, min(limit, commandLimit), moves[0].target.domain, paths)
	for _, m := range moves {
		m.loads++
		m.answer = out
		m.fail(err)
	}
}

func (b *Backend) bootout(ctx context.Context, m *move) error {
	if m.bootedOut == m.target.domain {
		return nil
	}
	m.bootedOut = m.target.domain
	return b.request(ctx, m.target, []string{"bootout"}, codeNoProcess, codeInProgress, codeAlready, codeNoService)
}

// kickstart starts a job that loading did not: it has no RunAtLoad, or launchd
// is holding it back.
func (b *Backend) kickstart(ctx context.Context, m *move) error {
	waiting := !m.stays && m.job.runsAtLoad() && b.host.Clock.Now().Sub(m.since) < spawnGrace
	if m.kicked || waiting {
		return nil
	}
	m.kicked = true
	if m.oldPID != 0 {
		return b.request(ctx, m.target, []string{"kickstart", "-k"})
	}
	return b.request(ctx, m.target, []string{"kickstart"})
}

// request runs a subcommand that may block, and leaves its outcome to polling.
func (b *Backend) request(ctx context.Context, t target, words []string, harmless ...int) error {
	out, err := b.onJob(ctx, waitLimit, t, words...)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return nil
	case err != nil || out.Code == 0 || slices.Contains(harmless, out.Code):
		return err
	}
	return b.refusal(words[0], out)
}

// judge moves a job on by what launchd now shows.
func (b *Backend) judge(ctx context.Context, now *view, m *move) error {
	before := m.row
	if err := m.observe(ctx, now); err != nil {
		return err
	}
	clock := b.host.Clock.Now()
	switch {
	case m.phase == unloading && !m.loaded && m.thenLoad:
		m.enter(loading, clock)
	case m.phase == unloading && !m.loaded:
		m.enter(done, clock)
	case m.phase == loading && m.loaded:
		m.enter(spawning, clock)
		before = row{}
	case m.phase == loading:
		if err := b.loadFailure(ctx, now, m); err != nil {
			return err
		}
	}
	if m.phase == spawning {
		if err := b.judgeSpawn(ctx, m, before); err != nil {
			return err
		}
	}
	// A job that has just been unloaded is always loaded again.
	overdue := clock.Sub(m.began) >= m.timeout() && (m.phase != loading || m.loads > 0)
	if m.phase != done && overdue {
		unit := driver.Unit{Timeout: m.timeout()}
		return fmt.Errorf("%w waiting for launchd to %s the job", batch.TimedOut(unit), [...]string{"unload", "load", "start"}[m.phase])
	}
	return nil
}

// loadFailure gives nil while another try may help.
func (b *Backend) loadFailure(ctx context.Context, now *view, m *move) error {
	if err := b.explain(ctx, now, m.task, m.answer); err != nil {
		return err
	}
	transient := slices.Contains([]int{0, codeNoCause, codeInProgress, codeAlready}, m.answer.Code)
	if m.loads == 1 || transient && b.host.Clock.Now().Sub(m.since) < loadPatience {
		return nil
	}
	return fmt.Errorf("launchd did not load %s (%w); its reason is in /var/log/com.apple.xpc.launchd/launchd.log",
		m.job.path, b.refusal("bootstrap", m.answer))
}

// judgeSpawn ends a move once the job has had its process. Whether that stays up
// is for the caller to see.
func (b *Backend) judgeSpawn(ctx context.Context, m *move, before row) error {
	if m.loaded && m.row.pid == 0 && m.kicked {
		// A short run may have come and gone without changing the domain's row.
		if err := b.examine(ctx, m.task); err != nil {
			return err
		}
	}
	j, r := m.job, m.row
	ran := r.exit != nil
	if m.stays {
		ran = before.state != "" && r.runs > before.runs || m.kicked && r.pid == 0 && ran && r.state != stateRespawning
	}
	switch {
	case !m.loaded:
		return errors.New("something else unloaded the job while it was starting")
	case j.kind() == kindOneshot && r.pid != 0:
		m.kicked = true
	case j.kind() == kindOneshot && r.endedBadly():
		return driver.Errorf(driver.ErrNotRunning, "ended with %v", r.exit)
	case r.pid != 0 && r.pid != m.oldPID, ran, !m.stays && b.restingState(j, r) == driver.Idle:
		m.phase = done
	}
	return nil
}
