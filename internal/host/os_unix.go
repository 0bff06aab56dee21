//go:build unix

package host

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/svckit/svckit/svc/driver"
)

const executableBits = 0o111

func ownerOf(info fs.FileInfo) *driver.Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return &driver.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Detach puts cmd in a session of its own, out of reach of the terminal's
// signals, and runs it as account if that is not nil.
func Detach(cmd *exec.Cmd, account *Account) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if account != nil {
		credential := &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID)}
		for _, gid := range account.Groups {
			credential.Groups = append(credential.Groups, uint32(gid))
		}
		cmd.SysProcAttr.Credential = credential
	}
	return nil
}

// killSession ends a detached command and its children.
func killSession(cmd *exec.Cmd) error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
