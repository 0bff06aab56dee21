package daemon

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// Ready says that the service is working. Under systemd, a start waits for it.
// ctx is the one that [Run] passed, or derives from it; with another, as in a
// unit test, Ready does nothing.
func Ready(ctx context.Context) {
	if n, ok := ctx.Value(notifierKey{}).(*notifier); ok {
		n.advance(starting, ready, "READY=1")
	}
}

// Status sets the line that "systemctl status" shows. ctx is as for [Ready].
func Status(ctx context.Context, text string) {
	if n, ok := ctx.Value(notifierKey{}).(*notifier); ok {
		// A second line would be a message of its own.
		n.send("STATUS=" + strings.NewReplacer("\n", " ", "\r", " ", "\x00", " ").Replace(strings.ToValidUTF8(text, "?")))
	}
}

type notifierKey struct{}

// notifier speaks sd_notify(3), where something listens. It keeps the phase, so
// that the end of a reload never passes for readiness at the wrong time.
type notifier struct {
	log   *slog.Logger
	mu    sync.Mutex
	phase phase
}

type phase int

const (
	starting phase = iota
	ready
	reloading
	stopping
)

func (n *notifier) send(message string) {
	if err := sdNotify(message); err != nil {
		n.log.Warn("cannot notify the service manager", "error", err)
	}
}

func (n *notifier) advance(from, to phase, message string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.phase == from {
		n.phase = to
		n.send(message)
	}
}

func (n *notifier) reloading() (done func()) {
	n.advance(ready, reloading, "RELOADING=1\n"+sdTimestamp())
	return func() { n.advance(reloading, ready, "READY=1") }
}

func (n *notifier) stopping() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.phase = stopping
	n.send("STOPPING=1")
}

func (c config) feedWatchdog(ctx context.Context, n *notifier) {
	limit, err := sdWatchdogLimit()
	if err != nil {
		c.log.Warn("cannot feed the watchdog", "error", err)
	}
	if limit == 0 {
		return
	}
	// At a third of the limit, one failed check does not end the service.
	every := max(limit/3, time.Millisecond)
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := c.check(ctx, every); err == nil {
			n.send("WATCHDOG=1")
		} else if ctx.Err() == nil {
			c.log.Error("health check failed", "error", err)
		}
	}
}

func (c config) check(ctx context.Context, limit time.Duration) error {
	if c.healthy == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return c.healthy(ctx)
}
