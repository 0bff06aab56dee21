package svctest

import (
	"context"
	"iter"

	"github.com/svckit/svckit/svc/driver"
)

// spy counts the changing calls and writes that reach a backend.
type spy struct {
	driver.Backend
	suite *suite
}

func (s spy) Traits() driver.Traits {
	traits := s.suite.traits
	traits.Host.FS = spyFS{traits.Host.FS, s.suite}
	return traits
}

func (s spy) Do(ctx context.Context, op driver.Op, units []driver.Unit) []error {
	s.suite.changes.Add(1)
	return s.Backend.Do(ctx, op, units)
}

func (s spy) Instances(ctx context.Context, template string) ([]string, error) {
	if lister, ok := s.Backend.(driver.Lister); ok {
		return lister.Instances(ctx, template)
	}
	return nil, nil
}

func (s spy) Logs(ctx context.Context, unit driver.Unit, opts driver.LogOptions) iter.Seq2[string, error] {
	if reader, ok := s.Backend.(driver.LogReader); ok {
		return reader.Logs(ctx, unit, opts)
	}
	return func(yield func(string, error) bool) { yield("", driver.ErrUnsupported) }
}

type spyFS struct {
	driver.FS
	suite *suite
}

func (s spyFS) Write(files []driver.File) []error {
	s.suite.changes.Add(int64(len(files)))
	return s.FS.Write(files)
}

func (s spyFS) Lock(ctx context.Context, path string) (func(), error) {
	s.suite.changes.Add(1)
	return s.FS.Lock(ctx, path)
}
