package manifest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/internal/suggest"
)

// scalar gives a value as it was written, whatever YAML would make of it.
func (d *decoder) scalar(n *yaml.Node, want string) (string, error) {
	if n.Kind != yaml.ScalarNode || n.Tag == nullTag {
		return "", d.mismatch(n, want)
	}
	return n.Value, nil
}

func (d *decoder) text(n *yaml.Node) (string, error) {
	text, err := d.scalar(n, "text")
	if err == nil && d.Converted && n.Tag != stringTag {
		return "", d.errorf(n, "%s arrived as a number or a boolean and may have been changed on the way "+
			"(007 becomes 7, 1.10 becomes 1.1, no becomes false); put it in quotes", text)
	}
	return text, err
}

// canonical gives the usual spelling of a keyword.
func canonical(text string) string {
	switch word := strings.ToLower(strings.TrimSpace(text)); word {
	case "yes", "on":
		return "true"
	case "no", "off":
		return "false"
	default:
		return strings.ReplaceAll(word, "_", "-")
	}
}

// word gives the one of words that n spells.
func (d *decoder) word(n *yaml.Node, words []string) (string, error) {
	if word := canonical(n.Value); slices.Contains(words, word) {
		return word, nil
	}
	last := len(words) - 1
	want := strings.Join(words[:last], ", ") + " or " + words[last]
	if nearest := suggest.Nearest(n.Value, words); nearest != "" && n.Tag == stringTag {
		return "", d.errorf(n, "expected %s, found %q; did you mean %q?", want, n.Value, nearest)
	}
	return "", d.mismatch(n, want)
}

func (d *decoder) integer(n *yaml.Node) (int64, error) {
	digits := strings.TrimSuffix(strings.TrimSpace(n.Value), ".0")
	number, err := strconv.ParseInt(strings.ReplaceAll(digits, "_", ""), 10, 0)
	if err != nil {
		return 0, d.mismatch(n, "a whole number")
	}
	return number, nil
}

func (d *decoder) duration(n *yaml.Node) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.ReplaceAll(n.Value, " ", ""))
	if err != nil || duration < 0 {
		return 0, d.mismatch(n, "a duration with its unit, such as 500ms, 2s or 1m30s")
	}
	return duration, nil
}
