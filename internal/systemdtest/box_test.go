package systemdtest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v: %s", cmd.Args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// boot gives a box, or skips as Enter does.
func boot(t *testing.T, opts ...Option) *Box {
	t.Helper()
	box, err := Boot(t.Context(), opts...)
	if err != nil && os.Getenv("SVCKIT_REQUIRE_SYSTEMD") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = box.Close() })
	return box
}

func TestEnterRunsBesideSystemdAndItsBroker(t *testing.T) {
	if !Enter(t) {
		return
	}
	output(t, exec.Command("systemctl", "is-active", "dbus.service"))
	Linger(t)
	output(t, UserCommand("systemctl", "--user", "is-active", "default.target"))
}

func TestNoBroker(t *testing.T) {
	if !Enter(t, NoBroker()) {
		return
	}
	if _, err := os.Stat("/run/dbus/system_bus_socket"); err == nil {
		t.Error("the broker's socket exists")
	}
}

func TestAsUser(t *testing.T) {
	if !Enter(t, AsUser()) {
		return
	}
	if uid := fmt.Sprint(os.Getuid()); uid != UID {
		t.Errorf("running as %s", uid)
	}
	output(t, exec.Command("systemctl", "--user", "is-active", "default.target"))
}

func TestOnlySharedWritesOutliveTheBox(t *testing.T) {
	seen, shared := t.TempDir(), t.TempDir()
	box := boot(t, Share(shared))
	output(t, box.Command(t.Context(), "touch", seen+"/file", shared+"/file"))
	if err := box.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(seen + "/file"); err == nil {
		t.Error("a write left the box")
	}
	if _, err := os.Stat(shared + "/file"); err != nil {
		t.Error(err)
	}
}

func TestSeesDirectoriesOnOtherMounts(t *testing.T) {
	if !Enter(t) {
		return
	}
	dir := filepath.Join(t.TempDir(), "odd, name:")
	output(t, exec.Command("sh", "-ec", `mkdir "$0"; mount -t tmpfs other "$0"; echo here >"$0/file"`, dir))
	t.Cleanup(func() { output(t, exec.Command("umount", dir)) })
	box, err := Boot(t.Context(), See(dir))
	if err != nil {
		t.Skip(err) // overlays stack only two deep
	}
	defer func() { _ = box.Close() }()
	if got := output(t, box.Command(t.Context(), "cat", dir+"/file")); got != "here" {
		t.Errorf("read %q", got)
	}
}

func TestBoxEndsWithAKilledCaller(t *testing.T) {
	if os.Getenv("SYSTEMDTEST_VICTIM") != "" {
		fmt.Println(boot(t).cgroup)
		time.Sleep(time.Hour)
	}
	_ = boot(t).Close()
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "SYSTEMDTEST_VICTIM=1")
	out, err := victim.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	cgroup := strings.TrimSpace(line)
	_, err = os.Stat(cgroup)
	_ = victim.Process.Kill()
	_ = victim.Wait()
	if err != nil {
		t.Fatal(err)
	}
	// A cgroup can only be removed once all its processes are gone.
	for _, path := range []string{cgroup, filepath.Join(os.TempDir(), filepath.Base(cgroup))} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
			if _, err := os.Stat(path); err != nil {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("%s is still there", path)
			}
		}
	}
}
