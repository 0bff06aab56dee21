package portable

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/logfile"
	"github.com/svckit/svckit/svc/driver"
)

// feature is a setting that not every manager has, as a manifest spells it.
type feature string

const (
	user          feature = "user"
	group         feature = "group"
	workingDir    feature = "dir"
	env           feature = "env"
	envFile       feature = "env_file"
	openFiles     feature = "open_files"
	stopTimeout   feature = "stop_timeout"
	reloadable    feature = "reloadable"
	restartDelay  feature = "restart_delay"
	restartAlways feature = "restart: always"
	restartNever  feature = "restart: never"
	restartFailed feature = "restart: on-failure"
)

// launcherFeatures come with every manager that runs a [launcher].
func launcherFeatures(more ...feature) []feature {
	return append(more, workingDir, env, envFile, openFiles)
}

func featuresOf(def driver.Definition) []feature {
	var used []feature
	for f, set := range map[feature]bool{
		user: def.User != "", group: def.Group != "", workingDir: def.Dir != "",
		env: len(def.Env) > 0, envFile: def.EnvFile != "", openFiles: def.OpenFiles != 0,
		stopTimeout: def.StopTimeout != 0, reloadable: def.Reloadable, restartDelay: def.RestartDelay != 0,
		feature("restart: " + def.Restart): def.Restart != "",
	} {
		if set {
			used = append(used, f)
		}
	}
	slices.Sort(used)
	return used
}

// Render implements [driver.Backend].
func (b *Backend) Render(units []driver.Unit) []driver.Rendering {
	renderings := make([]driver.Rendering, len(units))
	taken := map[string]string{}
	for i, unit := range units {
		r := &renderings[i]
		if r.ID, r.Err = b.id(unit); r.Err != nil {
			continue
		}
		key := r.ID
		if b.system == Windows {
			key = strings.ToLower(key)
		}
		if other, ok := taken[key]; ok && other != unit.String() {
			r.Err = driver.Errorf(driver.ErrInvalid, "%s takes it for the same service as %s; rename one", b.system, other)
			continue
		}
		taken[key] = unit.String()
		r.Files, r.Err = b.render(r.ID, unit.Expanded())
	}
	return renderings
}

func (b *Backend) render(id string, def driver.Definition) ([]driver.File, error) {
	if def.Empty() {
		return nil, nil
	}
	if !def.Owned() {
		return nil, driver.Errorf(driver.ErrUnsupported,
			"on %s, a service that someone else installed cannot be adjusted; give only its name, or define one with exec", b.system)
	}
	for _, f := range featuresOf(def) {
		if !slices.Contains(b.manager.features(), f) {
			return nil, driver.Errorf(driver.ErrUnsupported, "%s is not supported on %s; leave it out", f, b.system)
		}
	}
	file, err := b.manager.define(id, def)
	if err != nil {
		return nil, err
	}
	return []driver.File{file}, nil
}

// seconds rounds d up, since these managers count no finer.
func seconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// id gives the manager's name for a unit. The tools pass it through eval and
// take it for a pattern, so it holds nothing that either would act on.
func (b *Backend) id(unit driver.Unit) (string, error) {
	if b.manager == nil {
		return "", b.errUnknownSystem()
	}
	allowed := "-_.+"
	if b.system == Windows {
		allowed += "$"
	}
	if strings.Trim(unit.Name, alphanumeric+allowed) != "" {
		return "", driver.Errorf(driver.ErrInvalid, "on %s, a name may hold only letters, digits and %q", b.system, allowed)
	}
	id, longest := unit.Name, 200
	if unit.Instance != "" {
		id += b.separator() + escape(unit.Instance, "-")
	}
	if b.system == AIX {
		longest = 29
	}
	if len(id) > longest {
		return "", driver.Errorf(driver.ErrInvalid, "the name %s is longer than the %d characters that %s allows", id, longest, b.system)
	}
	return id, nil
}

// separator stands between a template and an instance.
func (b *Backend) separator() string {
	if b.system == Solaris {
		return ","
	}
	return "@"
}

// escape writes each byte but letters, digits and those to keep as "_" and two
// hex digits.
func escape(text, keep string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(alphanumeric+keep, c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "_%02x", c)
		}
	}
	return out.String()
}

// Instances implements [driver.Lister].
func (b *Backend) Instances(_ context.Context, template string) ([]string, error) {
	if b.manager == nil {
		return nil, b.errUnknownSystem()
	}
	entries, err := os.ReadDir(b.real(b.manager.dir()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []string
	for _, entry := range entries {
		name, ok := strings.CutPrefix(entry.Name(), template+b.separator())
		name = strings.TrimSuffix(strings.TrimSuffix(name, manifestExt), descriptionExt)
		id, err := url.PathUnescape(strings.ReplaceAll(name, "_", "%"))
		if ok && err == nil && id != "" && escape(id, "-") == name {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// logPath is where the output of a service that svckit defines goes. The prefix
// keeps a service named "auth" out of the system's logs.
func logPath(id string) string { return "/var/log/svckit-" + id + ".log" }

// Logs implements [driver.LogReader] for the Unix services that svckit defines.
func (b *Backend) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	status, err := b.status(ctx, unit)
	switch {
	case err != nil:
	case !status.Installed:
		err = driver.ErrNotInstalled
	case b.system == Windows || !b.owns(status):
		err = driver.Errorf(driver.ErrUnsupported, "%s does not keep its output; look where the program itself logs", b.system)
	default:
		return logfile.Lines(ctx, b.real(logPath(status.ID)), opts)
	}
	return func(yield func(string, error) bool) { yield("", err) }
}
