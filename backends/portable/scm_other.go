//go:build !windows

package portable

import (
	"context"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/svc/driver"
)

var errNotWindows = driver.Errorf(driver.ErrNoManager, "Windows services can only be managed on Windows")

func (scm) inspect(context.Context, string) (driver.Status, error) {
	return driver.Status{}, errNotWindows
}

func (scm) do(context.Context, driver.Op, driver.Status) error { return errNotWindows }

func (scm) refresh(_ context.Context, units []driver.Unit) []error {
	return batch.All(units, errNotWindows)
}
