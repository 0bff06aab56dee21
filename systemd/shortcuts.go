package systemd

import (
	"context"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/svckit/svckit/svc/driver"
)

// The files read here tell what would take a call for each unit. Wherever one is
// missing or leaves a doubt, the caller asks the manager.

// minShortcut is how many units make up for checking that the shortcut holds.
const minShortcut = 16

func (r *request) readMainPIDs(ctx context.Context, loaded []*observed) error {
	if err := r.readSoleProcesses(ctx, loaded); err != nil {
		return err
	}
	var queries []query
	for _, o := range loaded {
		if isService(o.id) && !o.row.down() && o.pid == 0 {
			queries = append(queries, query{o.row.path, "Service.MainPID", &o.pid})
		}
	}
	return r.manager.get(ctx, queries)
}

// readSoleProcesses finds the main process of running services that have only one.
func (r *request) readSoleProcesses(ctx context.Context, loaded []*observed) error {
	// The instances of a template share a slice, and so do most other services.
	bySlice := map[string][]*observed{}
	for _, o := range loaded {
		if o.status.State == driver.Running && o.soleProcess {
			var slice string
			if name := parseName(o.id); name.templated {
				slice = name.prefix
			}
			bySlice[slice] = append(bySlice[slice], o)
		}
	}
	for _, units := range bySlice {
		if len(units) < minShortcut {
			continue
		}
		first := units[0]
		var cgroup string
		err := r.manager.get(ctx, []query{
			{first.row.path, "Service.ControlGroup", &cgroup},
			{first.row.path, "Service.MainPID", &first.pid},
		})
		if err != nil {
			return err
		}
		dir := "/sys/fs/cgroup" + path.Dir(cgroup) + "/"
		if first.pid == 0 || soleProcess(dir+first.id) != first.pid {
			continue // the caller sees other cgroups or pids than the manager does
		}
		for _, o := range units[1:] {
			o.pid = soleProcess(dir + o.id)
		}
	}
	return nil
}

// soleProcess gives the only process in a cgroup, or 0. It does without os.File,
// whose polling would double the cost.
func soleProcess(cgroup string) uint32 {
	fd, err := syscall.Open(cgroup+"/cgroup.procs", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	var buffer [32]byte
	n, err := syscall.Read(fd, buffer[:])
	if closeErr := syscall.Close(fd); err != nil || closeErr != nil {
		return 0
	}
	pid, _ := strconv.ParseUint(strings.TrimSuffix(string(buffer[:n]), "\n"), 10, 32)
	return uint32(pid)
}

// readInvocation reads the link that systemd makes for journald as a run begins.
func (r *request) readInvocation(o *observed) bool {
	name := r.tree.run + "/units/invocation:" + o.id
	id, err := os.Readlink(name)
	if err != nil {
		return false
	}
	info, err := os.Lstat(name)
	if err != nil {
		return false
	}
	o.status.RunID, o.status.Since = id, info.ModTime()
	return true
}
