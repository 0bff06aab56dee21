package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// The files of a service differ in their endings.
const (
	definitionExt = ".json"
	runExt        = ".run"
	logExt        = ".log"

	maxFileName = 255
)

// definition is the content of a definition file.
type definition struct {
	Comment     string            `json:"comment"`
	Description string            `json:"description,omitempty"`
	Exec        []string          `json:"exec"`
	User        string            `json:"user,omitempty"`
	Group       string            `json:"group,omitempty"`
	Dir         string            `json:"dir,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	EnvFile     string            `json:"env_file,omitempty"`
	StopTimeout time.Duration     `json:"stop_timeout_ns,omitempty"`
	OpenFiles   int               `json:"open_files,omitempty"`
	Reloadable  bool              `json:"reloadable,omitempty"`
}

// Render implements [driver.Backend].
func (b *Backend) Render(units []driver.Unit) []driver.Rendering {
	renderings := make([]driver.Rendering, len(units))
	for i, unit := range units {
		renderings[i].ID = unit.String()
		renderings[i].Files, renderings[i].Err = b.render(unit)
	}
	return renderings
}

func (b *Backend) render(unit driver.Unit) ([]driver.File, error) {
	if err := b.check(unit); err != nil || !unit.Owned() {
		return nil, err
	}
	d := unit.Expanded()
	data, err := json.MarshalIndent(definition{
		Comment:     driver.Mark + ". Changes will be overwritten.",
		Description: d.Description,
		Exec:        d.Exec,
		User:        d.User,
		Group:       d.Group,
		Dir:         d.Dir,
		Env:         d.Env,
		EnvFile:     d.EnvFile,
		StopTimeout: d.StopTimeout,
		OpenFiles:   d.OpenFiles,
		Reloadable:  d.Reloadable,
	}, "", "  ")
	if err != nil {
		return nil, err
	}
	return []driver.File{{Path: b.path(unit, definitionExt), Data: append(data, '\n'), Mode: 0o600}}, nil
}

func (b *Backend) check(unit driver.Unit) error {
	switch {
	case b.err != nil:
		return b.err
	case len(escape(unit.String()))+len(definitionExt) > maxFileName:
		return driver.Errorf(driver.ErrInvalid, "the name is too long for a file name; shorten it")
	case unit.Restart != "" && unit.Restart != driver.RestartNever:
		return driver.Errorf(driver.ErrUnsupported,
			"restart: %s needs a supervisor, and the process backend is none; leave it out or say never", unit.Restart)
	case unit.RestartDelay != 0:
		return driver.Errorf(driver.ErrUnsupported,
			"a restart delay needs a supervisor, and the process backend is none; leave it out")
	case unit.Owned() || unit.Empty():
		return nil
	}
	if _, err := os.Lstat(b.path(unit, definitionExt)); errors.Is(err, fs.ErrNotExist) {
		return errNotInstalled
	}
	return driver.Errorf(driver.ErrUnsupported, "the process backend cannot adjust a service; give its whole definition, with exec")
}

const notInstalledHint = "with no service manager, only services that are defined with exec exist"

var errNotInstalled = fmt.Errorf("%w: %s", driver.ErrNotInstalled, notInstalledHint)

// load reads the installed definition.
func (b *Backend) load(unit driver.Unit) (definition, error) {
	var def definition
	path := b.path(unit, definitionExt)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return def, errNotInstalled
	} else if err != nil {
		return def, err
	}
	if json.Unmarshal(data, &def) != nil || len(def.Exec) == 0 {
		return definition{}, fmt.Errorf("%s is damaged; delete it and apply the service's definition again", path)
	}
	return def, nil
}

// Instances implements [driver.Lister].
func (b *Backend) Instances(_ context.Context, template string) ([]string, error) {
	if b.err != nil {
		return nil, b.err
	}
	entries, err := os.ReadDir(b.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []string
	prefix := escape(template + "@")
	for _, entry := range entries {
		name, ok := strings.CutPrefix(entry.Name(), prefix)
		ext := filepath.Ext(name)
		if !ok || ext != definitionExt && ext != runExt {
			continue
		}
		name = strings.TrimSuffix(name, ext)
		if id, err := url.PathUnescape(name); err == nil && id != "" && escape(id) == name {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func (b *Backend) path(unit driver.Unit, ext string) string {
	return b.dir + string(filepath.Separator) + escape(unit.String()) + ext
}

// escape gives each name a file name of its own, even on a file system that
// ignores case or normalizes Unicode.
func escape(name string) string {
	var out strings.Builder
	out.Grow(len(name))
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || strings.IndexByte("-_.@", c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}
