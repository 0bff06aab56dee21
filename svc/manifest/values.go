package manifest

import (
	"io/fs"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc"
)

func decodeAs[T any](d *decoder, n *yaml.Node) (T, error) {
	var value T
	err := d.decode(n, reflect.ValueOf(&value).Elem())
	return value, err
}

// ordered is a map that keeps the order and the lines of its keys.
type ordered[T any] []entry[T]

type entry[T any] struct {
	key   string
	line  int
	value *T
}

// located is a value and its line. The value is nil where the key is missing.
type located[T any] struct {
	line  int
	value *T
}

func (l *located[T]) decode(d *decoder, n *yaml.Node) (err error) {
	l.line = d.keyLine
	l.value, err = decodeAs[*T](d, n)
	return err
}

func (o *ordered[T]) decode(d *decoder, n *yaml.Node) error {
	*o = ordered[T]{}
	return d.each(n, func(key, value *yaml.Node) error {
		decoded, err := decodeAs[*T](d, value)
		*o = append(*o, entry[T]{key.Value, key.Line, decoded})
		return err
	})
}

// backendNames are the keys of a perBackend.
func backendNames() []string {
	return []string{"systemd", "launchd", "rcd", "process", "portable", "fake"}
}

// perBackend is a map by the name of a backend.
type perBackend[T any] map[string]T

func (p *perBackend[T]) decode(d *decoder, n *yaml.Node) error {
	*p = perBackend[T]{}
	return d.each(n, func(key, value *yaml.Node) (err error) {
		if !slices.Contains(backendNames(), key.Value) {
			return d.unknownKey(key, backendNames())
		}
		(*p)[key.Value], err = decodeAs[T](d, value)
		return err
	})
}

// words is a list of text. A single word needs no brackets, but several in
// one string are refused: splitting them would be a guess.
type words []string

func (w *words) decode(d *decoder, n *yaml.Node) (err error) {
	if n.Kind == yaml.ScalarNode && strings.ContainsAny(n.Value, ", \t\n") {
		items := strings.Fields(strings.ReplaceAll(n.Value, ",", " "))
		return d.notAList(n, items, "")
	}
	*w, err = decodeAs[[]string](d, n)
	return err
}

func (d *decoder) notAList(n *yaml.Node, items []string, more string) error {
	for i, item := range items {
		items[i] = strconv.Quote(item)
	}
	return d.errorf(n, "expected a list, found one string; write it as [%.200s]%s", strings.Join(items, ", "), more)
}

// command is a program and its arguments.
type command []string

func (c *command) decode(d *decoder, n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode && strings.ContainsAny(n.Value, " \t\n") {
		return d.notAList(n, strings.Fields(n.Value), `, one item an argument, or as [/bin/sh, -c, "..."] for a shell`)
	}
	argv, err := decodeAs[[]string](d, n)
	if err != nil {
		return err
	}
	if len(argv) == 0 {
		return d.errorf(n, "is empty; name a program, or leave the key out")
	}
	// A bare name is not a path. The Manager says what to do about it.
	if strings.ContainsAny(argv[0], "/"+string(filepath.Separator)) {
		argv[0], err = d.absolute(n, argv[0])
	}
	*c = argv
	return err
}

// ids are the instances of a set.
type ids []string

func (i *ids) decode(d *decoder, n *yaml.Node) error {
	if err := (*words)(i).decode(d, n); err != nil {
		return err
	}
	seen := make(map[string]int, len(n.Content))
	for _, item := range n.Content {
		if first, twice := seen[item.Value]; twice {
			return d.errorf(item, "duplicate id %q, also on line %d", item.Value, first)
		} else if item.Value == "" {
			return d.errorf(item, "an id is empty")
		} else if item.Style == 0 && strings.Contains(item.Value, " - ") {
			return d.errorf(item, "%.60q reads as one id; line up the dashes, or put it in quotes", item.Value)
		}
		seen[item.Value] = item.Line
	}
	return nil
}

// hostPath is a path that has been made absolute.
type hostPath string

func (p *hostPath) decode(d *decoder, n *yaml.Node) error {
	text, err := d.text(n)
	if err == nil {
		text, err = d.absolute(n, text)
	}
	*p = hostPath(text)
	return err
}

func (d *decoder) absolute(n *yaml.Node, name string) (string, error) {
	switch {
	case path.IsAbs(name) || filepath.IsAbs(name):
		return name, nil
	case name == "":
		return "", d.errorf(n, "a path is empty")
	case name[0] == '~' || name[0] == '$':
		return "", d.errorf(n, "%q is not expanded; write the full path, or ./%s if that is its name", name, name)
	case d.Dir == "":
		return "", d.errorf(n, "%q is relative, and this manifest has no folder; write the full path", name)
	}
	return filepath.Join(d.Dir, name), nil
}

// mode is a file's permissions, in octal as for chmod.
type mode fs.FileMode

func (m *mode) decode(d *decoder, n *yaml.Node) error {
	text, err := d.text(n)
	if err != nil {
		return err
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(text), "0o"), 8, 12)
	if err != nil || bits == 0 {
		return d.mismatch(n, `an octal mode such as "0640"`)
	}
	// A tool that rewrites YAML turns 0640 into 416, which also reads as octal.
	decimal, _ := strconv.Atoi(text)
	usual := text[0] == '0' || decimal > 0o777 || slices.Contains([]int{400, 440, 444, 500}, decimal)
	if n.Tag != stringTag && !usual {
		return d.errorf(n, `%s could be octal or decimal; write "0%s" or "%#o"`, text, text, decimal)
	}
	*m = mode(bits) & mode(fs.ModePerm)
	for bit, special := range map[uint64]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if bits&bit != 0 {
			*m |= mode(special)
		}
	}
	return nil
}

// batch is a count or a percentage.
type batch svc.Batch

func (b *batch) decode(d *decoder, n *yaml.Node) error {
	digits, percent := strings.CutSuffix(strings.TrimSpace(n.Value), "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil || number < 1 || percent && number > 100:
		return d.mismatch(n, "a count from 1, or a percentage from 1% to 100%")
	case percent:
		b.Percent = number
	default:
		b.Count = number
	}
	return nil
}
