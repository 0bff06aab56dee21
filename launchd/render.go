package launchd

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"time"

	"howett.net/plist"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/svc/driver"
)

// renderer reads each template once for all of its instances.
type renderer struct {
	catalog
	templates map[string]job
}

// Render implements [driver.Backend].
func (b *Backend) Render(units []driver.Unit) []driver.Rendering {
	r := renderer{catalog{Backend: b}, map[string]job{}}
	renderings := make([]driver.Rendering, len(units))
	first := map[string]driver.Unit{} // by label in lower case
	for i, unit := range units {
		rendering := r.render(unit)
		if unit.Owned() || unit.Instance != "" {
			fold := strings.ToLower(rendering.ID)
			if other, taken := first[fold]; !taken {
				first[fold] = unit
			} else if labelOf(other) != rendering.ID || other.Instance != unit.Instance {
				rendering = driver.Rendering{ID: rendering.ID, Err: collision(rendering.ID, labelOf(other), other.String())}
			}
		}
		renderings[i] = rendering
	}
	return renderings
}

func collision(label, otherLabel, other string) error {
	if label == otherLabel {
		return driver.Errorf(driver.ErrInvalid, "its label %s is also that of %s; rename or remove one of them", label, other)
	}
	return driver.Errorf(driver.ErrInvalid,
		"it differs from %s only in case, which macOS ignores in file names; rename or remove one of them", other)
}

func (r *renderer) render(unit driver.Unit) driver.Rendering {
	adjusted := !unit.Empty() || !reflect.ValueOf(unit.Native.Launchd).IsZero()
	if !unit.Owned() && unit.Instance == "" {
		j, err := r.find(unit)
		if err == nil && adjusted {
			err = driver.Errorf(driver.ErrUnsupported,
				"launchd cannot adjust a job whose plist is someone else's; give exec, or make instances of it")
		}
		return driver.Rendering{ID: cmp.Or(j.label, unit.Name), Err: err}
	}
	label := labelOf(unit)
	if err := cmp.Or(r.usable(), checkLabel(baseLabel(unit.Name)), checkLabel(label)); err != nil {
		return driver.Rendering{ID: label, Err: err}
	}
	var files []driver.File
	var err error
	if adjusted || unit.Args != nil {
		files, err = r.define(unit, false)
	} else {
		files, err = r.keep(unit)
	}
	if err == nil && len(files) > 0 {
		err = r.vacant(unit, files[0])
	}
	if err != nil {
		files = nil
	}
	return driver.Rendering{ID: label, Files: files, Err: err}
}

// keep renders an instance that comes without a definition. One that was made
// from a definition stays as it is; a plain copy follows its template.
func (r *renderer) keep(unit driver.Unit) ([]driver.File, error) {
	j := r.lookup(labelOf(unit), false)
	switch {
	case !j.installed(), j.origin().True(originCopy) && r.template(unit).keys != nil:
		return r.define(unit, true)
	case j.ours() && j.path == r.plistPath(j.label):
		return []driver.File{{Path: j.path, Data: j.file.Data, Mode: j.file.Mode}}, nil
	}
	return nil, nil
}

func (r *renderer) template(unit driver.Unit) job {
	j, known := r.templates[unit.Name]
	if !known {
		j, _ = r.find(driver.Unit{Name: unit.Name}) // its own label is never a target
		r.templates[unit.Name] = j
	}
	return j
}

// vacant refuses a plist that would take the place of another service's.
// Guarding those without the mark is the caller's job.
func (r *renderer) vacant(unit driver.Unit, file driver.File) error {
	label := labelOf(unit)
	if twin := r.twin(label); twin != "" {
		return collision(label, twin, r.plistPath(twin))
	}
	e := r.read(file.Path)[0]
	if !driver.Marked(e.file.Data) || unit.Owned() && bytes.Equal(e.file.Data, file.Data) {
		return nil
	}
	if origin := e.parse().origin(); origin != nil && origin.Text(originInstance) != unit.Instance {
		other := driver.Unit{Name: cmp.Or(origin.Text(originTemplate), label), Instance: origin.Text(originInstance)}
		return collision(label, label, other.String())
	}
	return nil
}

// define gives the plist of a unit, from its Exec or from its template.
func (r *renderer) define(unit driver.Unit, plainCopy bool) ([]driver.File, error) {
	label, def := labelOf(unit), unit.Expanded()
	file := driver.File{Path: r.plistPath(label), Mode: 0o644}
	var keys plistfile.Dict
	origin := plistfile.Dict{}
	if unit.Owned() {
		keys = plistfile.Dict{"ProgramArguments": anys(def.Exec)}
		if r.user {
			keys["LimitLoadToSessionType"] = []any{sessionAqua, sessionBackground}
		}
	} else {
		template := r.template(unit)
		var err error
		if keys, err = r.derive(template, def.Args); err != nil {
			return nil, err
		}
		maps.Copy(origin, template.origin())
		if template.file.Private {
			file.Mode = 0o600 // it may hold secrets
		}
	}
	keys["Label"] = label
	keys["StandardOutPath"], keys["StandardErrorPath"] = r.logPath(label), r.logPath(label)
	if err := cmp.Or(r.setProcess(keys, def), r.setNative(keys, unit), setLifetime(keys, origin, def)); err != nil {
		return nil, err
	}
	if unit.Instance != "" {
		origin[originTemplate], origin[originInstance] = baseLabel(unit.Name), unit.Instance
	}
	setIf(origin, originReloadable, def.Reloadable)
	setIf(origin, originCopy, plainCopy)
	keys[originKey] = map[string]any(origin)

	var err error
	file.Data, err = encode(keys)
	return []driver.File{file}, err
}

// derive copies an installed plist for one of its instances.
func (r *renderer) derive(template job, args []string) (plistfile.Dict, error) {
	_, argv := template.keys.Command()
	switch {
	case !template.installed():
		return nil, r.notInstalled(template.label)
	case template.fault != nil:
		return nil, driver.Errorf(driver.ErrInvalid, "cannot make instances of %w", template.fault)
	case len(argv) == 0:
		return nil, driver.Errorf(driver.ErrInvalid, "cannot make instances of %s: it names no program", template.path)
	case template.keys["Sockets"] != nil || template.keys["MachServices"] != nil:
		return nil, driver.Errorf(driver.ErrUnsupported,
			"instances of %s would all claim its Sockets or MachServices; define them with exec instead", template.path)
	}
	keys := maps.Clone(template.keys)
	delete(keys, "Disabled")
	keys["ProgramArguments"] = anys(append(argv, args...))
	return keys, nil
}

// setProcess writes how the program is run.
func (b *Backend) setProcess(keys plistfile.Dict, def driver.Definition) error {
	for _, account := range []string{def.User, def.Group} {
		if b.user && account != "" {
			return driver.Errorf(driver.ErrUnsupported, "an agent runs as its user; drop user and group, or make it a daemon")
		}
		if _, err := strconv.Atoi(account); err == nil {
			return driver.Errorf(driver.ErrUnsupported, "launchd takes users and groups by name, not by a number such as %s", account)
		}
	}
	setIf(keys, "ServiceDescription", def.Description)
	setIf(keys, "UserName", def.User)
	setIf(keys, "GroupName", def.Group)
	setIf(keys, "WorkingDirectory", def.Dir)
	merge(keys, "EnvironmentVariables", def.Env)
	if def.OpenFiles > 0 {
		merge(keys, "SoftResourceLimits", map[string]int{"NumberOfFiles": def.OpenFiles})
		merge(keys, "HardResourceLimits", map[string]int{"NumberOfFiles": def.OpenFiles})
	}
	if def.EnvFile != "" {
		program, argv := keys.Command()
		argv[0] = program
		delete(keys, "Program")
		keys["ProgramArguments"] = anys(shell.WithEnvFile(def.EnvFile, argv))
	}
	return nil
}

// setLifetime writes when launchd starts and stops the program.
func setLifetime(keys, origin plistfile.Dict, def driver.Definition) error {
	onDemand, oneshot := job{keys: keys}.onDemand(), def.Native.Launchd.Oneshot
	policy := def.Restart
	switch {
	case oneshot && (onDemand || policy == driver.RestartAlways):
		return driver.Errorf(driver.ErrInvalid, "a oneshot runs once when it is loaded, so it takes no trigger and no restart: always")
	case oneshot:
		keys["RunAtLoad"], origin[originKind] = true, kindOneshot
		policy = cmp.Or(policy, driver.RestartNever)
	case def.Owned() && !onDemand:
		keys["RunAtLoad"], origin[originKind] = true, kindDaemon
		policy = cmp.Or(policy, driver.RestartOnFailure)
	}
	if policy != "" {
		// Dropping a template's KeepAlive must not keep the job from starting.
		setIf(keys, "RunAtLoad", job{keys: keys}.runsAtLoad())
		delete(keys, "OnDemand")
	}
	switch policy {
	case "":
	case driver.RestartAlways:
		keys["KeepAlive"] = true
	case driver.RestartOnFailure:
		keys["KeepAlive"] = map[string]any{"SuccessfulExit": false}
	case driver.RestartNever:
		delete(keys, "KeepAlive")
	default:
		return driver.Errorf(driver.ErrInvalid, "unknown restart policy %q", policy)
	}
	setIf(keys, "ThrottleInterval", wholeSeconds(def.RestartDelay))
	setIf(keys, "ExitTimeOut", wholeSeconds(def.StopTimeout))
	return nil
}

// wholeSeconds rounds up, since an ExitTimeOut of 0 means for ever.
func wholeSeconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}

// setIf sets a key unless the value is zero.
func setIf[T comparable](keys plistfile.Dict, key string, value T) {
	var zero T
	if value != zero {
		keys[key] = value
	}
}

// merge adds entries to a copy of a nested dictionary, which instances share.
func merge[T any](keys plistfile.Dict, key string, entries map[string]T) {
	if len(entries) == 0 {
		return
	}
	dict := map[string]any{}
	maps.Copy(dict, keys.Dict(key))
	for name, value := range entries {
		dict[name] = value
	}
	keys[key] = dict
}

func anys(texts []string) []any {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}

// encode writes XML with the mark in a comment.
func encode(keys plistfile.Dict) ([]byte, error) {
	for key, value := range keys {
		// The value stays out of the message: it may be a secret.
		if c, found := unwritable(value); found {
			return nil, driver.Errorf(driver.ErrInvalid, "%s holds the character %U, which a plist cannot carry", key, c)
		}
	}
	data, err := plist.MarshalIndent(map[string]any(keys), plist.XMLFormat, "\t")
	if err != nil {
		return nil, fmt.Errorf("write the plist: %w", err)
	}
	const comment = "<!-- " + driver.Mark + ". Edits will be overwritten. -->\n"
	return append(bytes.Replace(data, []byte("<plist "), []byte(comment+"<plist "), 1), '\n'), nil
}

// unwritable finds a character that XML forbids. The encoder would silently
// replace it.
func unwritable(value any) (rune, bool) {
	switch value := value.(type) {
	case string:
		for _, c := range value {
			if c < ' ' && c != '\t' && c != '\n' && c != '\r' || c == 0xFFFE || c == 0xFFFF {
				return c, true
			}
		}
	case []any:
		for _, item := range value {
			if c, found := unwritable(item); found {
				return c, true
			}
		}
	case map[string]any:
		for key, item := range value {
			if c, found := unwritable([]any{key, item}); found {
				return c, true
			}
		}
	}
	return 0, false
}
