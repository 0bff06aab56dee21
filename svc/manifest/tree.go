package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The parser builds the whole tree before anything can be counted, at some 200
// bytes a node, and aliases multiply what it built. These bound both.
const (
	maxMarks    = 300_000
	maxNodes    = 1_000_000
	maxExpanded = 4 * MaxSize
	maxDepth    = 64
)

// The tags that the parser gives to scalars.
const (
	nullTag   = "!!null"
	stringTag = "!!str"
	boolTag   = "!!bool"
	intTag    = "!!int"
	floatTag  = "!!float"
	mergeTag  = "!!merge"
)

// parseTree gives the root of the only document in source, with each alias
// replaced by what it stands for.
func parseTree(source []byte, options Options) (*yaml.Node, error) {
	name := options.Name
	if at := markBeyondLimit(source); at >= 0 {
		return nil, errorAt(name, lineAt(source, at), "more than the limit of %d keys, items and comments; "+
			"move long lists to instances_from and long content to source", maxMarks)
	}
	var root *yaml.Node
	if json.Valid(source) {
		root = jsonTree(source, !options.Converted)
	} else {
		docs, err := yamlDocuments(source)
		switch {
		case err != nil:
			return nil, syntaxError(name, source, err)
		case len(docs) == 0:
			return nil, errorAt(name, 0, `the manifest is empty; it needs "services:" or "salt:"`)
		case len(docs) > 1:
			return nil, errorAt(name, docs[1].Line, `a second YAML document begins here; remove the "---" or split the file`)
		}
		root = docs[0].Content[0]
	}
	budget := expansion{file: name}
	return root, budget.expand(root, 0)
}

// markBeyondLimit counts the punctuation that can introduce a node, and gives
// the offset at which there is too much of it, or -1.
func markBeyondLimit(source []byte) int {
	marks := 0
	for i, c := range source {
		switch c {
		case ',', '[', '{', '?', '#':
			marks++
		case '%':
			// The parser compares each directive with all the others.
			if i > 0 && source[i-1] == '\n' {
				marks += maxMarks / 100
			}
		case '-', ':':
			// Within a word these are letters, unless a quote touches them.
			if i == 0 || i+1 == len(source) || !wordByte(source[i+1]) || c == ':' && !wordByte(source[i-1]) {
				marks++
			}
		}
		if marks > maxMarks {
			return i
		}
	}
	return -1
}

func wordByte(c byte) bool { return c > '\'' && c <= 'z' }

// yamlDocuments gives the first two documents that are not blank.
func yamlDocuments(source []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	parser := yaml.NewDecoder(bytes.NewReader(source))
	for len(docs) < 2 {
		doc := new(yaml.Node)
		if err := parser.Decode(doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := doc.Content[0]; root.Tag != nullTag || root.Value != "" {
			docs = append(docs, doc)
		}
	}
	return docs, nil
}

// syntaxError finds the line at fault. The parser names where the enclosing
// block began, or no line at all, so this looks for the shortest beginning of
// the file that fails in the same way.
func syntaxError(name string, source []byte, err error) error {
	const worthParsingAgain = 256 << 10
	line, cause := 0, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, scanErr := fmt.Sscanf(cause, "line %d:", &line); scanErr == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	if len(source) > worthParsingAgain {
		return errorAt(name, line, "not valid YAML from about here: %s", cause)
	}
	lines := bytes.SplitAfter(source, []byte("\n"))
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, again := yamlDocuments(bytes.Join(lines[:i+1], nil))
		return again != nil && again.Error() == err.Error()
	})
	return errorAt(name, index+1, "not valid YAML: %s; %s", cause, advice(lines[:index+1]))
}

// advice guesses at the cause of a syntax error in the last of lines.
func advice(lines [][]byte) string {
	last := string(bytes.TrimLeft(lines[len(lines)-1], " "))
	before := string(lines[max(0, len(lines)-2)])
	switch {
	case strings.HasPrefix(last, "\t"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(last, "```"):
		return "remove the Markdown fence"
	case strings.HasPrefix(last, "%YAML"):
		return "remove the %YAML line"
	case strings.Contains(before+last, "\u00a0"):
		return "replace the no-break space on this line or the one before"
	case strings.Contains(last, "{instance}"):
		return `put text that holds {instance} in quotes`
	}
	return "check the indentation, brackets and quotes"
}

// expansion is how much a tree has come to, with its aliases written out.
type expansion struct {
	file         string
	nodes, bytes int
}

func (e *expansion) expand(n *yaml.Node, depth int) error {
	if n.Kind == yaml.AliasNode {
		line := n.Line
		*n = *n.Alias
		n.Line = line
	}
	e.nodes++
	e.bytes += len(n.Value)
	switch {
	case e.nodes > maxNodes || e.bytes > maxExpanded:
		return errorAt(e.file, n.Line, "aliases expand beyond the limit of %d values or %d MiB", maxNodes, maxExpanded>>20)
	case depth > maxDepth:
		return errorAt(e.file, n.Line, "nested beyond the limit of %d levels, or an alias contains itself", maxDepth)
	case n.Style&yaml.TaggedStyle != 0 && !plainTag(n.Tag):
		return errorAt(e.file, n.Line, `the tag %q is not supported; quote text that begins with "!"`, n.Tag)
	case n.Style == 0 && pasted(n.Value):
		return errorAt(e.file, n.Line, "%+.60q has a typographic quote or an invisible character at its edge; "+
			"retype it, or put it in straight quotes if it is meant", n.Value)
	case depth <= 1 && n.Style == 0 && strings.HasPrefix(n.Value, "//"):
		return errorAt(e.file, n.Line, `"//" begins no comment here; use "#"`)
	}
	for _, child := range n.Content {
		if err := e.expand(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// pasted reports whether a web page or a word processor has left something in
// unquoted text that looks like a space or a quote, but would be part of it.
func pasted(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	return unicode.In(first, unicode.Zs, unicode.Cf, unicode.Pi) || unicode.In(last, unicode.Zs, unicode.Cf)
}

// plainTag reports whether a tag leaves the text meaning what it says.
func plainTag(tag string) bool {
	switch tag {
	case nullTag, stringTag, boolTag, intTag, floatTag, mergeTag, "!!map", "!!seq":
		return true
	}
	return false
}
