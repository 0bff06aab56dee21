package host

import (
	"io/fs"
	"os/exec"
	"syscall"

	"github.com/svckit/svckit/svc/driver"
)

const executableBits = fs.ModePerm

func ownerOf(fs.FileInfo) *driver.Owner { return nil }

func syncDir(string) error { return nil }

// Detach puts cmd out of reach of the console's Ctrl-C.
func Detach(cmd *exec.Cmd, account *Account) error {
	if account != nil {
		return driver.Errorf(driver.ErrUnsupported, "cannot run a command as another user on Windows")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return nil
}

func killSession(cmd *exec.Cmd) error { return cmd.Process.Kill() }
