// Hello-daemon is a program that installs itself as a service.
//
//	hello-daemon                     run, in a terminal or under a manager
//	hello-daemon install [--user]    install it, or upgrade it to this binary
//	hello-daemon uninstall [--user]
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"

	"github.com/svckit/svckit/backends"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/daemon"
)

func main() {
	args := os.Args[1:]
	user := len(args) == 2 && args[1] == "--user"
	if len(args) == 0 {
		slog.SetDefault(slog.New(daemon.NewHandler(nil)))
		daemon.Main(serve, daemon.OnReload(reload))
	} else if args[0] != "install" && args[0] != "uninstall" || len(args) > 1 && !user {
		fmt.Fprintln(os.Stderr, "usage: hello-daemon [install|uninstall [--user]]")
		os.Exit(64)
	} else if err := manage(context.Background(), args[0], user || os.Geteuid() > 0); err != nil {
		fmt.Fprintln(os.Stderr, "hello-daemon:", err)
		os.Exit(1)
	}
}

func serve(ctx context.Context) error {
	slog.Info("hello")
	daemon.Ready(ctx)
	<-ctx.Done()
	slog.Info("goodbye")
	return nil
}

func reload(context.Context) error {
	slog.Info("reloaded")
	return nil
}

func manage(ctx context.Context, verb string, user bool) error {
	var opts []backends.Option
	if user {
		opts = append(opts, backends.User())
	}
	m, err := backends.Open(ctx, opts...)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }()
	report, err := apply(ctx, m, verb)
	for _, result := range report.Services {
		fmt.Println(result.Name, "is", result.Status.State, result.Actions)
	}
	return err
}

func apply(ctx context.Context, m *svc.Manager, verb string) (svc.Report, error) {
	spec, err := daemon.Spec("hello-daemon")
	if err != nil {
		return svc.Report{}, err
	}
	spec.Description = "Says hello"
	spec.Reloadable = runtime.GOOS != "windows" // which has no SIGHUP
	if verb == "uninstall" {
		return m.Remove(ctx, spec)
	}
	return m.Ensure(ctx, spec)
}
