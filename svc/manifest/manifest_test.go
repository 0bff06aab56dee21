package manifest_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
	"github.com/svckit/svckit/svc/manifest"
	"github.com/svckit/svckit/svc/packages"
)

func read(text string) (*manifest.Manifest, error) {
	return manifest.Read(strings.NewReader(text), manifest.Options{Name: "m.yaml", Dir: "/srv"})
}

func mustRead(t *testing.T, text string) []svc.Spec {
	t.Helper()
	m, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	return m.Specs
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*manifest.Error](err); !ok || !errors.Is(err, svc.ErrInvalid) {
		t.Fatalf("got %v, want an invalid manifest", err)
	}
	if !strings.Contains(err.Error(), want) {
		t.Errorf("\n got %v\nwant %s", err, want)
	}
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryKey(t *testing.T) {
	m, err := manifest.Load("testdata/everything.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs("testdata")
	equal(t, m.Specs, []svc.Spec{
		{Name: "nginx", Owner: "ops", Requires: []svc.Prerequisite{packages.Package{Name: "nginx"}}},
		{Name: "com.example.agent", Owner: "ops", IfInstalled: true},
		{Name: "telnetd", Owner: "ops", State: svc.Stopped, Enabled: svc.AsIs},
		{
			Name: "snmpd", Owner: "ops", Prune: svc.PruneAll, Batch: svc.Batch{Count: 3},
			Instances:  []string{"edge-1", "007", "1.10", "no", "zürich.example.com"},
			Definition: svc.Definition{Args: []string{"-D", "id={instance}"}},
		},
		{
			Name: "worker", Owner: "ops", Unmask: true,
			Definition: svc.Definition{
				Exec:        []string{filepath.Join(dir, "bin/worker"), "--id", "{instance}", "007", "1.10", "no", ""},
				Description: "Café queue worker", User: "worker", Group: "staff", Dir: "/var/lib/worker",
				Env:     map[string]string{"MODE": "fast", "VERSION": "1.10", "DEBUG": "no", "EMPTY": ""},
				EnvFile: filepath.Join(dir, "secrets.env"),
				Restart: svc.RestartOnFailure, RestartDelay: 5 * time.Second, StopTimeout: 90 * time.Second,
				OpenFiles: 8192, Reloadable: true,
				Native: svc.Native{
					Systemd: driver.SystemdSettings{"Service": {
						"ProtectSystem": {"strict"}, "PrivateTmp": {"yes"}, "ReadWritePaths": {"/var/a /var/b", "/var/c"},
					}},
					Launchd: driver.LaunchdSettings{ProcessType: "Background"},
					Rcd:     driver.RcdSettings{Rtable: new(0), Daemonizes: true},
				},
			},
			Definitions: map[string]svc.Definition{"rcd": {Exec: []string{"/usr/local/sbin/worker"}}},
			Names:       map[string]string{"launchd": "com.example.worker"},
			Instances:   []string{"a", "007", "1.10", "no"}, Prune: svc.PruneOwned, Batch: svc.Batch{Percent: 25},
			After: []string{"nginx"},
			Requires: []svc.Prerequisite{
				packages.Package{Name: "worker", Ensure: "1.10", Names: map[string]string{"brew": "queue-worker"}},
				packages.Package{Name: "jq", Ensure: packages.Latest},
			},
			Files: []svc.File{
				{Path: "/etc/worker.conf", Content: "threads = 4\n", Mode: 0o640},
				{Path: filepath.Join(dir, "copy.conf"), Source: filepath.Join(dir, "conf/original.conf"), Owner: "worker", Group: "staff", Instance: "007"},
			},
			RestartOn: []string{"/etc/ssl/worker.pem"}, ReloadOnChange: true,
			Check:  []string{"worker", "--check-config"},
			Ready:  &svc.Probe{Exec: []string{"/usr/local/bin/worker", "--ping", "{instance}"}, Timeout: 10 * time.Second},
			Settle: new(time.Duration(0)),
		},
	})

	// A field that is added to Spec or Definition needs a key, and a use above.
	for _, field := range reflect.VisibleFields(reflect.TypeFor[svc.Spec]()) {
		if !slices.ContainsFunc(m.Specs, func(s svc.Spec) bool { return !reflect.ValueOf(s).FieldByIndex(field.Index).IsZero() }) {
			t.Errorf("no key sets Spec.%s", field.Name)
		}
	}
}

func utf16Of(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// savings are the ways in which editors save one text.
func savings(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"BOM": "\ufeff" + text, "CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16LE": utf16Of(crlf, binary.LittleEndian), "UTF-16BE": utf16Of(text, binary.BigEndian),
		"no final newline": strings.TrimSuffix(text, "\n"),
	}
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	const clean = `services:
  w:
    exec: [/bin/w, é😀]
    files:
      /etc/w:
        content: |
          a
          b
        mode: "0640"
    state: running
    after: [db]
    open_files: 8192
    unmask: true
`
	replace := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	variants := savings(clean)
	maps.Copy(variants, map[string]string{
		"comments and spaces": "# ours\n\n" + replace("running\n", "running  # yes\n\n") + "\n  \n",
		"document markers":    "---\n" + clean + "---\n",
		"yes":                 replace("true", "yes"),
		"On":                  replace("true", "On"),
		"quoted True":         replace("true", `"True"`),
		"Running":             replace("running", "Running"),
		"one word for a list": replace("[db]", "db"),
		"quoted number":       replace("8192", `"8192"`),
		"number with a point": replace("8192", "8192.0"),
		"bare mode":           replace(`"0640"`, "0640"),
		"mode as for chmod":   replace(`"0640"`, "640"),
		"mode with 0o":        replace(`"0640"`, "0o640"),
		"merge keys": "x-a: &a {unmask: true, state: stopped}\nx-b: &b {unmask: false, after: &db [db]}\n" +
			replace("    unmask: true\n", "    <<: [*a, *b]\n"),
		"JSON from Python": "{\n\t" + `"$schema": "schema.json", "services": {"w": {"exec": ["\/bin\/w", "\u00e9\ud83d\ude00"],
			"files": {"/etc/w": {"content": "a\nb\n", "mode": "0640"}},
			"state": "running", "after": ["db"], "open_files": 8192, "unmask": true}}}`,
	})
	want := mustRead(t, clean)
	for name, text := range variants {
		t.Run(name, func(t *testing.T) { equal(t, mustRead(t, text), want) })
	}
}

func TestDefaults(t *testing.T) {
	specs := mustRead(t, "services:\n  z:\n  a: {instances: [], prune: true}\n  m: {instances: 007}")
	equal(t, specs, []svc.Spec{
		{Name: "z", Owner: "default"},
		{Name: "a", Owner: "default", Instances: []string{}, Prune: svc.PruneOwned},
		{Name: "m", Owner: "default", Instances: []string{"007"}},
	})
	equal(t, mustRead(t, "services: {}"), []svc.Spec{})
	equal(t, mustRead(t, `{"services": {"w": {"instances": [1.10, 1e3, true]}}}`)[0].Instances, []string{"1.10", "1e3", "true"})
	equal(t, mustRead(t, `services: {w: {files: {/f: {content: "", mode: "2750"}}}}`)[0].Files[0].Mode, fs.ModeSetgid|0o750)
}

func TestRefusedServices(t *testing.T) {
	// Each is the body of the service w, from line 3.
	for body, want := range map[string]string{
		"exce: [/bin/w]":                         `:3: services.w: unknown key "exce"; did you mean "exec"?`,
		"restartDelay: 1s":                       `did you mean "restart_delay"?`,
		"colour: red":                            `:3: services.w: unknown key "colour"; check its indentation. The keys here are state,`,
		"x-mine: 1":                              `unknown key "x-mine"`,
		"names: {lanchd: w}":                     `services.w.names: unknown key "lanchd"; did you mean "launchd"?`,
		"native: {launchd: {Processtype: a}}":    `did you mean "ProcessType"?`,
		"user: a\nuser: b":                       `:4: services.w: duplicate key "user", also on line 3`,
		"env: {A: a, A: b}":                      `duplicate key "A"`,
		"env:\n  A:":                             `:4: services.w.env.A: expected text, found no value`,
		"env: [A=b]":                             `expected a map of "key: value", found a list`,
		`user: ""`:                               `:3: services.w.user: is empty`,
		"user: !vault abc":                       `:3: the tag "!vault" is not supported`,
		"state:":                                 `:3: services.w.state: expected running, stopped, masked, absent, keep or ignore, found no value`,
		"state: runnimg":                         `did you mean "running"?`,
		"unmask: maybe":                          `expected true or false, found "maybe"`,
		"settle: 2":                              `expected a duration with its unit`,
		"settle: -2s":                            `expected a duration with its unit`,
		"restart_delay: 0s":                      `cannot be zero`,
		"open_files: 1.5":                        `expected a whole number`,
		"batch: 0":                               `expected a count from 1`,
		"batch: 101%":                            `expected a count from 1`,
		"exec: /bin/w --id 1":                    `write it as ["/bin/w", "--id", "1"]`,
		"exec: []":                               `name a program`,
		"exec: [/bin/w, {instance}]":             `write "{instance}"`,
		"exec: [/bin/w, --id={instance}]":        `:3: not valid YAML: did not find expected ',' or ']'; put text that holds {instance} in quotes`,
		"exec: [/bin/w, “a”]":                    `has a typographic quote`,
		"exec: [/bin/w, ~]":                      `found null; write "~" in quotes`,
		"package: {ensure: latest}":              `:3: services.w.package: `,
		"package: {name: a, ensrue: latest}":     `did you mean "ensure"?`,
		"dir: ~/w":                               `"~/w" is not expanded`,
		"instances:":                             `:3: services.w.instances: expected a list, found no value`,
		"instances:\n- a\n-\n- b":                `:5: services.w.instances: expected text, found no value`,
		"instances: [a, null]":                   `found null; write "null" in quotes`,
		`instances: [a, ""]`:                     `an id is empty`,
		"instances:\n- a\n- b\n- a":              `:6: services.w.instances: duplicate id "a", also on line 4`,
		"instances:\n- a\n  - b":                 `line up the dashes`,
		"instances: [a,\u00a0b]":                 `"\u00a0b" has a typographic quote or an invisible character`,
		"instances: a, b":                        `write it as ["a", "b"]`,
		"instances: [a]\ninstances_from: f":      `:4: services.w: give instances or instances_from, not both`,
		"instances_from: missing":                `:3: instances_from: `,
		"user: a\nprune: true":                   `:4: services.w: prune needs instances`,
		`files: {/f: {mode: "0600"}}`:            `services.w.files./f: needs content or source`,
		"files: {/f: {content: a, source: b}}":   `not both`,
		"files: {/f: {content: a, mode: 416}}":   `416 could be octal or decimal; write "0416" or "0640"`,
		"files: {/f: {content: a, mode: u+rw}}":  `expected an octal mode`,
		"files: {/f: {content: a, mode: 10644}}": `expected an octal mode`,
	} {
		t.Run(body, func(t *testing.T) {
			_, err := read("services:\n  w:\n    " + strings.ReplaceAll(body, "\n", "\n    ") + "\n")
			refused(t, err, want)
		})
	}
}

func TestRefusedFiles(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "m.yaml: the manifest is empty",
		"# nothing\n---\n":                      "m.yaml: the manifest is empty",
		"{}":                                    "m.yaml:1: the manifest has no services",
		"owner: ops\n":                          "m.yaml:1: the manifest has no services",
		"owner: ops\nservices:\n":               "m.yaml:2: services: expected a map",
		"services: [a, b]":                      "m.yaml:1: services: expected a map",
		"services:\n  a:\n  b:\n  a:\n":         `m.yaml:4: services: duplicate key "a", also on line 2`,
		"services:\n  a:\n  ~:\n":               "m.yaml:3: services: expected a key, found null",
		"services: {a: }\n---\nservices: {b: }": "m.yaml:2: a second YAML document",
		"services:\n  a:\n\tuser: b\n":          "m.yaml:3: not valid YAML: found character that cannot start any token; indent with spaces",
		"services:\n  a:\n  b: *c\n":            "m.yaml:3: not valid YAML: unknown anchor",
		"services:\n  a:\n    after: [b, c":     "m.yaml:3: not valid YAML",
		"#\nservices:\n  a:\n  b:\n    user: c\n   dir: d\n  e:\n": "m.yaml:6: not valid YAML",
		"```yaml\nservices: {}\n```\n":                             "remove the Markdown fence",
		"// ours\n{\"services\"}":                                  `m.yaml:1: "//" begins no comment`,
		"{\"services\": {\n\"a\": null,\n\"a\": null}}":            `m.yaml:3: services: duplicate key "a"`,
		`{"services": {"a": null`:                                  "m.yaml:1: not valid YAML",
		"services:\n  caf\xe9:\n":                                  "m.yaml:2: not UTF-8",
		"services:\n  a:\n\x00\x00":                                "m.yaml:3: not UTF-8 text, or damaged",
		"services:\n  a\x1b:\n":                                    "m.yaml:2: stray control character U+001B",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := read(text)
			refused(t, err, want)
		})
	}
	_, err := manifest.Load("testdata/missing.yaml")
	if refused(t, err, "testdata/missing.yaml: "); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not ErrNotExist", err)
	}
}

func TestConvertedManifestNeedsQuotes(t *testing.T) {
	for body, want := range map[string]string{
		`"instances": ["a", 7]`:                         "task: services.w.instances: 7 arrived as a number",
		`"env": {"DEBUG": false}`:                       "task: services.w.env.DEBUG: false arrived as",
		`"files": {"/f": {"content": "", "mode": 400}}`: "400 arrived as a number",
		`"dir": "data"`:                                 "this manifest has no folder",
	} {
		text := `{"services": {"w": {"open_files": 9, "unmask": true, "batch": 2, ` + body + `}}}`
		_, err := manifest.Read(strings.NewReader(text), manifest.Options{Name: "task", Converted: true})
		refused(t, err, want)
	}
}

func loadIDs(t *testing.T, list, more string) (*manifest.Manifest, error) {
	dir := t.TempDir()
	write(t, dir, "ids", list)
	return manifest.Load(write(t, dir, "m.yaml", "services:\n  w:\n    instances_from: ids\n"+more))
}

func TestIDListsAsPeopleSaveThem(t *testing.T) {
	variants := savings("edge-1\n007\nzürich#2\n")
	variants["comments and spaces"] = "# ours\n\n  edge-1\t\n007 # bond\n\u00a0zürich#2\u00a0\n\n"
	for name, list := range variants {
		t.Run(name, func(t *testing.T) {
			m, err := loadIDs(t, list, "")
			if err != nil {
				t.Fatal(err)
			}
			equal(t, m.Specs[0].Instances, []string{"edge-1", "007", "zürich#2"})
		})
	}
}

func TestRefusedIDLists(t *testing.T) {
	for list, want := range map[string]string{
		"":               "m.yaml:3: instances_from: ",
		"# none\n\n":     "holds no ids, so prune is refused",
		"a\nb\n\na\n":    `ids:4: duplicate id "a", also on line 1`,
		"a\nb,c\n":       `ids:2: "b,c" is not one plain id`,
		"a 10.0.0.1\n":   "ids:1: ",
		"- a\n":          "ids:1: ",
		"\"a\"\n":        "ids:1: ",
		"a\n\ufeffb\n":   `ids:2: "\ufeffb"`,
		"a\nb\x00\x00":   "ids:2: not UTF-8 text, or damaged",
		"\xff\xfea\x00b": "ids:1: not UTF-8 text, or damaged",
	} {
		_, err := loadIDs(t, list, "    prune: true\n")
		refused(t, err, want)
	}
	m, err := loadIDs(t, "", "")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, m.Specs[0].Instances, []string{})
}

func TestReload(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "ids", "a\n")
	first, err := manifest.Load(write(t, dir, "m.yaml", "services: {w: {instances_from: ids}}"))
	if err != nil {
		t.Fatal(err)
	}
	reload := func() []svc.Spec {
		m, err := first.Reload()
		if err != nil {
			t.Fatal(err)
		}
		return m.Specs
	}
	write(t, dir, "ids", "b\n")
	equal(t, reload()[0].Instances, []string{"b"})
	write(t, dir, "m.yaml", "services: {x: {instances_from: ids}}")
	equal(t, reload()[0].Name, "x")
	equal(t, first.Specs, []svc.Spec{{Name: "w", Owner: "default", Instances: []string{"a"}}})
}

func TestLocate(t *testing.T) {
	m, err := read("services:\n  a:\n\n  b:\n")
	if err != nil {
		t.Fatal(err)
	}
	a := &svc.SpecError{Name: "a", Err: svc.ErrUnsupported}
	b := &svc.SpecError{Name: "b", Err: errors.New("bad")}
	refused(t, m.Locate(b), "m.yaml:4: b: bad")
	both := m.Locate(errors.Join(a, b))
	equal(t, both.Error(), "m.yaml:2: a: unsupported operation\nm.yaml:4: b: bad")
	equal(t, errors.Is(both, svc.ErrUnsupported), true)
	equal(t, m.Locate(fs.ErrClosed), fs.ErrClosed)
	equal(t, m.Locate(nil), nil)
}

func ExampleRead() {
	const text = `
services:
  worker:
    exec: [/usr/local/bin/worker, --id, "{instance}"]
    instances: [007, 1.10, no]
`
	m, err := manifest.Read(strings.NewReader(text), manifest.Options{Name: "example"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(m.Specs[0].Name, m.Specs[0].Instances)
	// Output: worker [007 1.10 no]
}
