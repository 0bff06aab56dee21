package systemd

import (
	"slices"
	"strings"
)

// definition is a unit's main file with its drop-ins, and what they add up to.
// The zero value is a unit that has none.
type definition struct {
	unitFile             // the main file
	dropIns  []*unitFile // in order
	merged   settings
	install  settings
	script   string // the SysV script that the unit is, or will be, generated from

	opaque        bool // some file could not be read
	wantsEscaping bool // the service gets its id through %I alone
	oneshot       bool
	remains       bool // it stays active when its processes have ended
	respawns      bool
	soleProcess   bool // a process that is alone in its cgroup is the main one
}

func newDefinition(id string, file *unitFile, dropIns []*unitFile) *definition {
	d := &definition{dropIns: dropIns}
	if file == nil {
		return d
	}
	d.unitFile, d.opaque = *file, file.unreadable
	all := slices.Clip(file.settings)
	for _, dropIn := range dropIns {
		all = append(all, dropIn.settings...)
		d.opaque = d.opaque || dropIn.unreadable
	}
	d.merged = all.effective()
	d.install = d.merged.installSection()
	d.wantsEscaping = d.merged.uses("%I") && !d.merged.uses("%i")
	if !isService(id) {
		return d
	}
	service := func(key string) string { return d.merged.last("Service", key) }
	kind := service("Type")
	d.oneshot = kind == "oneshot" || !d.opaque && kind+service("ExecStart")+service("BusName") == ""
	d.remains = isTrue(service("RemainAfterExit"))
	d.respawns = service("Restart") != "" && service("Restart") != "no" || service("RestartForceExitStatus") != ""
	d.soleProcess = !d.opaque && kind != "forking" && service("PAMName")+service("Delegate") == "" &&
		service("ExitType") != "cgroup" && service("KillMode") != "process" && service("KillMode") != "none"
	return d
}

func (d *definition) exists() bool { return d.path != "" || d.script != "" }

// known reports whether the files tell all there is to know.
func (d *definition) known() bool { return d.path != "" && !d.opaque }

// installFiles gives the main file, and the drop-ins that have a say in [Install].
func (d *definition) installFiles() []*unitFile {
	files := []*unitFile{&d.unitFile}
	for _, dropIn := range d.dropIns {
		if len(dropIn.settings.installSection()) > 0 {
			files = append(files, dropIn)
		}
	}
	return files
}

// installedByUs reports whether svckit wrote any of the [Install] section.
func (d *definition) installedByUs() bool {
	return slices.ContainsFunc(d.installFiles(), func(file *unitFile) bool { return file.marked })
}

// conditions gives the lines by which systemd may skip a start without failing it.
func (d *definition) conditions() []string {
	var lines []string
	for _, line := range d.merged {
		if strings.HasPrefix(line.key, "Condition") || line.key == "ExecCondition" {
			lines = append(lines, line.key+"="+line.value)
		}
	}
	return lines
}
