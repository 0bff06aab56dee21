package systemd

import (
	"context"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

// jobCheck is how often a job is asked about, in case its signal was lost.
const jobCheck = time.Second

// jobLog collects the results of the jobs that end during one request. A job can
// end before its caller has learnt its path, so the log takes them all.
type jobLog struct {
	mu     sync.Mutex
	jobs   map[dbus.ObjectPath]*job
	latest map[string]dbus.ObjectPath // the last to end, by unit
}

type job struct {
	ended  chan struct{}
	result string
}

// openJobLog starts collecting. The caller must call stop.
func (b *bus) openJobLog() (log *jobLog, stop func()) {
	log = &jobLog{jobs: map[dbus.ObjectPath]*job{}, latest: map[string]dbus.ObjectPath{}}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.logs = append(b.logs, log)
	return log, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.logs = slices.DeleteFunc(b.logs, func(other *jobLog) bool { return other == log })
	}
}

func (b *bus) recordJob(signal *dbus.Signal) {
	var id uint32
	var object dbus.ObjectPath
	var unit, result string
	if signal.Name != managerInterface+".JobRemoved" || dbus.Store(signal.Body, &id, &object, &unit, &result) != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, log := range b.logs {
		j := log.job(object)
		log.mu.Lock()
		if log.latest[unit] = object; j.result == "" && result != "" {
			j.result = result
			close(j.ended)
		}
		log.mu.Unlock()
	}
}

func (l *jobLog) job(object dbus.ObjectPath) *job {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.jobs[object] == nil {
		l.jobs[object] = &job{ended: make(chan struct{})}
	}
	return l.jobs[object]
}

func (l *jobLog) lastEnded(unit string) dbus.ObjectPath {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest[unit]
}

// await gives a job's result, or "" if it ended while nobody was listening.
func (l *jobLog) await(ctx context.Context, m *manager, object dbus.ObjectPath) (string, error) {
	j := l.job(object)
	id, err := strconv.ParseUint(path.Base(string(object)), 10, 32)
	if err != nil {
		return "", err
	}
	for {
		select {
		case <-j.ended:
			return j.result, nil
		case <-ctx.Done():
			return "", ctx.Err()
		case <-m.current().Context().Done():
		case <-time.After(jobCheck):
		}
		_, err := m.call(ctx, "GetJob", uint32(id))
		select {
		case <-j.ended: // its signal came before the answer
			return j.result, nil
		default:
		}
		if isBusError(err, errNoSuchJob) {
			return "", nil
		} else if err != nil {
			return "", err
		}
	}
}
