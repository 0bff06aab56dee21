package launchd

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/svckit/svckit/svc/driver"
)

// maxLabel keeps the names of a job's plist and log within 255 bytes.
const maxLabel = 240

// baseLabel gives the label that a name stands for.
func baseLabel(name string) string {
	switch name {
	case "salt-master", "salt-minion", "salt-proxy", "salt-syndic", "salt-api":
		return "com.saltstack." + strings.Replace(name, "-", ".", 1)
	}
	return name
}

// labelOf gives the label of a job that svckit defines. An id's unusual bytes
// become %XX, so that launchctl, its output and the file system all keep them.
func labelOf(unit driver.Unit) string {
	var label strings.Builder
	label.WriteString(baseLabel(unit.Name))
	if unit.Instance != "" {
		label.WriteByte('.')
	}
	for _, c := range []byte(unit.Instance) {
		if plainByte(rune(c)) {
			label.WriteByte(c)
		} else {
			fmt.Fprintf(&label, "%%%02X", c)
		}
	}
	return label.String()
}

func plainByte(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '-' || c == '_'
}

// checkLabel refuses a label that does not name exactly one job when it follows
// "DOMAIN/". To launchctl, a target without a label is the whole domain.
func checkLabel(label string) error {
	switch {
	case strings.Trim(label, ". ") == "":
		return driver.Errorf(driver.ErrInvalid, "%q is not a label", label)
	case strings.Contains(label, "/") || strings.ContainsFunc(label, unicode.IsControl) || label != strings.TrimSpace(label):
		return driver.Errorf(driver.ErrInvalid, "the label %q has a slash, a control character or space around it", label)
	case len(label) > maxLabel:
		return driver.Errorf(driver.ErrInvalid, "the label would have %d bytes, and the limit is %d; use a shorter name", len(label), maxLabel)
	}
	return nil
}
