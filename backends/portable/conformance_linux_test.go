package portable_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/svckit/svckit/backends/portable"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/svctest"
)

func TestMain(m *testing.M) {
	svctest.Daemon()
	os.Exit(m.Run())
}

func TestConformanceOnOpenRC(t *testing.T) { conformance(t, portable.OpenRC, openrcPackage) }

func TestConformanceOnSysV(t *testing.T) {
	conformance(t, portable.SysV, sysvPackage, svctest.RestartPolicy)
}

// Scripts such as packages install.
const (
	openrcPackage = `#!/sbin/openrc-run
supervisor=supervise-daemon
command=/bin/sh
command_args='-c "$launch"'
launch=%s
`
	sysvPackage = `#!/bin/sh
### BEGIN INIT INFO
# Provides:      package
# Default-Start: 2 3 4 5
# Default-Stop:  0 1 6
### END INIT INFO
daemon="/sbin/start-stop-daemon --pidfile /var/run/${0##*/}.pid"
case $1 in
start) $daemon --start --background --make-pidfile --startas /bin/sh -- -c %s ;;
stop) $daemon --stop --oknodo --retry 5 --remove-pidfile ;;
status) $daemon --status ;;
*) exit 3 ;;
esac
`
)

func conformance(t *testing.T, system portable.System, script string, lacks ...svctest.Feature) {
	if !enter(t, system) {
		return
	}
	svctest.Run(t, func(t *testing.T) svctest.Harness {
		return svctest.Harness{
			Backend: portable.New(portable.Options{System: system}),
			Dir:     t.TempDir(),
			Lacks:   append(lacks, svctest.ExitStatus),
			Install: func(name string, argv []string) {
				words, path := []string{"exec"}, "/etc/init.d/"+name
				for _, arg := range argv {
					words = append(words, shell.Quote(arg))
				}
				must(t, os.WriteFile(path, fmt.Appendf(nil, script, shell.Quote(strings.Join(words, " "))), 0o755))
				t.Cleanup(func() {
					sh(t, fmt.Sprintf("%s stop; rm -f %[1]s /etc/rc?.d/???%s /etc/runlevels/*/%[2]s", path, name))
				})
			},
		}
	})
}
