package proc

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/svckit/svckit/svc/driver"
)

func FuzzProcessName(f *testing.F) {
	for _, name := range []string{"sleep", "", "a b", "a) Z 1 2 (b", ")\n("} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = parseStat(7, name)
		got, err := parseStat(7, "7 ("+name+") S 1 6 6 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 12345 0 0\n")
		if want := (Info{ID: ID{7, 12345}, Group: 6}); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestAChildBecomesAZombieAndThenGoes(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := cmd.Process.Pid
	alive, err := Find(pid)
	if err != nil || alive.Zombie || alive.Group != OwnGroup() {
		t.Errorf("alive: %+v, %v", alive, err)
	}
	if err := errors.Join(Send(pid, Kill), unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil)); err != nil {
		t.Fatal(err)
	}
	if dead, err := Find(pid); err != nil || !dead.Zombie || !dead.Is(alive.ID) {
		t.Errorf("dead: %+v, %v", dead, err)
	}

	var reaper Reaper
	var exit driver.Exit
	reaper.Adopt(pid, func(e driver.Exit) { exit = e })
	if _, err := Find(pid); !errors.Is(err, ErrGone) || exit.Signal != 9 {
		t.Errorf("collected: %v, %v", exit, err)
	}
}

func TestNumbersThatMeanManyProcessesAreRefused(t *testing.T) {
	for _, id := range []int{-1, 0, 1, -os.Getpid()} {
		if SendGroup(id, Probe) == nil || Send(id, Probe) == nil {
			t.Errorf("%d was accepted", id)
		}
	}
}
