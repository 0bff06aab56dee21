package systemd

import (
	"slices"
	"strings"
)

// setting is one assignment in a unit file.
type setting struct{ section, key, value string }

// settings are assignments in the order in which systemd reads them.
type settings []setting

// blank is what systemd trims from lines, keys and values.
const blank = " \t\r\n"

// parseUnitFile follows systemd.syntax(7), and like systemd skips what is malformed.
func parseUnitFile(text string) settings {
	var parsed settings
	var section, pending string
	take := func(line string) {
		line = strings.Trim(line, blank)
		if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
			section = line[1 : len(line)-1]
		} else if key, value, ok := strings.Cut(line, "="); ok {
			parsed = append(parsed, setting{section, strings.Trim(key, blank), strings.Trim(value, blank)})
		}
	}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		switch start := strings.TrimLeft(line, blank); {
		case strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";"):
		case continues(line):
			pending += line[:len(line)-1] + " "
		default:
			take(pending + line)
			pending = ""
		}
	}
	take(pending)
	return parsed
}

// continues reports whether a line ends in a backslash that joins it to the next.
func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

// last gives the value of a setting that takes one.
func (s settings) last(section, key string) string {
	for _, line := range slices.Backward(s) {
		if line.key == key && line.section == section {
			return line.value
		}
	}
	return ""
}

// effective drops empty assignments, and the earlier ones that they reset.
func (s settings) effective() settings {
	var kept settings
	for _, line := range s {
		if line.value != "" {
			kept = append(kept, line)
			continue
		}
		kept = slices.DeleteFunc(kept, func(earlier setting) bool {
			return earlier.key == line.key && earlier.section == line.section
		})
	}
	return kept
}

func (s settings) installSection() settings {
	var kept settings
	for _, line := range s {
		if line.section == "Install" {
			kept = append(kept, line)
		}
	}
	return kept
}

// uses reports whether a specifier can reach the service.
func (s settings) uses(specifier string) bool {
	return slices.ContainsFunc(s, func(line setting) bool {
		return line.key != "Description" && strings.Contains(strings.ReplaceAll(line.value, "%%", " "), specifier)
	})
}
