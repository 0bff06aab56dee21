package rcd

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// writeTimeout bounds the waits of a write, which has no context.
const writeTimeout = 2 * time.Minute

// settingsFS adds the values in rc.conf.local to the host's files.
type settingsFS struct {
	driver.FS
	backend *Backend
}

func setting(name, variable, value string) driver.File {
	return driver.File{Path: rcconf.Local + "#" + name + "_" + variable, Type: driver.Setting, Data: []byte(value)}
}

func cutSetting(path string) (name, variable string, ok bool) {
	key, ok := strings.CutPrefix(path, rcconf.Local+"#")
	at := strings.LastIndexByte(key, '_')
	if !ok || at < 0 || !rcconf.Legal(key[:at]) || !slices.Contains(rcconf.Variables(), key[at+1:]) {
		return "", "", false
	}
	return key[:at], key[at+1:], true
}

func firstError(errs []error) error { return cmp.Or(errs...) }

// Read implements [driver.FS].
func (f settingsFS) Read(paths []string) ([]driver.File, []error) {
	var plain []string
	for _, path := range paths {
		if _, _, ok := cutSetting(path); !ok {
			plain = append(plain, path)
		}
	}
	read, readErrs := f.FS.Read(plain)
	if len(plain) == len(paths) {
		return read, readErrs
	}
	t := f.backend.readTree()
	files, errs := make([]driver.File, len(paths)), make([]error, len(paths))
	for i, path := range paths {
		if name, variable, ok := cutSetting(path); ok {
			files[i], errs[i] = t.readSetting(name, variable), t.err
		} else {
			files[i], errs[i], read, readErrs = read[0], readErrs[0], read[1:], readErrs[1:]
		}
	}
	return files, errs
}

// readSetting gives the value in force, which may be the script's default.
func (t *tree) readSetting(name, variable string) driver.File {
	value := t.settings(name)[variable]
	if value == "" {
		var known bool
		if value, known = t.fallback(name, variable); !known {
			return driver.File{Path: setting(name, variable, "").Path, Type: driver.Absent}
		}
	}
	if variable == "flags" {
		value = tidyFlags(value)
	}
	return setting(name, variable, value)
}

// fallback gives the value that a variable has without a line.
func (t *tree) fallback(name, variable string) (value string, known bool) {
	script := t.entry(name).script
	if script == nil {
		return "", false
	}
	return script.Eval(name, nil).Lookup("daemon_" + variable)
}

// tidyFlags drops the blanks that mean nothing to a shell.
func tidyFlags(flags string) string {
	if strings.ContainsAny(flags, `"'\`) {
		return flags
	}
	return strings.Join(strings.Fields(flags), " ")
}

// Write implements [driver.FS]. Files go first, since a script decides which of
// its settings need a line.
func (f settingsFS) Write(files []driver.File) []error {
	var plain, settings []driver.File
	var affected []string
	for _, file := range files {
		if name, _, ok := cutSetting(file.Path); ok {
			settings, affected = append(settings, file), append(affected, name)
			continue
		}
		plain = append(plain, file)
		if dir, name := path.Split(file.Path); dir == rcconf.ScriptDir+"/" && file.Type != driver.Absent {
			affected = append(affected, name)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if err := f.backend.pin(ctx, affected); err != nil {
		return slices.Repeat([]error{err}, len(files))
	}
	plainErrs, settingErrs := f.FS.Write(plain), f.backend.writeSettings(ctx, settings)
	errs := make([]error, len(files))
	for i, file := range files {
		if _, _, ok := cutSetting(file.Path); ok {
			errs[i], settingErrs = settingErrs[0], settingErrs[1:]
		} else {
			errs[i], plainErrs = plainErrs[0], plainErrs[1:]
		}
	}
	return errs
}

func (b *Backend) writeSettings(ctx context.Context, settings []driver.File) []error {
	errs := make([]error, len(settings))
	if len(settings) == 0 {
		return errs
	}
	err := b.edit(ctx, func(t *tree) {
		for i, file := range settings {
			errs[i] = t.writeSetting(file)
		}
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

// writeSetting never changes whether the daemon starts at boot.
func (t *tree) writeSetting(file driver.File) error {
	name, variable, _ := cutSetting(file.Path)
	key, value := name+"_"+variable, string(file.Data)
	if file.Type != driver.Setting && file.Type != driver.Absent || strings.ContainsAny(value, "#\n") ||
		variable == "flags" && value == "NO" {
		return driver.Errorf(driver.ErrInvalid, "%s cannot hold this value", file.Path)
	}
	switch fallback, known := t.fallback(name, variable); {
	case file.Type == driver.Absent, known && value == tidyFlags(fallback):
		value = ""
	case variable == "flags" && value == "":
		value = " " // no flags at all; an empty value would mean the default
	}
	if variable == "flags" && t.local.borrowed(name) {
		if err := t.bar(name); err != nil {
			return err
		}
		key = parkedKey(name)
	} else if variable == "flags" && t.barred(name) && t.values[key] == "NO" {
		key = parkedKey(name)
	}
	t.local.reset(key, value, t.defaults[key])
	return nil
}
