package daemon

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// NewHandler gives a text handler that suits where the program runs. opts may
// be nil.
//
//   - Under systemd, lines carry their priority and leave the time to the journal.
//   - A Windows service writes to the event log, under its executable's name.
//   - Where standard error is /dev/null, as rc.d may leave it, lines go to syslog.
//   - Otherwise, in a terminal or a log file, they go to standard error.
func NewHandler(opts *slog.HandlerOptions) slog.Handler {
	write := systemLog()
	if write == nil {
		return slog.NewTextHandler(os.Stderr, opts)
	}
	sink := &sink{write: write}
	return leveled{slog.NewTextHandler(sink, opts), sink}
}

// writeLine gives a line to a log that keeps levels and times itself.
type writeLine func(level slog.Level, line string) error

// sink passes on what a text handler writes, with the level of its record.
type sink struct {
	mu    sync.Mutex
	level slog.Level
	write writeLine
}

func (s *sink) Write(line []byte) (int, error) { return len(line), s.write(s.level, string(line)) }

type leveled struct {
	slog.Handler
	sink *sink
}

func (h leveled) Handle(ctx context.Context, record slog.Record) error {
	h.sink.mu.Lock()
	defer h.sink.mu.Unlock()
	h.sink.level, record.Time = record.Level, time.Time{}
	return h.Handler.Handle(ctx, record)
}

func (h leveled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return leveled{h.Handler.WithAttrs(attrs), h.sink}
}

func (h leveled) WithGroup(name string) slog.Handler {
	return leveled{h.Handler.WithGroup(name), h.sink}
}

// byLevel picks one of four things for a level.
func byLevel[T any](level slog.Level, debug, info, warn, failure T) T {
	switch {
	case level < slog.LevelInfo:
		return debug
	case level < slog.LevelWarn:
		return info
	case level < slog.LevelError:
		return warn
	}
	return failure
}

func programName() string { return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") }
