package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// loopWindow is how long a service that has been crashing must stay up to count
// as well again. It outlasts the loops of daemons that fail slowly.
const loopWindow = 10 * time.Second

const sigkill, sigterm = 9, 15

func (w *Work) add(step Step) {
	if !w.Has(step) {
		w.Steps = append(w.Steps, step)
	}
}

// planSteps adds what the manager must do.
func (p *planner) planSteps(w *Work) {
	status, set := w.Status, w.Set
	switch {
	case w.Leaving:
		p.planRemoval(w)
	case w.Undoing:
		if w.stored.Masked && status.Masked {
			w.add(driver.Unmask)
		}
		p.planRun(w)
	case set.Goal == Stopped || set.Goal == Masked:
		p.planStop(w)
		p.planBoot(w)
	default:
		if status.Masked && set.Unmask {
			w.add(driver.Unmask)
		}
		p.planBoot(w)
		p.planRun(w)
	}
	if slices.ContainsFunc(w.Writes, func(write *FileWrite) bool { return p.cached(write.New.Path) }) ||
		w.Run != "" && slices.ContainsFunc(w.changed, p.cached) {
		w.add(driver.Refresh)
	}
	if len(w.Steps) > 0 && w.Held != nil {
		w.Err = w.Held
	}
	// What is missing matters only when the service is about to need it.
	if w.Err == nil && (w.Run != "" || w.Has(Write) && set.Goal == Running && !w.Leaving) && !p.Installing {
		w.Err = p.Obstacle[w.Unit]
	}
}

func (p *planner) planRemoval(w *Work) {
	status := w.Status
	if status.Active {
		w.add(driver.Stop)
	}
	if w.stored.Masked && status.Masked {
		w.add(driver.Unmask)
	}
	// With a record, an earlier run may have been cut short before this step.
	if status.Active || status.Installed && (status.Enabled || status.PartlyEnabled) && !status.Static ||
		status.State == driver.Failed || len(w.Writes) > 0 || w.stored.Owner != "" {
		w.add(driver.Forget)
	}
}

func (p *planner) planStop(w *Work) {
	status := w.Status
	if status.Active {
		w.add(driver.Stop)
	}
	switch {
	case w.Set.Goal == Masked && !status.Masked:
		w.add(driver.Mask)
	case w.Set.Goal == Stopped && status.Masked && w.Set.Unmask:
		w.add(driver.Unmask)
	}
}

func (p *planner) planBoot(w *Work) {
	status, set := w.Status, w.Set
	switch {
	case set.Boot == "" || !p.Traits.Boots:
	case status.Masked && !w.Has(driver.Unmask), !p.willExist(w):
	case status.Static:
		if set.BootAsked || set.Boot == driver.Disable && !w.Has(driver.Stop) {
			w.Notes = append(w.Notes, "it is static: it cannot be enabled or disabled")
		}
	case status.PartlyEnabled || status.Enabled != (set.Boot == driver.Enable):
		w.add(set.Boot)
	}
}

// planRun decides on a start, a restart or a reload, and on how to watch it.
func (p *planner) planRun(w *Work) {
	status, set := w.Status, w.Set
	wantsUp := set.Goal == Running
	looping := status.State == driver.Failed && status.Active
	// A oneshot that has run is due again on new inputs, unless a timer runs it.
	rerun := status.Oneshot && len(status.Triggers) == 0 && len(w.changed) > 0 && !w.Passive
	up := status.Active && status.State != driver.Stopping

	switch {
	case set.Force == driver.Reload && (!up || looping):
		w.Err = driver.Errorf(driver.ErrNotRunning, "not running, so it cannot be reloaded")
	case set.Force == driver.Reload:
		w.Run = driver.Reload
	case up && set.Force == driver.Restart, wantsUp && looping:
		w.Run = driver.Restart
	case w.Stale && !w.Passive && !set.HandsOff:
		w.Run = driver.Restart
		if status.State == driver.Running && !slices.ContainsFunc(w.changed, func(key string) bool { return !w.inputs[key].reloadable }) {
			w.Run = driver.Reload
		}
	case !wantsUp, status.State == driver.Running:
	case status.State != driver.Idle || !status.Active && (rerun || set.Force != ""):
		w.Run = driver.Start
	}
	if w.Run == driver.Reload && status.NoReload && w.Undoing {
		w.Run = driver.Restart
	} else if w.Run == driver.Reload && status.NoReload {
		w.Err = driver.Errorf(driver.ErrUnsupported, "it cannot be reloaded; have it restarted instead")
	}
	if w.Run == driver.Restart && status.Self {
		w.Run = driver.QueueRestart
	}
	if w.Run != "" {
		w.add(w.Run)
	}
	w.Verify = w.Run != driver.QueueRestart && (wantsUp || w.Run != "")
	w.Window = p.window(w)
}

// window is for how much longer a unit must be seen to stay up.
func (p *planner) window(w *Work) time.Duration {
	status, need := w.Status, w.Set.Settle
	// Being killed once may be an accident. Ending by itself, or twice, is not.
	byItself := status.Exit != nil && status.Exit.Signal != sigkill && status.Exit.Signal != sigterm
	crashing := status.Restarts > 1 || byItself && (status.Restarts == 1 || status.State == driver.Failed && status.Active)
	if crashing && !w.Set.Supervised && len(w.changed) == 0 && (w.Run == "" || status.State != driver.Running) {
		need = max(need, loopWindow)
	}
	switch {
	case w.Run != "":
		return need
	case status.State != driver.Running:
		return 0
	case !status.Since.IsZero():
		return need - max(0, p.Now.Sub(status.Since))
	case status.Restarts > 0:
		return w.Set.Settle
	}
	return 0
}

// leaveToSupervisor drops the waiting that would keep a supervisor from its
// other services. It sees for itself whether a unit that it knows stays up.
func (w *Work) leaveToSupervisor() {
	if w.Known && !w.InChange && len(w.Writes) == 0 {
		w.Verify, w.Window, w.Ready, w.Hasty = w.Verify && w.Run != "", 0, nil, true
	}
}

// Order gives the order in which steps are taken. Disabling comes before
// masking, because a manager ignores the enablement of what is masked.
func Order(traits driver.Traits) []Step {
	boot := []Step{driver.Enable, driver.Start}
	if traits.StartFirst {
		slices.Reverse(boot)
	}
	return slices.Concat(
		[]Step{Install, driver.Stop, driver.Unmask, driver.Forget, Write, driver.Refresh, driver.Disable, driver.Mask},
		boot,
		[]Step{driver.Restart, driver.Reload, driver.QueueRestart},
	)
}

func (p *planner) orderSteps(w *Work) {
	if len(w.Steps) > 1 {
		slices.SortFunc(w.Steps, func(a, b Step) int { return cmp.Compare(slices.Index(p.order, a), slices.Index(p.order, b)) })
	}
}

// TriggerNote warns that a stop may not hold, or is empty.
func TriggerNote(set *Set, status driver.Status) string {
	if set.Goal != Stopped || len(status.Triggers) == 0 {
		return ""
	}
	return "it can be started again by " + strings.Join(status.Triggers, ", ") + "; ask for that to be stopped too"
}
