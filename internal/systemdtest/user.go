package systemdtest

import (
	"os/exec"
	"testing"

	"github.com/svckit/svckit/internal/host"
)

// The unprivileged account that [AsUser] and [Linger] create in a box.
const (
	User       = "svcuser"
	Home       = "/home/" + User
	UID        = "4711"
	RuntimeDir = "/run/user/" + UID
)

const lingerScript = host.Path + `
useradd --create-home --groups systemd-journal --uid ` + UID + ` ` + User + `
chgrp -R systemd-journal /run/log/journal
chmod -R g+rX /run/log/journal
loginctl enable-linger ` + User + `
systemctl start user@` + UID + `.service`

// Linger creates [User] and starts that user's manager, for a test that has
// entered a box as root. It needs the broker.
func Linger(t testing.TB) {
	t.Helper()
	if !isBox("") {
		t.Fatal("systemdtest.Linger is only for a test that has entered a box")
	}
	if out, err := exec.Command("sh", "-ec", lingerScript).CombinedOutput(); err != nil {
		t.Fatalf("start a user manager: %v: %s", err, out)
	}
}

// UserCommand prepares a command that runs as [User], after [Linger].
func UserCommand(argv ...string) *exec.Cmd {
	argv = asUser(argv)
	return exec.Command(argv[0], argv[1:]...)
}

func asUser(argv []string) []string {
	return append([]string{
		"setpriv", "--reuid", User, "--regid", User, "--init-groups",
		"env", "HOME=" + Home, "USER=" + User, "LOGNAME=" + User, "XDG_RUNTIME_DIR=" + RuntimeDir, "TMPDIR=/tmp",
	}, argv...)
}
