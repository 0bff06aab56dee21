package manifest

import (
	"bytes"
	"encoding/json"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// jsonTree gives valid JSON the form of a YAML tree. The YAML parser would
// refuse some of it, such as the surrogate pairs that Python writes.
func jsonTree(source []byte, numbered bool) *yaml.Node {
	tokens := json.NewDecoder(bytes.NewReader(source))
	tokens.UseNumber()
	open := []*yaml.Node{{}}
	line, counted := 1, 0
	for {
		token, err := tokens.Token()
		if err != nil {
			return open[0].Content[0]
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := jsonNode(token)
		if numbered {
			offset := int(tokens.InputOffset())
			line, counted = line+bytes.Count(source[counted:offset], []byte("\n")), offset
			node.Line = line
		}
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func jsonNode(token json.Token) *yaml.Node {
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Style: yaml.DoubleQuotedStyle, Value: token}
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: floatTag, Value: token.String()}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: boolTag, Value: strconv.FormatBool(token)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Value: "null"}
}
