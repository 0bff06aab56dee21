package systemd

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

const (
	serviceSuffix = ".service"

	// maxName leaves room for ".d" in the name of a unit's drop-in directory.
	maxName = 253
)

// cutType splits off the suffix of a unit type, if name has one.
func cutType(name string) (stem, suffix string) {
	switch suffix = path.Ext(name); suffix {
	case serviceSuffix, ".socket", ".timer", ".path", ".target", ".mount", ".automount",
		".swap", ".slice", ".scope", ".device":
		return strings.TrimSuffix(name, suffix), suffix
	}
	return name, ""
}

// unitName is a unit's name in parts: prefix@instance.suffix.
type unitName struct {
	prefix, instance, suffix string
	templated                bool // it has an "@"
}

func parseName(id string) (n unitName) {
	id, n.suffix = cutType(id)
	n.prefix, n.instance, n.templated = strings.Cut(id, "@")
	return n
}

func (n unitName) template() string { return n.with("") }

func (n unitName) with(instance string) string { return n.prefix + "@" + instance + n.suffix }

func isService(id string) bool { return strings.HasSuffix(id, serviceSuffix) }

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// plainPunctuation is what an id can hold, besides letters and digits, and
// still stand in a unit's name as it is.
const plainPunctuation = ":_.@-"

// madeOf reports whether text has only letters, digits and the given punctuation.
func madeOf(text, punctuation string) bool {
	for i := range len(text) {
		if !isAlphanumeric(text[i]) && strings.IndexByte(punctuation, text[i]) < 0 {
			return false
		}
	}
	return true
}

// hexEscape writes \xNN for all but letters, digits and the given punctuation.
func hexEscape(text, punctuation string) string {
	if madeOf(text, punctuation) {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		if madeOf(text[i:i+1], punctuation) {
			out.WriteByte(text[i])
		} else {
			fmt.Fprintf(&out, `\x%02x`, text[i])
		}
	}
	return out.String()
}

// hexUnescape decodes each pair of hex digits that follows marker.
func hexUnescape(text, marker string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, marker)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if c, err := strconv.ParseUint(after[:min(2, len(after))], 16, 8); err == nil && len(after) >= 2 {
			out.WriteByte(byte(c))
			text = after[2:]
		} else {
			out.WriteString(marker)
			text = after
		}
	}
}

// spelling is how a template wants ids written in the names of its instances.
type spelling int

const (
	// verbatim suits a template that uses %i, which is the name's own text.
	verbatim spelling = iota
	// escaped is systemd-escape's form, which %I turns back into the id.
	escaped
	// ours escapes only what a name cannot hold. Such an instance has a file of
	// its own, with the id spelled out.
	ours
)

func (s spelling) encode(id string) string {
	switch s {
	case escaped:
		name := strings.ReplaceAll(hexEscape(id, ":_./"), "/", "-")
		if rest, ok := strings.CutPrefix(name, "."); ok {
			return `\x2e` + rest
		}
		return name
	case ours:
		return hexEscape(id, plainPunctuation)
	}
	return id
}

func (s spelling) decode(instance string) string {
	switch s {
	case escaped:
		return hexUnescape(strings.ReplaceAll(instance, "-", "/"), `\x`)
	case ours:
		return hexUnescape(instance, `\x`)
	}
	return instance
}

// spellingOf looks at the installed template.
func (t *tree) spellingOf(template string) spelling {
	switch found := t.find(template); {
	case found.marked || !found.exists():
		return ours
	case found.wantsEscaping:
		return escaped
	}
	return verbatim
}

// unitID gives the name under which systemd knows a unit, before aliases.
func (t *tree) unitID(unit driver.Unit) (string, error) {
	prefix, suffix := cutType(unit.Name)
	if prefix == "" || !madeOf(prefix, `:_.\-`) {
		return "", driver.Errorf(driver.ErrInvalid, `a systemd unit's name can hold only letters, digits and : _ . \ -`)
	}
	name := unitName{prefix: prefix, suffix: suffix}
	if suffix == "" {
		name.suffix = serviceSuffix
	}
	id := prefix + name.suffix
	if instance := unit.Instance; instance != "" {
		if stem, other := cutType(instance); suffix == "" && other != "" && stem != "" && !unit.Owned() &&
			!t.find(name.template()).exists() && t.find(prefix+"@"+other).exists() {
			instance, name.suffix = stem, other
		}
		spelling := ours
		if !unit.Owned() {
			spelling = t.spellingOf(name.template())
		}
		if spelling == verbatim && !madeOf(instance, plainPunctuation+`\`) {
			return "", driver.Errorf(driver.ErrInvalid,
				"%s takes its id from the unit's name (%%i), which can hold only letters, digits and : _ . @ -; "+
					"choose another id than %q", name.template(), instance)
		}
		id = name.with(spelling.encode(instance))
	}
	if len(id) > maxName {
		return "", driver.Errorf(driver.ErrInvalid,
			"the unit's name would have %d characters, and the limit is %d; choose a shorter name or id", len(id), maxName)
	}
	return id, nil
}
