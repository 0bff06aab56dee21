package manifest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/svckit/svckit/svc"
)

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	return readText(path, file)
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // Error names the file
	}
	return &Error{File: name, Err: err}
}

// readText gives UTF-8 with "\n" between the lines, however the file was saved.
func readText(name string, r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	if len(raw) > MaxSize {
		return nil, errorAt(name, 0, "larger than the limit of %d MiB", MaxSize>>20)
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, unreadable(name, err)
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	at := bytes.IndexFunc(text, func(r rune) bool {
		return r == utf8.RuneError || r < ' ' && r != '\n' && r != '\t'
	})
	switch {
	case at < 0:
		return text, nil
	case text[at] == 0 || text[at] >= utf8.RuneSelf:
		return nil, errorAt(name, lineAt(text, at), "not UTF-8 text, or damaged; save the file as UTF-8")
	}
	return nil, errorAt(name, lineAt(text, at), "stray control character %U; remove it", text[at])
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// parseIDs reads a list with one id a line, blank lines and comments.
func parseIDs(name string, text []byte) ([]string, error) {
	size := min(lineAt(text, len(text)), svc.MaxServices)
	ids, seen := make([]string, 0, size), make(map[string]int, size)
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		id := strings.TrimSpace(line)
		if id == "" || id[0] == '#' {
			continue
		}
		if end := strings.IndexFunc(id, suspect); end >= 0 {
			rest := strings.TrimSpace(id[end:])
			if rest[0] != '#' {
				return nil, errorAt(name, number, "%+.60q is not one plain id; write one id a line, "+
					"without quotes, commas or spaces (other ids go under instances)", id)
			}
			id = id[:end]
		}
		if first, twice := seen[id]; twice {
			return nil, errorAt(name, number, "duplicate id %q, also on line %d", id, first)
		}
		if len(ids) == svc.MaxServices {
			return nil, errorAt(name, number, "more than the limit of %d ids", svc.MaxServices)
		}
		ids, seen[id] = append(ids, id), number
	}
	return ids, nil
}

// suspect reports whether r is invisible, or shows that a line is a row of a
// table or a piece of YAML. Taking such a line for an id would prune the real one.
func suspect(r rune) bool {
	switch r {
	case ' ', ',', ';', '"', '\'', '[', ']', '“', '‘':
		return true
	}
	return !unicode.IsPrint(r)
}
