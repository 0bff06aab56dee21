// Package daemon runs a Go program as a service: the same function in a
// terminal, under systemd, launchd or rc.d, and as a Windows service.
//
// [Run] or [Main] runs the function, [NewHandler] logs where the host expects,
// and [Spec] describes the program so that package svc can install it.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// ErrAbandoned is a function that was still running when its stop timeout
// passed, or when a second interrupt came.
var ErrAbandoned = errors.New("did not stop in time")

// Option adjusts [Run].
type Option func(*config)

type config struct {
	reload      func(context.Context) error
	healthy     func(context.Context) error
	stopTimeout time.Duration
	log         *slog.Logger
}

// OnReload calls reload on each SIGHUP, one call at a time and beside the main
// function. An error is logged and the program goes on. Without this option
// SIGHUP stops the program.
func OnReload(reload func(context.Context) error) Option {
	return func(c *config) { c.reload = reload }
}

// WithHealthCheck feeds systemd's watchdog only while healthy returns nil.
// Without it the watchdog is fed for as long as the program runs. Neither
// happens unless the unit sets WatchdogSec.
func WithHealthCheck(healthy func(context.Context) error) Option {
	return func(c *config) { c.healthy = healthy }
}

// WithStopTimeout sets how long the function has to return once its context
// ends. The default is 10 seconds, and zero means no limit.
func WithStopTimeout(d time.Duration) Option { return func(c *config) { c.stopTimeout = d } }

// WithLogger sets where failures are logged. The default uses [NewHandler].
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

func configure(opts []Option) config {
	c := config{stopTimeout: 10 * time.Second}
	for _, opt := range opts {
		opt(&c)
	}
	if c.log == nil {
		c.log = slog.New(NewHandler(nil))
	}
	return c
}

// Main is [Run] for a main function. It logs a failure and exits with status 1,
// which tells the manager to restart the service.
func Main(serve func(context.Context) error, opts ...Option) {
	c := configure(opts)
	if err := c.run(context.Background(), serve); err != nil {
		c.log.Error("the service failed", "error", err)
		os.Exit(1)
	}
}

// Run calls serve with a context that ends when the manager or the terminal
// asks for a stop, or when ctx ends. serve calls [Ready] once it is working.
//
// Run gives the error of serve, except the context's own after a stop. On an
// error the program should exit with a status other than 0, as [Main] does.
func Run(ctx context.Context, serve func(context.Context) error, opts ...Option) error {
	return configure(opts).run(ctx, serve)
}

func (c config) run(ctx context.Context, serve func(context.Context) error) error {
	stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	defer signal.Stop(stops)
	defer signal.Stop(hangups)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	if c.reload != nil {
		signal.Notify(hangups, syscall.SIGHUP)
	} else if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stops, syscall.SIGHUP)
	}
	return underManager(ctx, func(ctx context.Context) error { return c.supervise(ctx, serve, stops, hangups) })
}

func (c config) supervise(ctx context.Context, serve func(context.Context) error, stops, hangups <-chan os.Signal) error {
	n := &notifier{log: c.log}
	ctx, stop := context.WithCancel(context.WithValue(ctx, notifierKey{}, n))
	defer stop()

	// The hooks have ended too by the time there is a result.
	result := make(chan error, 1)
	go func() {
		var hooks sync.WaitGroup
		hooks.Go(func() { c.reloadOn(ctx, n, hangups) })
		hooks.Go(func() { c.feedWatchdog(ctx, n) })
		err := serve(ctx)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = nil
		}
		stop()
		hooks.Wait()
		result <- err
	}()

	select {
	case <-stops:
	case <-ctx.Done():
	}
	n.stopping()
	stop()

	var deadline <-chan time.Time
	if c.stopTimeout > 0 {
		deadline = time.After(c.stopTimeout)
	}
	for {
		select {
		case err := <-result:
			return err
		case <-deadline:
			return fmt.Errorf("%w: still running after %v", ErrAbandoned, c.stopTimeout)
		case sig := <-stops:
			// Managers repeat SIGTERM, but a second Ctrl-C is a person's.
			if sig == os.Interrupt {
				return fmt.Errorf("%w: interrupted again", ErrAbandoned)
			}
		}
	}
}

func (c config) reloadOn(ctx context.Context, n *notifier, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		done := n.reloading()
		if err := c.reload(ctx); err != nil && ctx.Err() == nil {
			c.log.Error("reload failed", "error", err)
		}
		done()
	}
}
