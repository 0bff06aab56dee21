package fake

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// machine is the fake host's clock, prober and accounts.
type machine struct{ b *Backend }

func (m machine) Now() time.Time {
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	return m.b.now
}

func (m machine) Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() == nil {
		m.b.Advance(d)
	}
	return ctx.Err()
}

func (m machine) Ready(ctx context.Context, unit driver.Unit, _ driver.Probe) error {
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	if s := m.b.services[unit.String()]; s == nil || s.state != driver.Running || s.fault.NotReady {
		return errors.New("the probe got no answer")
	}
	return ctx.Err()
}

func (m machine) Check(ctx context.Context, unit driver.Unit, command []string) error {
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	if fault := m.b.injected(unit); fault.CheckFails {
		return fmt.Errorf("%s: exit status 1: %s", command[0], fault.Log)
	}
	return ctx.Err()
}

func (m machine) User(name string) (int, error)  { return m.id("user", name) }
func (m machine) Group(name string) (int, error) { return m.id("group", name) }

func (m machine) Program(path string) error {
	_, err := m.id("executable", path)
	return err
}

// id gives every name a number of its own.
func (m machine) id(kind, name string) (int, error) {
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	if m.b.missing[name] {
		return 0, fmt.Errorf("no such %s: %q", kind, name)
	}
	if id, err := strconv.Atoi(name); err == nil || name == "root" {
		return id, nil
	}
	return 1000 + int(crc32.ChecksumIEEE([]byte(name))%50000), nil
}
