package rcd

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// Names are short because boot time grows with the square of their total length.
const (
	maxReadable = 24
	maxSlug     = 12
)

var (
	readableID = lazy.Regexp(`^[a-z0-9]+([_-][a-z0-9]+)*$`)
	notInSlug  = lazy.Regexp(`[^a-z0-9]+`)
)

// serviceName gives the rc.d name for a service or a template.
func serviceName(name string) string {
	if plain := strings.ReplaceAll(name, "-", "_"); rcconf.Legal(plain) && plain == strings.ToLower(plain) {
		return plain
	}
	return hashed(name, 2*maxSlug)
}

// instanceName gives the rc.d name for an instance, and whether the id can be
// read back from it. No two ids share a name: a readable one keeps a single "_"
// and doubles it for "-", and only a hashed one begins with it.
func instanceName(template, id string) (name string, readable bool) {
	spelled := strings.ReplaceAll(id, "-", "__")
	if readableID().MatchString(id) && len(spelled) <= maxReadable && !slices.ContainsFunc(strings.Split(spelled, "_"), readsAsVariable) {
		return template + "_" + spelled, true
	}
	return template + "__" + hashed(id, maxSlug), false
}

// readsAsVariable reports whether `rcctl disable X` would take the settings of
// a service named X_part for those of X, and erase them.
func readsAsVariable(part string) bool {
	return slices.ContainsFunc(rcconf.Variables(), func(variable string) bool { return strings.HasPrefix(part, variable) })
}

// hashed gives the start of text's letters and digits, and 40 bits of its hash.
func hashed(text string, keep int) string {
	slug := notInSlug().ReplaceAllString(strings.ToLower(text), "")
	if !rcconf.Legal(slug) || readsAsVariable(slug) {
		slug = "x" + slug
	}
	sum := sha256.Sum256([]byte(text))
	return slug[:min(len(slug), keep)] + "_" + strings.ToLower(base32.HexEncoding.EncodeToString(sum[:5]))
}

// templateName is serviceName, unless a script is installed under the name as it is.
func (t *tree) templateName(name string) string {
	mapped := serviceName(name)
	if mapped != name && rcconf.Legal(name) && t.entry(name).script != nil {
		return name
	}
	return mapped
}

// name gives a unit's rc.d name. A link that someone made by hand keeps its own.
func (t *tree) name(unit driver.Unit) string {
	template := t.templateName(unit.Name)
	if unit.Instance == "" {
		return template
	}
	name, readable := instanceName(template, unit.Instance)
	if byHand := template + "_" + unit.Instance; !readable && rcconf.Legal(byHand) &&
		!strings.Contains(unit.Instance, "__") && t.instanceID(byHand, template) == unit.Instance {
		return byHand
	}
	return name
}

// instanceID gives the id of the template's instance that is installed under
// name. It is empty if something else, or nothing, is there.
func (t *tree) instanceID(name, template string) string {
	entry := t.entry(name)
	if made := entry.made(); made != nil {
		if t.templateName(made.Name) == template {
			return made.Instance
		}
		return ""
	}
	if suffix, found := strings.CutPrefix(name, template+"_"); found && t.linksTo(entry, template) {
		return strings.ReplaceAll(suffix, "__", "-")
	}
	return ""
}

// taken reports whether an instance's name belongs to another service, as that
// of salt@minion does.
func (t *tree) taken(unit driver.Unit, name string) bool {
	return unit.Instance != "" && t.entry(name).Type != driver.Absent &&
		t.instanceID(name, t.templateName(unit.Name)) != unit.Instance
}

// Instances implements [driver.Lister]. It finds the links to the template that
// are named after it, and the scripts that were generated for it.
func (b *Backend) Instances(_ context.Context, template string) ([]string, error) {
	t := b.readTree()
	prefix := t.templateName(template)
	var ids []string
	for _, name := range t.list(rcconf.ScriptDir) {
		if !strings.HasPrefix(name, prefix+"_") {
			continue
		}
		if id := t.instanceID(name, prefix); id != "" && t.name(driver.Unit{Name: template, Instance: id}) == name {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, t.err
}
