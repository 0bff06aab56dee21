package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/svckit/svckit/internal/host"
	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// launch is a service that is ready to be started.
type launch struct {
	definition
	unit    driver.Unit
	argv    []string
	env     []string
	account *host.Account
}

// start prepares every launch before it stops anything, so that a restart that
// cannot work leaves the old process running.
func (b *Backend) start(ctx context.Context, s *survey, units []driver.Unit, restart bool) []error {
	b.starting.Lock()
	defer b.starting.Unlock()

	launches, occupied := make([]*launch, len(units)), make([]bool, len(units))
	errs := each(ctx, units, func(i int) error {
		found, err := s.look(units[i])
		if err != nil || found.alive && !restart {
			return err
		}
		launches[i], err = b.prepare(units[i])
		occupied[i] = err == nil && len(found.leaders) > 0
		return err
	})

	var inTheWay []driver.Unit
	for i, unit := range units {
		if occupied[i] {
			inTheWay = append(inTheWay, unit)
		}
	}
	stopped := b.stop(ctx, s, inTheWay)
	for i := range units {
		if occupied[i] {
			errs[i], stopped = stopped[0], stopped[1:]
		}
	}

	defer proc.CatchIgnored()()
	lastFD := proc.LastInherited()
	return each(ctx, units, func(i int) error {
		if errs[i] != nil || launches[i] == nil {
			return errs[i]
		}
		return s.spawn(launches[i], lastFD)
	})
}

func (b *Backend) prepare(unit driver.Unit) (*launch, error) {
	def, err := b.load(unit)
	if err != nil {
		return nil, err
	}
	l := &launch{definition: def, unit: unit, argv: def.Exec}
	if err := (host.Lookup{}).Program(def.Exec[0]); err != nil {
		return nil, err
	}
	if err := checkDir(cmp.Or(def.Dir, "/")); err != nil {
		return nil, err
	}
	if l.account, err = host.FindAccount(def.User, def.Group); err != nil {
		return nil, err
	}
	if l.account != nil && os.Geteuid() != 0 {
		return nil, driver.Errorf(driver.ErrPermission, "only root can run a service as another user or group")
	}
	if def.OpenFiles > 0 {
		// Go cannot set a limit between fork and exec.
		l.wrap(`ulimit -n "$1" && shift && exec "$@"`, def.OpenFiles)
	}
	l.env, err = environment(def, l.account)
	return l, err
}

func checkDir(dir string) error {
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the working directory %s does not exist; create it first", dir)
	case err != nil:
		return fmt.Errorf("look at the working directory: %w", err)
	case !info.IsDir():
		return fmt.Errorf("the working directory %s is not a directory", dir)
	}
	return nil
}

// cannotRun explains the kernel's refusal of a program that is known to exist.
func cannotRun(cmd *exec.Cmd, err error) error {
	cause, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	var advice string
	switch {
	case errors.Is(err, fs.ErrNotExist):
		advice = "; the interpreter or loader that it names is missing, or its lines end in CRLF"
	case errors.Is(err, syscall.ENOEXEC):
		advice = "; it is built for another machine, or is a script without a #! line"
	}
	return fmt.Errorf("cannot run %s in %s: %w%s", cmd.Path, cmd.Dir, cause.Err, advice)
}

// wrap puts a shell script before the command. The script gets numbers and then
// the command as its arguments.
func (l *launch) wrap(script string, numbers ...int) {
	wrapper := []string{"/bin/sh", "-c", script, "svckit"}
	for _, n := range numbers {
		wrapper = append(wrapper, strconv.Itoa(n))
	}
	l.argv = append(wrapper, l.argv...)
}

// environment has nothing of the caller's but who it is. Later entries win.
func environment(def definition, account *host.Account) ([]string, error) {
	name, home := os.Getenv("USER"), os.Getenv("HOME")
	if account != nil && account.Name != "" {
		name, home = account.Name, account.Home
	}
	env := []string{host.Path}
	if name != "" {
		env = append(env, "USER="+name, "LOGNAME="+name)
	}
	if home != "" {
		env = append(env, "HOME="+home)
	}
	for _, name := range slices.Sorted(maps.Keys(def.Env)) {
		env = append(env, name+"="+def.Env[name])
	}
	if def.EnvFile == "" {
		return env, nil
	}
	content, err := os.ReadFile(def.EnvFile)
	if err != nil {
		return nil, fmt.Errorf("read the environment file: %w", err)
	}
	secrets, err := shell.ParseEnv(def.EnvFile, content)
	return append(env, secrets...), err
}

// spawn starts the process and records it after the runs to keep. The child's
// file descriptors from 3 to lastFD are closed.
func (s *survey) spawn(l *launch, lastFD int, keep ...run) error {
	log, err := s.openLog(l)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := &exec.Cmd{
		Path: l.argv[0], Args: l.argv, Env: l.env, Dir: cmp.Or(l.Dir, "/"),
		Stdout: log, Stderr: log, ExtraFiles: make([]*os.File, lastFD-2),
	}
	path := s.path(l.unit, runExt)
	if err := errors.Join(host.Detach(cmd, l.account), createRuns(path, append(keep, run{Boot: s.bootID})...)); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		if len(keep) == 0 {
			_ = remove(path)
		}
		return cannotRun(cmd, err)
	}

	pid := cmd.Process.Pid
	_ = cmd.Process.Release()
	// Until it is collected, the pid cannot be another's.
	info, err := proc.Find(pid)
	started := run{ID: proc.ID{PID: pid, Start: info.Start}, Boot: s.bootID, Since: time.Now()}
	if err == nil || errors.Is(err, proc.ErrGone) {
		err = appendRun(path, started)
	}
	if err != nil {
		_ = proc.SendGroup(pid, proc.Kill) // nothing could find it again
	}
	s.children.Adopt(pid, func(exit driver.Exit) {
		started.Exit = &exit
		_ = appendRun(path, started) // without it, the exit is merely unknown
	})
	return err
}

func (b *Backend) openLog(l *launch) (*os.File, error) {
	log, err := os.OpenFile(b.path(l.unit, logExt), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil || l.account == nil {
		return log, err
	}
	// A daemon that logs to /dev/stderr opens the file again, as its own user.
	if err := log.Chown(l.account.UID, l.account.GID); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// takeOver gives the process group $1 a second, ends it, and becomes the rest of
// its arguments. It allows $2 tenths of a second before SIGKILL. It looks every
// tenth, and signals nothing once the group has been seen gone. A leader that
// nobody collects would keep the group in being, so a zombie ends the wait.
const takeOver = `_sk_outlasts() {
	_sk_n=$2
	while kill -s 0 -- "-$1"; do
		if command -p grep -q ') Z ' "/proc/$1/stat"; then
			kill -s KILL -- "-$1"
			break
		fi
		[ $((_sk_n -= 1)) -ge 0 ] || return 0
		command -p sleep 0.1
	done
	return 1
}
{
	_sk_outlasts "$1" 10 && kill -s TERM -- "-$1" &&
		_sk_outlasts "$1" "$2" && kill -s KILL -- "-$1" && _sk_outlasts "$1" 50
} 2>/dev/null
shift 2
exec "$@"`

// queueRestart starts the next process now, as a shell that first ends the
// present one. Nothing else would outlive the caller to do it.
func (b *Backend) queueRestart(s *survey, unit driver.Unit) error {
	b.starting.Lock()
	defer b.starting.Unlock()
	defer proc.CatchIgnored()()
	found, err := s.look(unit)
	if err != nil {
		return err
	}
	l, err := b.prepare(unit)
	switch {
	case err != nil:
		return err
	case !found.alive:
		return s.spawn(l, proc.LastInherited())
	case l.account != nil:
		return driver.Errorf(driver.ErrUnsupported, "a service cannot restart itself as another user; restart it from outside")
	}
	for _, queued := range found.leaders {
		if queued != found.run.ID {
			_ = proc.SendGroup(queued.PID, proc.Kill) // it has an older definition
		}
	}
	l.wrap(takeOver, found.run.PID, int(l.stopTimeout()/(100*time.Millisecond))+1)
	return s.spawn(l, proc.LastInherited(), found.run)
}
