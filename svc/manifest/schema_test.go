package manifest

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

var update = flag.Bool("update", false, "write schema.json")

const reference = "../../docs/manifest.md"

type object = map[string]any

// schemaWriter derives the schema from the types that manifests are decoded
// into, and takes its descriptions from the tables of the reference.
type schemaWriter struct {
	t        *testing.T
	meanings map[string]map[string]string // by heading and key
	defs     object
}

// heading gives the section of the reference that has the keys of a type.
func heading(t reflect.Type) string {
	return map[string]string{
		"document": "Top level", "service": "Service", "definition": "Definition", "set": "Set",
		"file": "File", "probe": "Probe", "native": "Native settings", "packageKeys": "Package",
		"saltSection": "Salt", "saltMaster": "Salt master", "saltMinion": "Salt minion", "saltProxies": "Salt proxies",
	}[t.Name()]
}

func mustReadFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func readMeanings(t *testing.T) map[string]map[string]string {
	meanings := map[string]map[string]string{}
	row := regexp.MustCompile("(?m)^\\| `([^`]+)` \\|[^|]*\\| (.*) \\|$")
	for section := range strings.SplitSeq(mustReadFile(t, reference), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		meanings[title] = map[string]string{}
		for _, match := range row.FindAllStringSubmatch(section, -1) {
			meanings[title][match[1]] = match[2]
		}
	}
	return meanings
}

func mapOf(values object) object { return object{"type": "object", "additionalProperties": values} }

func (w *schemaWriter) schema(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Duration]():
		return object{"type": []string{"string", "integer"}, "maximum": 0, "pattern": `^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`}
	case reflect.TypeFor[mode]():
		return object{"type": []string{"string", "integer"}, "pattern": `^(0o?)?[0-7]{1,4}$`}
	case reflect.TypeFor[batch]():
		return object{"type": []string{"string", "integer"}, "minimum": 1, "pattern": `^([1-9][0-9]*|([1-9][0-9]?|100)%)$`}
	case reflect.TypeFor[saltConfig]():
		return object{"type": "object"}
	case reflect.TypeFor[requiredPackage]():
		return object{"anyOf": []object{{"type": "string"}, w.schema(reflect.TypeFor[packageKeys]())}}
	case reflect.TypeFor[command](), reflect.TypeFor[words](), reflect.TypeFor[ids](), reflect.TypeFor[masters]():
		return object{"type": []string{"array", "string", "number"}, "pattern": `^\S+$`, "items": w.schema(t.Elem())}
	case reflect.TypeFor[ordered[service]]():
		return mapOf(w.schema(reflect.TypeFor[service]()))
	case reflect.TypeFor[files]():
		return mapOf(w.schema(reflect.TypeFor[file]()))
	case reflect.TypeFor[perBackend[string]](), reflect.TypeFor[perBackend[definition]]():
		schema := mapOf(w.schema(t.Elem()))
		schema["propertyNames"] = object{"enum": backendNames()}
		return schema
	}
	switch t.Kind() {
	case reflect.Pointer:
		return w.schema(t.Elem())
	case reflect.Struct:
		if strings.HasPrefix(t.Name(), "located[") {
			value, _ := t.FieldByName("value")
			return w.schema(value.Type)
		}
		if w.defs[t.Name()] == nil {
			w.defs[t.Name()] = w.structure(t)
		}
		return object{"$ref": "#/$defs/" + t.Name()}
	case reflect.Map:
		return mapOf(w.schema(t.Elem()))
	case reflect.Slice:
		return object{"anyOf": []object{{"type": "array", "items": w.schema(t.Elem())}, w.schema(t.Elem())}}
	case reflect.String:
		return object{"$ref": "#/$defs/text"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Int64:
		return object{"type": "integer"}
	}
	w.t.Fatalf("a manifest cannot hold a %s", t)
	return nil
}

func (w *schemaWriter) structure(t reflect.Type) object {
	schema := object{"type": "object", "additionalProperties": false, "properties": w.properties(t, object{})}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[defaulter]()) {
		schema["type"] = []string{"object", "null"}
	}
	return schema
}

func (w *schemaWriter) properties(t reflect.Type, properties object) object {
	meanings := w.meanings[heading(t)]
	for key := range meanings {
		if _, ok := findField(t, key); !ok && heading(t) != "" {
			w.t.Errorf("%s: %q has the key %s, which does not exist", reference, heading(t), key)
		}
	}
	for field := range t.Fields() {
		if field.Anonymous {
			w.properties(field.Type, properties)
			continue
		}
		key, schema := keyOf(field), w.schema(field.Type)
		if key == "" {
			w.t.Errorf("%s.%s has no yaml tag", t, field.Name)
		}
		if words, ok := field.Tag.Lookup("oneof"); ok {
			var values []any
			_ = yaml.Unmarshal([]byte("["+strings.ReplaceAll(words, " ", ",")+"]"), &values)
			schema = object{"enum": values}
		}
		if meaning := meanings[key]; meaning != "" {
			schema["description"] = meaning
		} else if heading(t) != "" {
			w.t.Errorf("%s: %q lacks the key %s", reference, heading(t), key)
		}
		properties[key] = schema
	}
	return properties
}

func TestSchemaIsCurrent(t *testing.T) {
	w := schemaWriter{t: t, meanings: readMeanings(t), defs: object{
		"text": object{"type": []string{"string", "number", "boolean"}},
	}}
	schema := w.structure(reflect.TypeFor[document]())
	schema["$schema"], schema["title"] = "https://json-schema.org/draft/2020-12/schema", "svckit manifest"
	schema["$defs"], schema["patternProperties"] = w.defs, object{"^" + extensionPrefix: true}
	schema["anyOf"] = []object{{"required": []string{"services"}}, {"required": []string{"salt"}}}
	want, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile("schema.json", want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if mustReadFile(t, "schema.json") != string(want) {
		t.Error("schema.json is out of date; run: go test ./svc/manifest -update")
	}
}

// judge gives what the schema and the decoder each say of a manifest.
func judge(t *testing.T, text, dir string) (bySchema, byDecoder error) {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	_, byDecoder = Read(strings.NewReader(text), Options{Name: "manifest", Dir: dir})
	return schema.Validate(value), byDecoder
}

func TestExamplesAndReferenceAreValid(t *testing.T) {
	accept := func(text, dir string) {
		if bySchema, byDecoder := judge(t, text, dir); bySchema != nil || byDecoder != nil {
			t.Errorf("%s\nschema: %v\ndecoder: %v", text, bySchema, byDecoder)
		}
	}
	examples, _ := filepath.Glob("../../examples/*.yaml")
	snippets := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(mustReadFile(t, reference), -1)
	if len(examples) == 0 || len(snippets) == 0 {
		t.Fatalf("found %d examples and %d snippets", len(examples), len(snippets))
	}
	for _, path := range append(examples, "testdata/everything.yaml") {
		accept(mustReadFile(t, path), filepath.Dir(path))
	}
	for _, snippet := range snippets {
		accept(snippet[1], ".")
	}
}

func TestSchemaRefusesWhatTheDecoderDoes(t *testing.T) {
	for _, text := range []string{
		"owner: ops",
		"service: {w: {}}",
		"services: {w: {exce: [/bin/w]}}",
		"services: {w: {exec: /bin/w -a}}",
		"services: {w: {state: started}}",
		"services: {w: {instances: [null]}}",
		"services: {w: {settle: 2}}",
		"services: {w: {batch: 101%}}",
		"services: {w: {names: {linux: w}}}",
		"services: {w: {files: {/f: {content: a, mode: rw}}}}",
		"services: {w: {native: {rcd: {table: 1}}}}",
	} {
		if bySchema, byDecoder := judge(t, text, "."); bySchema == nil || byDecoder == nil {
			t.Errorf("%s\nschema: %v\ndecoder: %v", text, bySchema, byDecoder)
		}
	}
}
