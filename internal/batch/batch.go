// Package batch spreads work on many units over a few workers.
package batch

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/svckit/svckit/svc/driver"
)

// Each calls do for every unit, at most workers at once and each under the
// unit's Timeout. It gives one result per unit. Units that were not begun when
// ctx ended get its error.
func Each(ctx context.Context, units []driver.Unit, workers int, do func(ctx context.Context, i int) error) []error {
	errs := make([]error, len(units))
	run := func(i int) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if units[i].Timeout <= 0 {
			return do(ctx, i)
		}
		bounded, cancel := context.WithTimeout(ctx, units[i].Timeout)
		defer cancel()
		err := do(bounded, i)
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return TimedOut(units[i])
		}
		return err
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range units {
		group.Go(func() error {
			errs[i] = run(i)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}

// TimedOut is the error for a unit that used up its Timeout.
func TimedOut(unit driver.Unit) error {
	return driver.Errorf(context.DeadlineExceeded, "timed out after %v", unit.Timeout)
}

// All gives every unit the same result.
func All(units []driver.Unit, err error) []error { return slices.Repeat([]error{err}, len(units)) }
