package portable

import (
	"context"
	"encoding/xml"
	"fmt"
	"strings"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

// solaris runs owned services as children of SMF, which restarts a process
// however it ended. SMF has one switch for now and for boot; a temporary
// override keeps the two apart.
type solaris struct{ machine }

const manifestExt = ".xml"

func (solaris) dir() string { return "/var/svc/manifest/site" }

func (solaris) features() []feature { return launcherFeatures(stopTimeout, restartAlways) }

const manifest = `<?xml version="1.0"?>
<!DOCTYPE service_bundle SYSTEM "/usr/share/lib/xml/dtd/service_bundle.dtd.1">
<!-- %[1]s -->
<service_bundle type="manifest" name="%[2]s">
  <service name="site/%[2]s" type="service" version="1">
    <create_default_instance enabled="false"/>
    <dependency name="multi-user" grouping="require_all" restart_on="none" type="service">
      <service_fmri value="svc:/milestone/multi-user:default"/>
    </dependency>
    <exec_method type="method" name="start" exec="%[3]s" timeout_seconds="0"/>
    <exec_method type="method" name="stop" exec=":kill" timeout_seconds="%[4]d"/>
    <property_group name="startd" type="framework">
      <propval name="duration" type="astring" value="child"/>
    </property_group>
  </service>
</service_bundle>
`

func (s solaris) path(id string) string { return s.dir() + "/" + id + manifestExt }

func (s solaris) define(id string, def driver.Definition) (driver.File, error) {
	command := fmt.Sprintf("(umask 077 && : >>%[1]s) && exec >>%[1]s 2>&1 && %s", logPath(id), launcher(def))
	if strings.ContainsFunc(command, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF
	}) {
		return driver.File{}, driver.Errorf(driver.ErrInvalid, "an SMF manifest cannot carry control characters")
	}
	var exec strings.Builder
	err := xml.EscapeText(&exec, []byte(strings.ReplaceAll(command, "%", "%%")))
	data := fmt.Appendf(nil, manifest, markLine, id, exec.String(), stopSeconds(def))
	return driver.File{Path: s.path(id), Data: data, Mode: 0o644}, err
}

// fmri names our service in full, and leaves any other to SMF's abbreviations.
func (s solaris) fmri(id string) string {
	if s.exists(s.path(id)) {
		return "svc:/site/" + id + ":default"
	}
	return id
}

func (s solaris) inspect(ctx context.Context, id string) (driver.Status, error) {
	status := s.locate(s.path(id))
	out, err := s.ask(ctx, "svcs", "-H", "-o", "state,nstate,ctid,stime,fmri", s.fmri(id))
	if err != nil || out.Code != 0 {
		return status, err
	}
	fields := strings.Fields(out.Stdout)
	if len(fields) != 5 {
		return status, fmt.Errorf("svcs does not name exactly one instance for %s: %s", id, words(out))
	}
	state, next, contract, since, fmri := strings.TrimSuffix(fields[0], "*"), fields[1], fields[2], fields[3], fields[4]
	if !status.Installed {
		status.Installed, status.Source = true, fmri
	}
	status.Detail = state
	switch {
	case next == "online":
		status.State = driver.Starting
	case next != "-":
		status.State = driver.Stopping
	case state == "online" || state == "degraded":
		// The time changes its format as it ages, so it counts only without a contract.
		status.State, status.RunID = driver.Running, contract
		if contract == "-" {
			status.RunID = since
		}
	case state != "disabled":
		status.State, status.Active = driver.Failed, state == "offline"
	}
	out, err = s.ask(ctx, "svcprop", "-c", "-p", "general/enabled", fmri)
	status.Enabled = words(out) == "true"
	return status, err
}

func (s solaris) do(ctx context.Context, op driver.Op, status driver.Status) error {
	fmri := s.fmri(status.ID)
	switch op {
	case driver.Start:
		return s.run(ctx, "/usr/sbin/svcadm", "enable", "-s", "-t", fmri)
	case driver.Stop:
		return s.run(ctx, "/usr/sbin/svcadm", "disable", "-s", "-t", fmri)
	case driver.Reload:
		return s.run(ctx, "/usr/sbin/svcadm", "refresh", fmri)
	case driver.Forget:
		return s.run(ctx, "/usr/sbin/svccfg", "delete", "-f", "svc:/site/"+status.ID)
	}
	now := map[bool]string{true: "enable", false: "disable"}[status.Active]
	if err := s.run(ctx, "/usr/sbin/svcadm", now, "-t", fmri); err != nil {
		return err
	}
	return s.run(ctx, "/usr/sbin/svccfg", "-s", fmri, "setprop", "general/enabled", "=", fmt.Sprint(op == driver.Enable))
}

func (s solaris) refresh(ctx context.Context, units []driver.Unit) []error {
	return batch.Each(ctx, units, 1, func(ctx context.Context, i int) error {
		if path := s.path(units[i].ID); s.exists(path) {
			return s.run(ctx, "/usr/sbin/svccfg", "import", path)
		}
		return nil
	})
}

func (s solaris) queueRestart(status driver.Status) []string {
	return shell.Later("/usr/sbin/svcadm", "restart", s.fmri(status.ID))
}
