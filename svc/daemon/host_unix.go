//go:build unix

package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"log/syslog"
	"os"

	"github.com/coreos/go-systemd/v22/journal"
)

// underManager has nothing to add on Unix, where managers speak in signals.
func underManager(ctx context.Context, run func(context.Context) error) error { return run(ctx) }

// systemLog gives nil where standard error is a plain place for text.
func systemLog() writeLine {
	if inJournal, _ := journal.StderrIsJournalStream(); inJournal {
		return func(level slog.Level, line string) error {
			priority := byLevel(level, journal.PriDebug, journal.PriInfo, journal.PriWarning, journal.PriErr)
			_, err := fmt.Fprintf(os.Stderr, "<%d>%s", priority, line)
			return err
		}
	}
	stderr, _ := os.Stderr.Stat()
	if null, _ := os.Stat(os.DevNull); !os.SameFile(stderr, null) {
		return nil
	}
	log, err := syslog.New(syslog.LOG_DAEMON, programName())
	if err != nil {
		return nil
	}
	return func(level slog.Level, line string) error {
		return byLevel(level, log.Debug, log.Info, log.Warning, log.Err)(line)
	}
}
