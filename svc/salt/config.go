package salt

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

const dropInName = "svckit.conf"

// Config is further Salt settings: a YAML mapping, written as in Salt's own
// files. Values keep their quoting, so they mean to Salt what they would there.
type Config string

// dropIn is svckit's file in one of Salt's config directories.
type dropIn struct {
	dir      string
	instance string
	settings *yaml.Node
}

func newDropIn(dir string, config Config) (dropIn, error) {
	d := dropIn{dir: dir, settings: &yaml.Node{Kind: yaml.MappingNode}}
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(string(config)))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return d, nil
	} else if err != nil {
		return d, fmt.Errorf("config: %w", err)
	}
	// Decoding finds what a bare parse does not, such as a key that is there twice.
	if err := document.Decode(new(map[string]any)); err != nil {
		return d, fmt.Errorf("config must be a mapping: %w", err)
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return d, errors.New("config has a second YAML document")
	}
	d.settings.Content = document.Content[0].Content
	return d, nil
}

func (d dropIn) path() string { return filepath.Join(d.dir, dropInName) }

func (d dropIn) empty() bool { return len(d.settings.Content) == 0 }

func (d dropIn) get(key string) *yaml.Node {
	for i := 0; i < len(d.settings.Content); i += 2 {
		if d.settings.Content[i].Value == key {
			return d.settings.Content[i+1]
		}
	}
	return nil
}

func (d *dropIn) set(key string, value *yaml.Node) {
	d.settings.Content = append(d.settings.Content, plain(key), value)
}

func plain(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// quoted keeps text such as "no" and "1.10" from becoming something else.
func quoted(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
}

func quotedList(texts []string) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range texts {
		list.Content = append(list.Content, quoted(text))
	}
	return list
}

// file is private, since settings may hold passwords. It takes its directory's
// group, so that a master that runs as the salt user can read it.
func (d dropIn) file() (svc.File, error) {
	var content strings.Builder
	content.WriteString("# " + driver.Mark + ". Edits will be overwritten.\n")
	encoder := yaml.NewEncoder(&content)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(d.settings), encoder.Close())
	return svc.File{
		Path: d.path(), Content: content.String(),
		Mode: 0o640, GroupOfDir: true, Instance: d.instance,
	}, err
}
