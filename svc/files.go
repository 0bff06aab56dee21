package svc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/apply"
	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/svc/driver"
)

// fileExpander reads each source once, and shares the files that do not depend
// on the instance.
type fileExpander struct {
	byInstance map[string][]*File // "" has those for all instances
	shared     map[*File]*plan.File
	sources    map[string]*plan.File
}

func newFileExpander(files []File) fileExpander {
	e := fileExpander{map[string][]*File{}, map[*File]*plan.File{}, map[string]*plan.File{}}
	for i, file := range files {
		e.byInstance[file.Instance] = append(e.byInstance[file.Instance], &files[i])
	}
	return e
}

func (e fileExpander) expand(unit *plan.Unit) error {
	files := e.byInstance[""]
	if own := e.byInstance[unit.Instance]; unit.Instance != "" && own != nil {
		files = slices.Concat(files, own)
	}
	for _, file := range files {
		if e.shared[file] == nil || strings.Contains(file.Path, driver.Placeholder) {
			expanded, err := e.expandFile(unit, *file)
			if err != nil {
				return err
			}
			e.shared[file] = expanded
		}
		unit.Files = append(unit.Files, e.shared[file])
	}
	return nil
}

func (e fileExpander) expandFile(unit *plan.Unit, file File) (*plan.File, error) {
	path, err := expandPath(unit, file.Path)
	if err != nil {
		return nil, err
	}
	expanded := &plan.File{
		Asked: path, Path: path, Data: []byte(file.Content), Mode: file.Mode, NewMode: 0o644,
		Owner: unit.Expand(file.Owner), Group: unit.Expand(file.Group), GroupOfDir: file.GroupOfDir,
	}
	if file.Source != "" {
		if source, err := e.source(unit, file.Source); err != nil {
			expanded.Unread = fmt.Errorf("the source of %s: %w", path, err)
		} else {
			expanded.Data, expanded.NewMode, expanded.Secret = source.Data, source.NewMode, source.Secret
		}
	}
	if unit.Instance != "" && (file.Source == "" || strings.Contains(file.Path, driver.Placeholder)) {
		expanded.Data = []byte(unit.Expand(string(expanded.Data)))
	}
	if envFile, _ := expandPath(unit, unit.EnvFile); envFile == path {
		expanded.NewMode, expanded.Secret = 0o600, true
	}
	return expanded, nil
}

func (e fileExpander) source(unit *plan.Unit, pattern string) (*plan.File, error) {
	path, err := expandPath(unit, pattern)
	if err != nil || e.sources[path] != nil {
		return e.sources[path], err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > MaxFileSize:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxFileSize>>20)
	}
	source := &plan.File{NewMode: info.Mode()&0o755 | 0o200, Secret: driver.PrivateMode(info.Mode())}
	if source.Data, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	e.sources[path] = source
	return source, nil
}

// missingSource refuses a set whose run would need a source that cannot be read.
// A dry run needs no privilege, so it notes one that it may not read.
func missingSource(set *plan.Set, mode apply.Mode) error {
	if set.Goal.Removes() || mode >= apply.Observe {
		return nil
	}
	for _, unit := range set.Units {
		for _, file := range unit.Files {
			if file.Unread != nil && (mode == apply.Apply || !errors.Is(file.Unread, ErrPermission)) {
				return file.Unread
			}
		}
	}
	return nil
}
