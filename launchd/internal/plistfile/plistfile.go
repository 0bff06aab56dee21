// Package plistfile reads the property lists that launchd reads.
package plistfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"howett.net/plist"
)

// Dict is a dictionary in a plist. Its getters give the zero value for a key of
// the wrong type, which launchd ignores too.
type Dict map[string]any

var (
	commentOrCDATA = regexp.MustCompile(`(?s)<!--.*?-->|<!\[CDATA\[.*?\]\]>`)
	lineNumber     = regexp.MustCompile(`on line \d+`)
)

// Decode reads an XML or binary plist that holds a dictionary. Its errors quote
// nothing from the file, which may hold secrets.
func Decode(data []byte) (dict Dict, err error) {
	defer func() {
		// The library panics on some damaged files.
		if recover() != nil {
			dict, err = nil, errors.New("not a valid plist")
		}
	}()
	if !bytes.HasPrefix(data, []byte("bplist")) {
		data = plainXML(data)
	}
	var value any
	format, err := plist.Unmarshal(data, &value)
	if err != nil {
		if where := lineNumber.FindString(err.Error()); where != "" {
			return nil, fmt.Errorf("not a valid plist: malformed XML %s", where)
		}
		return nil, errors.New("not a valid plist")
	}
	keys, ok := value.(map[string]any)
	if !ok || format != plist.XMLFormat && format != plist.BinaryFormat {
		return nil, errors.New("not an XML or binary plist that holds a dictionary")
	}
	return keys, nil
}

// plainXML gives UTF-8 without comments: launchd allows "--" in one, and XML
// does not. Lines keep their numbers.
func plainXML(data []byte) []byte {
	if UTF16(data) {
		data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what is left fails to parse
		if _, rest, declared := bytes.Cut(data, []byte("?>")); declared {
			data = rest
		}
	}
	return commentOrCDATA.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[2] == '[' {
			return match
		}
		return bytes.Repeat([]byte("\n"), bytes.Count(match, []byte("\n")))
	})
}

// UTF16 reports whether a file begins with that encoding's byte order mark.
func UTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// Text gives a string.
func (d Dict) Text(key string) string {
	text, _ := d[key].(string)
	return text
}

// Bool gives a boolean, and whether the key holds one.
func (d Dict) Bool(key string) (value, ok bool) {
	value, ok = d[key].(bool)
	return value, ok
}

// True reports whether the key holds true.
func (d Dict) True(key string) bool { return d[key] == true }

// Dict gives a nested dictionary.
func (d Dict) Dict(key string) Dict {
	dict, _ := d[key].(map[string]any)
	return dict
}

// Texts gives an array of strings, or a string as an array of one.
func (d Dict) Texts(key string) []string {
	if text, ok := d[key].(string); ok {
		return []string{text}
	}
	items, _ := d[key].([]any)
	var texts []string
	for _, item := range items {
		text, ok := item.(string)
		if !ok {
			return nil
		}
		texts = append(texts, text)
	}
	return texts
}

// Command gives the program that a job runs, and its whole argument vector.
func (d Dict) Command() (program string, argv []string) {
	program, argv = d.Text("Program"), d.Texts("ProgramArguments")
	if len(argv) == 0 && program != "" {
		argv = []string{program}
	}
	if len(argv) > 0 && program == "" {
		program = argv[0]
	}
	return program, argv
}
