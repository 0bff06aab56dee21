package svc

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/text"
)

// Report says what a run did, or what a dry run would do.
type Report struct {
	Backend string
	DryRun  bool

	// Services follows the order of the Specs. A set's pruned instances come
	// after its others.
	Services []Result

	// Unmanaged names the instances of pruned sets that were left alone because
	// they belong to another owner or to nobody.
	Unmanaged []string

	// Notes are sentences about the run as a whole.
	Notes []string
}

// Changed reports whether any service changed, or would.
func (r Report) Changed() bool { return slices.ContainsFunc(r.Services, Result.Changed) }

// Failed reports whether any service failed.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Services, func(s Result) bool { return s.Err != nil })
}

// err joins the failures, each under its service's name. It leaves out those
// that only repeat why the whole run ended.
func (r Report) err(ended error) error {
	var errs []error
	for _, s := range r.Services {
		if s.Err == nil || errors.Is(s.Err, ended) {
			continue
		}
		// A service's failure must not read as a request that changed nothing.
		cause := s.Err
		if errors.Is(cause, ErrInvalid) {
			cause = errors.New(cause.Error())
		}
		log := strings.Join(append([]string{""}, s.Log...), "\n\t")
		errs = append(errs, fmt.Errorf("%s: %w%s", text.Printable(s.Name), cause, log))
	}
	return errors.Join(errs...)
}

// Result is the part of a Report about one service.
type Result struct {
	Name string // "name" or "template@instance"
	Spec string // the Name of the Spec that it comes from

	// Actions are the steps taken, in order. One that failed is among them if
	// it may have changed something.
	Actions []Action

	// Files are the files written or removed for it. A file that instances share
	// is listed with the first of them.
	Files []FileChange

	// Status is from the end of the run; in a dry run, from its start. Fields
	// that need [driver.Full] are only sure to be set where the run acted.
	Status Status

	// PendingRestart is set while it runs on other inputs than it should.
	PendingRestart bool

	Err     error
	Log     []string // with Err, its last log lines, without control characters
	Skipped string   // why it was left alone
	Notes   []string
}

// Changed reports whether the service changed, or would.
func (r Result) Changed() bool { return len(r.Actions) > 0 }

// Action is a step that changes the host.
type Action string

// The actions.
const (
	ActionInstall      Action = "install" // meet a prerequisite
	ActionWrite        Action = "write"   // change the service's files
	ActionRefresh      Action = "refresh" // have the manager read definitions again
	ActionEnable       Action = "enable"
	ActionDisable      Action = "disable"
	ActionMask         Action = "mask"
	ActionUnmask       Action = "unmask"
	ActionStart        Action = "start"
	ActionStop         Action = "stop"
	ActionRestart      Action = "restart"
	ActionQueueRestart Action = "queue-restart" // restart the caller's own service after the run
	ActionReload       Action = "reload"
	ActionRemove       Action = "remove"
	ActionRollback     Action = "rollback" // go back to the earlier files
)

// FileChange is a change to one file.
type FileChange struct {
	Path string

	// Summary says what happened to it, such as "created" or "mode 0644 -> 0640".
	Summary string

	// Diff is a unified diff. It is empty for a file that some user cannot read,
	// and for one that is large or not text.
	Diff string
}

// Progress tells of a step that is beginning.
type Progress struct {
	// Step is an Action, or "lock", "check" or "settle".
	Step string
	// Services are those that the step is for.
	Services []string
}
