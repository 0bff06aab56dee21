package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/internal/suggest"
	"github.com/svckit/svckit/svc"
)

// decoder fills structs from a tree by their yaml tags. The YAML package's own
// decoder would drop a null from a list, lose the order of a map, and name Go
// types in its errors.
//
// A field's zero value means that its key is missing, so a key may give an
// empty text or a zero only to a pointer. The tag oneof lists the words that a
// string may be.
type decoder struct {
	Options
	path    []string // the keys that lead to the current node
	keyLine int      // of the key that was last entered
}

// selfDecoder is a type with a notation of its own.
type selfDecoder interface {
	decode(d *decoder, n *yaml.Node) error
}

// validator is a struct whose keys depend on each other. It gives what is
// wrong, if anything, and the key to blame.
type validator interface {
	validate() (key, problem string)
}

// defaulter is a struct that may be given with no value at all, as in "nginx:".
type defaulter interface{ hasDefaults() }

// extensionPrefix marks a top-level key that is only there to hold anchors.
const extensionPrefix = "x-"

func (d *decoder) errorf(n *yaml.Node, format string, args ...any) error {
	if len(d.path) == 0 {
		return errorAt(d.Name, n.Line, format, args...)
	}
	return errorAt(d.Name, n.Line, "%s: %w", strings.Join(d.path, "."), fmt.Errorf(format, args...))
}

// mismatch refuses a node of the wrong kind.
func (d *decoder) mismatch(n *yaml.Node, want string) error {
	switch {
	case n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Value == "instance":
		return d.errorf(n, `text that begins with a brace needs quotes: write "{instance}"`)
	case n.Kind == yaml.MappingNode:
		return d.errorf(n, `expected %s, found a map; text that holds ": " needs quotes`, want)
	case n.Kind == yaml.SequenceNode:
		return d.errorf(n, "expected %s, found a list", want)
	case n.Tag == nullTag && n.Value == "":
		return d.errorf(n, "expected %s, found no value (null); give one or remove the line", want)
	case n.Tag == nullTag:
		return d.errorf(n, "expected %s, found null; write %q in quotes if it is text", want, n.Value)
	}
	return d.errorf(n, "expected %s, found %.60q", want, n.Value)
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value) (err error) {
	switch target := v.Addr().Interface().(type) {
	case selfDecoder:
		return target.decode(d, n)
	case *time.Duration:
		*target, err = d.duration(n)
		return err
	case defaulter:
		if n.Tag == nullTag {
			return nil
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.decode(n, v.Elem())
	case reflect.Struct:
		return d.decodeStruct(n, v)
	case reflect.Map:
		return d.decodeMap(n, v)
	case reflect.Slice:
		return d.decodeSlice(n, v)
	case reflect.String:
		text, err := d.text(n)
		v.SetString(text)
		return err
	case reflect.Bool:
		word, err := d.word(n, []string{"true", "false"})
		v.SetBool(word == "true")
		return err
	default:
		number, err := d.integer(n)
		v.SetInt(number)
		return err
	}
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value) error {
	err := d.each(n, func(key, value *yaml.Node) error {
		if len(d.path) == 1 && strings.HasPrefix(key.Value, extensionPrefix) {
			return nil
		}
		field, ok := findField(v.Type(), key.Value)
		if !ok {
			return d.unknownKey(key, keysOf(v.Type()))
		}
		return d.decodeField(value, v.FieldByIndex(field.Index), field.Tag)
	})
	if err != nil {
		return err
	}
	if checked, ok := reflect.TypeAssert[validator](v.Addr()); ok {
		if key, problem := checked.validate(); problem != "" {
			return d.errorf(keyNode(n, key), "%s", problem)
		}
	}
	return nil
}

func (d *decoder) decodeField(n *yaml.Node, v reflect.Value, tag reflect.StructTag) error {
	if words, ok := tag.Lookup("oneof"); ok {
		word, err := d.word(n, strings.Fields(words))
		v.SetString(word)
		return err
	}
	if err := d.decode(n, v); err != nil {
		return err
	}
	switch {
	case v.Kind() == reflect.String && v.IsZero():
		return d.errorf(n, "is empty; give a value, or leave the key out")
	case v.CanInt() && v.IsZero():
		return d.errorf(n, "cannot be zero; leave the key out for the default")
	}
	return nil
}

func (d *decoder) unknownKey(key *yaml.Node, known []string) error {
	d.path = d.path[:len(d.path)-1] // the fault is in the map that holds the key
	if nearest := suggest.Nearest(key.Value, known); nearest != "" {
		return d.errorf(key, "unknown key %q; did you mean %q?", key.Value, nearest)
	}
	return d.errorf(key, "unknown key %.60q; check its indentation. The keys here are %s", key.Value, strings.Join(known, ", "))
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value) error {
	v.Set(reflect.MakeMap(v.Type()))
	return d.each(n, func(key, value *yaml.Node) error {
		element := reflect.New(v.Type().Elem()).Elem()
		err := d.decode(value, element)
		v.SetMapIndex(reflect.ValueOf(key.Value), element)
		return err
	})
}

// decodeSlice takes anything but a list for a list of one.
func (d *decoder) decodeSlice(n *yaml.Node, v reflect.Value) error {
	items := n.Content
	if n.Tag == nullTag {
		return d.mismatch(n, "a list")
	} else if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	if len(items) > svc.MaxServices {
		return d.errorf(n, "more than the limit of %d items", svc.MaxServices)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.decode(item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// each visits the keys of a map in order, with the merged ones that it does
// not override.
func (d *decoder) each(n *yaml.Node, visit func(key, value *yaml.Node) error) error {
	pairs, err := d.pairs(n)
	if err != nil {
		return err
	}
	for _, p := range pairs {
		d.path, d.keyLine = append(d.path, p.key.Value), p.key.Line
		if err := visit(p.key, p.value); err != nil {
			return err
		}
		d.path = d.path[:len(d.path)-1]
	}
	return nil
}

type pair struct{ key, value *yaml.Node }

func (d *decoder) pairs(n *yaml.Node) ([]pair, error) {
	if n.Kind != yaml.MappingNode {
		return nil, d.mismatch(n, `a map of "key: value"`)
	}
	if len(n.Content)/2 > svc.MaxServices {
		return nil, d.errorf(n, "more than the limit of %d keys", svc.MaxServices)
	}
	taken := make(map[string]int, len(n.Content)/2)
	for entry := range slices.Chunk(n.Content, 2) {
		key := entry[0]
		if key.Kind != yaml.ScalarNode || key.Tag == nullTag {
			return nil, d.mismatch(key, "a key")
		}
		if first, twice := taken[key.Value]; twice {
			return nil, d.errorf(key, "duplicate key %q, also on line %d", key.Value, first)
		}
		taken[key.Value] = key.Line
	}
	pairs := make([]pair, 0, len(taken))
	for entry := range slices.Chunk(n.Content, 2) {
		if entry[0].Tag != mergeTag {
			pairs = append(pairs, pair{entry[0], entry[1]})
			continue
		}
		sources := entry[1:]
		if entry[1].Kind == yaml.SequenceNode {
			sources = entry[1].Content
		}
		for _, source := range sources {
			merged, err := d.pairs(source)
			if err != nil {
				return nil, err
			}
			for _, p := range merged {
				if _, overridden := taken[p.key.Value]; !overridden {
					pairs, taken[p.key.Value] = append(pairs, p), p.key.Line
				}
			}
		}
	}
	return pairs, nil
}

// keyNode gives a key of the map n or, where that is not written there, n.
func keyNode(n *yaml.Node, key string) *yaml.Node {
	for entry := range slices.Chunk(n.Content, 2) {
		if entry[0].Value == key {
			return entry[0]
		}
	}
	return n
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
	return key
}

func findField(t reflect.Type, key string) (reflect.StructField, bool) {
	for field := range t.Fields() {
		if key != "" && keyOf(field) == key {
			return field, true
		}
		if field.Anonymous {
			if inner, ok := findField(field.Type, key); ok {
				inner.Index = slices.Concat(field.Index, inner.Index)
				return inner, true
			}
		}
	}
	return reflect.StructField{}, false
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		if key := keyOf(field); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}
