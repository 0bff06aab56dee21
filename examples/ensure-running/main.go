// Command ensure-running makes this host's services be what its arguments or a
// manifest say. It is a thin shell over package svc, and is also an Ansible
// module. See docs/command.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

// The exit statuses.
const (
	exitOK         = 0
	exitFailed     = 1
	exitChanged    = 2 // with --detailed-exitcodes
	exitNotRunning = 3 // from status
	exitUsage      = 64
)

func main() {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	if isAnsibleModule(os.Args) {
		os.Exit(a.runModule(os.Args[1]))
	}
	os.Exit(a.run(os.Args[1:]))
}

// app is one run of the command.
type app struct {
	options
	stdin          io.Reader
	stdout, stderr io.Writer

	accepted bool   // the command line has been parsed
	opened   string // the backend in use
	exit     int    // the status of a run that ends without an error
}

func (a *app) run(args []string) int {
	root := a.commands()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return a.exit
	}
	if !a.accepted {
		err = usagef("%w\nSee '%s --help'.", err, cmd.CommandPath())
	}
	a.complain(err)
	if a.json {
		_ = writeJSON(a.stdout, newJSONReport(outcome{Report: a.emptyReport(), err: err}))
	}
	if errors.Is(err, svc.ErrInvalid) {
		return exitUsage
	}
	return exitFailed
}

func (a *app) complain(err error) {
	_, _ = fmt.Fprintln(a.stderr, "ensure-running:", printableLines(err.Error()))
}

// usagef describes a request that is refused before anything is done.
func usagef(format string, args ...any) error {
	return driver.Errorf(svc.ErrInvalid, format, args...)
}

// interruptible gives a context that ends on Ctrl-C, SIGTERM or one of also.
// From here until it exits, the process also survives a hangup and a closed
// pipe: it may be halfway through a change, or have a report to print.
func interruptible(also ...os.Signal) context.Context {
	// Ignoring them instead would be inherited by the daemons that we start.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)

	ctx, stop := signal.NotifyContext(context.Background(), append(also, os.Interrupt, syscall.SIGTERM)...)
	// A later signal kills. One that comes at once is the same request again,
	// passed on by a wrapper such as timeout(1).
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx
}
