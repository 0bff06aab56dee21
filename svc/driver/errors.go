package driver

import (
	"errors"
	"fmt"
	"io/fs"
)

// Backends wrap these so that callers can test for them with [errors.Is]. They
// leave the service's name out of the message: the report has it.
var (
	ErrNotInstalled = errors.New("not installed")
	ErrMasked       = errors.New("masked")
	ErrPermission   = fs.ErrPermission
	ErrUnsupported  = errors.ErrUnsupported
	ErrNoManager    = errors.New("no service manager")
	ErrNotRunning   = errors.New("failed to stay up")
	ErrNotReady     = errors.New("not ready")
	ErrForeign      = errors.New("not managed by svckit")
	ErrInvalid      = errors.New("invalid request")
)

// Errorf formats an error that matches kind without repeating its text.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Errorf(format, args...)}
}

type kindError struct{ kind, cause error }

func (e *kindError) Error() string   { return e.cause.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.cause} }
