package salt_test

import (
	"errors"
	"os"
	"testing"

	"github.com/svckit/svckit/internal/systemdtest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/systemd"
)

// The stand-ins have the settings of Salt's units, and its timing.
const (
	notifying = "[Service]\nType=notify\nNotifyAccess=all\nExecStart=/bin/sh -c 'systemd-notify --ready; exec sleep infinity'\n"
	wanted    = "[Install]\nWantedBy=multi-user.target\n"
	proxy     = "[Service]\nType=simple\nRestart=on-failure\nRestartSec=5\nExecStart=/usr/bin/salt-proxy --proxyid=%i\n"
	program   = "#!/bin/sh\ngrep -q broken " + proxyFile + " || exec sleep infinity\nsleep 5.5\nexit 1\n"
)

func TestExampleOnSystemd(t *testing.T) {
	t.Parallel()
	if !systemdtest.Enter(t) {
		return
	}
	must(t, errors.Join(
		os.WriteFile("/lib/systemd/system/salt-master.service", []byte(notifying+wanted), 0o644),
		os.WriteFile("/lib/systemd/system/salt-minion.service", []byte(notifying+"KillMode=process\n"+wanted), 0o644),
		os.WriteFile("/lib/systemd/system/salt-proxy@.service", []byte(proxy+wanted), 0o644),
		os.WriteFile("/usr/bin/salt-proxy", []byte(program), 0o755),
	))
	m := svc.New(systemd.New(systemd.Options{}))
	defer func() { must(t, m.Close()) }()
	lifeOfAHost(t, m, os.ReadFile)
}
