package host

import (
	"os"

	"golang.org/x/sys/unix"
)

// inheritAccess gives out the ACL and SELinux label of the file that it
// replaces. Without them the daemon may lose access, or a group gain it.
func inheritAccess(out *os.File, old string) error {
	for _, name := range []string{"system.posix_acl_access", "security.selinux"} {
		size, err := unix.Lgetxattr(old, name, nil)
		if err != nil {
			continue // it has none
		}
		value := make([]byte, size)
		if size, err = unix.Lgetxattr(old, name, value); err == nil {
			err = unix.Fsetxattr(int(out.Fd()), name, value[:size], 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
