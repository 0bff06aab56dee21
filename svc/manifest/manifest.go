// Package manifest reads services from YAML or JSON:
//
//	services:
//	  nginx:
//	  worker:
//	    exec: [/usr/local/bin/worker, --id, "{instance}"]
//	    instances: [a, b, c]
//
// Reading is strict, and judges only the form. What the services mean is
// judged by the [svc.Manager] that is given them. The keys are listed in
// docs/manifest.md, and for editors in schema.json beside this package.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"

	"github.com/svckit/svckit/svc"
)

// MaxSize is the size of the largest manifest or id list, in bytes.
const MaxSize = 16 << 20

// Manifest is a manifest that has been read.
type Manifest struct {
	// Specs are the services, in the order of the file, and then Salt's.
	Specs []svc.Spec

	options Options
	source  []byte
	doc     *document
	lines   map[string]int // by the Spec's Name
}

// Options describe a manifest that does not come from a file.
type Options struct {
	// Name stands for the file in errors.
	Name string

	// Dir is where relative paths start. Without it they are refused.
	Dir string

	// Converted says that another program made this JSON from YAML, and so may
	// have turned 007 into 7 or no into false. A number or a boolean is then
	// refused wherever text is expected, and errors have no line.
	Converted bool
}

// Load reads the manifest at path, and the id lists that it names. Relative
// paths start at its folder. Every error is an [*Error].
func Load(path string) (*Manifest, error) {
	m := Manifest{options: Options{Name: path, Dir: filepath.Dir(path)}}
	return m.Reload()
}

// Read is [Load] for a stream.
func Read(r io.Reader, options Options) (*Manifest, error) {
	source, err := readText(options.Name, r)
	if err != nil {
		return nil, err
	}
	return parse(source, options)
}

// Reload reads the file of a Manifest from [Load] again, with its id lists.
// It is cheap while the file is unchanged. The receiver stays as it is, and
// may share the slices and maps in its Specs with the result.
func (m *Manifest) Reload() (*Manifest, error) {
	source, err := readFile(m.options.Name)
	if err != nil {
		return nil, err
	}
	if m.doc == nil || !bytes.Equal(source, m.source) {
		return parse(source, m.options)
	}
	return build(m.doc, source, m.options)
}

func parse(source []byte, options Options) (*Manifest, error) {
	if options.Dir != "" {
		dir, err := filepath.Abs(options.Dir)
		if err != nil {
			return nil, &Error{File: options.Name, Err: err}
		}
		options.Dir = dir
	}
	root, err := parseTree(source, options)
	if err != nil {
		return nil, err
	}
	var doc document
	d := decoder{Options: options}
	if err := d.decode(root, reflect.ValueOf(&doc).Elem()); err != nil {
		return nil, err
	}
	return build(&doc, source, options)
}

// Locate puts the file and line on each [*svc.SpecError] in an error that a
// Manager gave for m.Specs. It returns any other error as it is.
func (m *Manifest) Locate(err error) error {
	refusal, ok := errors.AsType[*svc.SpecError](err)
	if !ok {
		return err
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && !errors.Is(refusal, err) {
		var located []error
		for _, part := range joined.Unwrap() {
			located = append(located, m.Locate(part))
		}
		return errors.Join(located...)
	}
	return &Error{File: m.options.Name, Line: m.lines[refusal.Name], Err: err}
}

// Error is a fault in a manifest or an id list. It matches [svc.ErrInvalid].
type Error struct {
	File string
	Line int // from 1; 0 for the file as a whole
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

// Unwrap gives ErrInvalid and the cause.
func (e *Error) Unwrap() []error { return []error{svc.ErrInvalid, e.Err} }

func errorAt(file string, line int, format string, args ...any) error {
	return &Error{File: file, Line: line, Err: fmt.Errorf(format, args...)}
}
