package launchd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/svc/driver"
)

// job is a label and, where there is one, the plist that defines it.
type job struct {
	label string
	path  string         // empty without a plist
	file  driver.File    // what path leads to
	keys  plistfile.Dict // nil without a plist that can be read
	fault error          // why the plist cannot be read
}

// originKey holds what svckit must know about a plist of its own and launchd
// has no key for. launchd ignores it.
const originKey = "X-svckit"

// The keys under originKey.
const (
	originTemplate   = "Template"   // the label that an instance's is built on
	originInstance   = "Instance"   // its id, as the user wrote it
	originKind       = "Kind"       // kindDaemon or kindOneshot, where that is known
	originReloadable = "Reloadable" // it takes SIGHUP
	originCopy       = "Copy"       // it adjusts nothing in its template

	kindDaemon  = "daemon"
	kindOneshot = "oneshot"
)

// triggerKeys make launchd start a job on demand.
var triggerKeys = []string{
	"Sockets", "MachServices", "StartInterval", "StartCalendarInterval", "StartOnMount",
	"WatchPaths", "QueueDirectories", "LaunchEvents",
}

// parseJob reads the plist at path. If it is unreadable, the job has a fault
// and no label.
func parseJob(path string, file driver.File, err error) job {
	j := job{path: path, file: file}
	if err == nil {
		j.keys, err = plistfile.Decode(file.Data)
	}
	if err == nil && j.keys.Text("Label") == "" {
		err = errors.New("it has no Label")
	}
	if err != nil {
		j.keys, j.fault = nil, fmt.Errorf("%s: %w", path, err)
	}
	j.label = j.keys.Text("Label")
	return j
}

func (j job) installed() bool { return j.path != "" }

func (j job) ours() bool { return driver.Marked(j.file.Data) }

func (j job) origin() plistfile.Dict {
	if !j.ours() {
		return nil
	}
	return j.keys.Dict(originKey)
}

func (j job) kind() string { return j.origin().Text(originKind) }

// triggers names what can start the job while it is loaded.
func (j job) triggers() []string {
	var found []string
	for _, key := range triggerKeys {
		if value, ok := j.keys[key]; ok && value != false {
			found = append(found, key)
		}
	}
	for _, key := range []string{"PathState", "OtherJobEnabled", "NetworkState"} {
		if _, ok := j.keys.Dict("KeepAlive")[key]; ok {
			found = append(found, key)
		}
	}
	return found
}

func (j job) onDemand() bool { return len(j.triggers()) > 0 }

// alwaysUp reports whether launchd restarts the job however it ends.
func (j job) alwaysUp() bool { return j.keys.True("KeepAlive") || j.keys["OnDemand"] == false }

// supervised reports whether launchd restarts the job after some kind of exit.
func (j job) supervised() bool {
	conditions := j.keys.Dict("KeepAlive")
	return j.alwaysUp() || conditions["SuccessfulExit"] != nil || conditions["Crashed"] != nil
}

// runsAtLoad reports whether loading is enough to start the job.
func (j job) runsAtLoad() bool {
	return j.keys.True("RunAtLoad") || j.alwaysUp() || j.keys.Dict("KeepAlive")["SuccessfulExit"] != nil
}

// daemon reports whether the job is meant to have a process at all times.
func (j job) daemon() bool {
	if j.alwaysUp() {
		return true
	}
	return !j.onDemand() && j.kind() != kindOneshot && (j.kind() == kindDaemon || j.supervised())
}

// respawns reports whether launchd starts the job again after such an exit.
func (j job) respawns(exit driver.Exit) bool {
	conditions := j.keys.Dict("KeepAlive")
	return j.alwaysUp() || conditions["SuccessfulExit"] == (exit == driver.Exit{}) || conditions["Crashed"] == crashed(exit)
}

// crashed knows Darwin's SIGILL, SIGTRAP, SIGABRT, SIGEMT, SIGFPE, SIGBUS,
// SIGSEGV and SIGSYS.
func crashed(exit driver.Exit) bool {
	return slices.Contains([]int{4, 5, 6, 7, 8, 10, 11, 12}, exit.Signal)
}

// loadsIn reports whether the plist allows the job into a domain.
func (j job) loadsIn(d domain) bool {
	sessions := j.keys.Texts("LimitLoadToSessionType")
	if len(sessions) == 0 {
		return d.session() != sessionBackground
	}
	return slices.ContainsFunc(sessions, func(s string) bool { return strings.EqualFold(s, d.session()) })
}
