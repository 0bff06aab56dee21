package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// Spec describes the running executable, where it now lies, as the service name
// with the given arguments. [svc.Manager.Ensure] installs it, and restarts it if
// the executable has changed since; [svc.Manager.Remove] uninstalls it.
//
// On systemd it is a notify service, so its function must call [Ready]. Set
// Reloadable on the result if the program uses [OnReload].
func Spec(name string, args ...string) (svc.Spec, error) {
	executable, err := os.Executable()
	if err != nil {
		return svc.Spec{}, fmt.Errorf("find this program: %w", err)
	}
	if builtByGoRun(executable) {
		return svc.Spec{}, driver.Errorf(driver.ErrInvalid,
			"%s is a temporary file of \"go run\"; build the program, put it where it will stay, and run it there", executable)
	}
	return svc.Spec{
		Name: name,
		Definition: svc.Definition{
			Exec:   append([]string{executable}, args...),
			Native: svc.Native{Systemd: driver.SystemdSettings{"Service": {"Type": {"notify"}}}},
		},
		RestartOn: []string{executable},
	}, nil
}

// builtByGoRun knows the go command's work directory and its cache.
func builtByGoRun(executable string) bool {
	return regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`).MatchString(filepath.ToSlash(executable))
}
