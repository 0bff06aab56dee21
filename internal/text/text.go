// Package text makes other people's words safe to show.
package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes whatever in line could drive a terminal or reorder text.
func Printable(line string) string {
	line = strings.ToValidUTF8(line, string(unicode.ReplacementChar))
	if !strings.ContainsFunc(line, unsafe) {
		return line
	}
	var b strings.Builder
	for _, r := range line {
		if unsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func unsafe(r rune) bool {
	return r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
