package systemd

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/svckit/svckit/internal/host"
)

const (
	initDir = "/etc/init.d"

	// sysvInstall is the distribution's tool for the runlevel links of a script.
	// Where systemd runs no scripts, there is none.
	sysvInstall = "/lib/systemd/systemd-sysv-install"
)

// initScript gives the SysV script behind a unit. A native unit takes precedence.
func (t *tree) initScript(id string, d *definition) string {
	if source := d.merged.last("Unit", "SourcePath"); d.role == generated && strings.HasSuffix(path.Dir(source), "/init.d") {
		return source
	}
	if d.path != "" || t.user || !isService(id) || strings.Contains(id, "@") {
		return ""
	}
	stem := initDir + "/" + strings.TrimSuffix(id, serviceSuffix)
	for _, script := range []string{stem, stem + ".sh"} {
		if info, err := os.Stat(t.real(script)); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 &&
			exists(t.real(sysvInstall)) {
			return script
		}
	}
	return ""
}

// scriptEnabled looks for a start link in the multi-user runlevels.
func (t *tree) scriptEnabled(script string) bool {
	for _, level := range "2345" {
		for _, e := range t.list("/etc/rc" + string(level) + ".d") {
			if ok, _ := path.Match("S[0-9][0-9]*", e.Name()); ok && e.Name()[3:] == path.Base(script) {
				return true
			}
		}
	}
	return false
}

// switchScript enables or disables a script the way systemctl does.
func (t *tree) switchScript(ctx context.Context, verb, script string) error {
	argv := []string{sysvInstall}
	if t.root != "" {
		argv = append(argv, "--root="+t.root)
	}
	out, err := host.Runner{}.Run(ctx, append(argv, verb, path.Base(script))...)
	if err == nil && out.Code != 0 {
		err = fmt.Errorf("%s %s: exit status %d: %s", verb, script, out.Code, strings.TrimSpace(out.Stderr))
	}
	return err
}
