package text

import (
	"slices"
	"strings"
)

// Hiding shorter values would garble a log and protect little.
const shortestSecret = 6

// Secrets picks from a private file what must not be shown: each line's value,
// and each part of that. Unless all is set, it spares a plain lower-case word or
// host name under a harmless, lower-case key, since an error that names it is of use.
func Secrets(content string, all bool) []string {
	if strings.Contains(content, "\x00") {
		return nil
	}
	var secrets []string
	unescape := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`)
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") {
			continue
		}
		key, value := "", line
		if i := strings.IndexAny(line, ":= \t"); i > 0 && strings.Trim(line[i:], "=") != "" {
			key, value = line[:i], strings.Trim(line[i+1:], " \t\"',;=:")
		}
		telling := all || key == strings.ToUpper(key) || slices.ContainsFunc([]string{"pass", "secret", "token", "key", "cred", "auth"}, func(word string) bool {
			return strings.Contains(strings.ToLower(line), word)
		})
		parts := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\"',;=:@{}[]", r) })
		for _, part := range append(parts, value, unescape.Replace(value)) {
			plain := strings.Trim(part, "abcdefghijklmnopqrstuvwxyz._- {}[]:") == ""
			if len(part) >= shortestSecret && (telling || !plain) {
				secrets = append(secrets, part)
			}
		}
	}
	return secrets
}
