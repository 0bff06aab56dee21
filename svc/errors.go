package svc

import "github.com/svckit/svckit/svc/driver"

// Errors to test for with [errors.Is].
var (
	// ErrInvalid is a request that was refused whole. Nothing was changed.
	ErrInvalid = driver.ErrInvalid
	// ErrUnsupported is a setting or an operation that the manager lacks.
	ErrUnsupported = driver.ErrUnsupported
	// ErrNoManager is a service manager that is not there or does not answer.
	ErrNoManager = driver.ErrNoManager
	// ErrPermission is a change that the caller may not make.
	ErrPermission = driver.ErrPermission
	// ErrNotInstalled is a service that the manager has no definition for.
	ErrNotInstalled = driver.ErrNotInstalled
	// ErrMasked is a masked service whose Spec does not set Unmask.
	ErrMasked = driver.ErrMasked
	// ErrForeign is a definition that svckit did not write, and so will not
	// replace, shadow or remove.
	ErrForeign = driver.ErrForeign
	// ErrNotRunning is a service that did not start, or did not stay up.
	ErrNotRunning = driver.ErrNotRunning
	// ErrNotReady is a service that runs but does not pass its probe.
	ErrNotReady = driver.ErrNotReady
)

// SpecError says which Spec made a request invalid. It matches [ErrInvalid].
type SpecError struct {
	Name string // the Spec's Name
	Err  error
}

func (e *SpecError) Error() string { return e.Name + ": " + e.Err.Error() }

// Unwrap gives ErrInvalid and the cause.
func (e *SpecError) Unwrap() []error { return []error{ErrInvalid, e.Err} }
