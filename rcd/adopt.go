package rcd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

// adopt deals with a link to an installed script that already is the instance
// which a definition with Exec asks for. The link stays if it does all that the
// definition says. Otherwise it must go first: a script in its place would inherit
// its flags, and one beside it would start a second copy.
func (t *tree) adopt(unit driver.Unit, name string) (d draft, found bool, err error) {
	if unit.Instance == "" {
		return draft{}, false, nil
	}
	template, def := t.templateName(unit.Name), unit.Expanded()
	switch entry := t.entry(name); {
	case entry.Type == driver.Absent:
		err := t.unclaimed(template, def.Exec)
		return draft{}, err != nil, err
	case !t.linksTo(entry, template):
	case t.commandOf(name) != commandKey(def.Exec):
		return draft{}, true, linkInTheWay(name, fmt.Sprintf("does not run %s", shell.Join(def.Exec)))
	case !onlyExec(def):
		return draft{}, true, linkInTheWay(name, "lacks the other settings of this definition")
	default:
		return draft{files: []driver.File{{Path: entry.Path, Type: driver.Link, Data: entry.Data}}}, true, nil
	}
	return draft{}, false, nil
}

func linkInTheWay(name, why string) error {
	return invalid("the link %[2]s %[3]s; to have it replaced, first run: rcctl stop %[1]s && rcctl disable %[1]s && rm %[2]s",
		name, scriptPath(name), why)
}

// onlyExec reports whether a definition asks for nothing but its command. How
// to find the process is then the installed script's business.
func onlyExec(def driver.Definition) bool {
	native := def.Native.Rcd
	def.Exec, def.Description, def.Restart, def.Native = nil, "", "", driver.Native{}
	return def.Empty() && native.Rtable == nil && native.Logger == ""
}

// unclaimed refuses a new instance whose command a link to the template runs.
func (t *tree) unclaimed(template string, command []string) error {
	if t.links[template] == nil {
		t.links[template] = map[string]string{}
		for _, name := range t.list(rcconf.ScriptDir) {
			if strings.HasPrefix(name, template+"_") && t.linksTo(t.entry(name), template) {
				t.links[template][t.commandOf(name)] = name
			}
		}
	}
	if other := t.links[template][commandKey(command)]; other != "" {
		return linkInTheWay(other, "already runs this command under another name")
	}
	return nil
}

// commandOf gives the commandKey of an installed script, or "" if only running
// it would tell.
func (t *tree) commandOf(name string) string {
	if t.entry(name).script == nil {
		return ""
	}
	words, err := t.vars(name).Command()
	if err != nil {
		return ""
	}
	return commandKey(words)
}

// commandKey is the same for commands that differ only in the order of their
// options, or in "--name=value" for "--name value".
func commandKey(argv []string) string {
	groups := [][]string{nil} // the program and its operands, then each option with its values
	for _, word := range argv {
		if strings.HasPrefix(word, "-") {
			groups = append(groups, strings.SplitN(word, "=", 2))
		} else {
			groups[len(groups)-1] = append(groups[len(groups)-1], word)
		}
	}
	slices.SortStableFunc(groups[1:], func(a, b []string) int { return strings.Compare(a[0], b[0]) })
	return fmt.Sprintf("%q", groups)
}
