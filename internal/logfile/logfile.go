// Package logfile reads the end of a log file and follows it.
package logfile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"syscall"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// MaxLine is the length at which a line is cut off, so that memory is bounded.
const MaxLine = 64 << 10

const (
	blockSize = 32 << 10
	pollEvery = 100 * time.Millisecond

	// recentSize is how many of the bytes last read are kept, to tell whether
	// they are still in the file.
	recentSize = 256
)

// errStopped says that the consumer left its loop.
var errStopped = errors.New("stopped")

// Lines yields the last opts.Lines lines of the file at path, as
// [driver.LogReader] describes. A file that does not exist has no lines yet.
// Following goes on through rotation and truncation.
func Lines(ctx context.Context, path string, opts driver.LogOptions) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		r := reader{path: path, block: make([]byte, blockSize), yield: yield}
		defer r.close()
		err := r.run(ctx, opts)
		if err != nil && !errors.Is(err, errStopped) && (!opts.Follow || ctx.Err() == nil) {
			yield("", err)
		}
	}
}

type reader struct {
	path  string
	yield func(string, error) bool
	block []byte

	file   *os.File // nil while there is none
	info   fs.FileInfo
	offset int64
	recent []byte // the bytes just before offset
	line   []byte // a line that has not ended yet
}

func (r *reader) run(ctx context.Context, opts driver.LogOptions) error {
	if err := r.open(); err != nil {
		return err
	}
	if r.file != nil {
		if err := r.skipToLast(ctx, opts.Lines); err != nil {
			return err
		}
		if err := r.readTo(ctx, r.info.Size()); err != nil {
			return err
		}
	}
	if !opts.Follow {
		return r.flush()
	}
	for {
		select {
		case <-ctx.Done():
			return r.flush()
		case <-time.After(pollEvery):
		}
		if err := r.catchUp(ctx); err != nil {
			return err
		}
	}
}

func (r *reader) open() error {
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	file, err := os.OpenFile(r.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	r.file, r.offset, r.recent = file, 0, nil
	if r.info, err = file.Stat(); err == nil && !r.info.Mode().IsRegular() {
		return driver.Errorf(driver.ErrUnsupported, "the output goes to %s, which is not a regular file", r.path)
	}
	return err
}

func (r *reader) close() {
	if r.file != nil {
		_ = r.file.Close()
		r.file = nil
	}
}

// skipToLast moves to the start of the last n lines.
func (r *reader) skipToLast(ctx context.Context, n int) error {
	start, err := r.findLast(ctx, n)
	if err != nil {
		return err
	}
	r.offset = start
	r.recent, err = r.before(min(start, recentSize))
	return err
}

func (r *reader) findLast(ctx context.Context, n int) (int64, error) {
	if n <= 0 {
		return r.info.Size(), nil
	}
	// The last byte belongs to the last line, newline or not.
	for end := r.info.Size() - 1; end > 0 && ctx.Err() == nil; {
		start := max(0, end-blockSize)
		size, err := r.file.ReadAt(r.block[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		for i := size - 1; i >= 0; i-- {
			if r.block[i] != '\n' {
				continue
			}
			if n--; n == 0 {
				return start + int64(i) + 1, nil
			}
		}
		end = start
	}
	return 0, ctx.Err()
}

// before gives what the file now has in the size bytes before the offset.
func (r *reader) before(size int64) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(r.file, r.offset-size, size))
}

// catchUp yields what was written since the last look.
func (r *reader) catchUp(ctx context.Context) error {
	if r.file != nil {
		// A daemon writes to a renamed file until it opens the new one.
		current, err := os.Stat(r.path)
		replaced := err == nil && !os.SameFile(current, r.info) && current.Size() > 0
		if err := r.readOn(ctx); err != nil || !replaced {
			return err
		}
		r.close()
		if err := r.flush(); err != nil {
			return err
		}
	}
	if err := r.open(); err != nil || r.file == nil {
		return err
	}
	return r.readOn(ctx)
}

// readOn reads to the end of the open file. The size alone would not show a
// truncation after which the file grew again.
func (r *reader) readOn(ctx context.Context) error {
	found, err := r.before(int64(len(r.recent)))
	if err != nil {
		return err
	}
	if !bytes.Equal(found, r.recent) {
		r.offset, r.recent = 0, nil
		if err := r.flush(); err != nil {
			return err
		}
	}
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	return r.readTo(ctx, info.Size())
}

func (r *reader) readTo(ctx context.Context, end int64) error {
	for r.offset < end {
		if err := ctx.Err(); err != nil {
			return err
		}
		size, readErr := r.file.ReadAt(r.block[:min(blockSize, end-r.offset)], r.offset)
		data := r.block[:size]
		r.offset += int64(size)
		r.recent = append(r.recent, data[max(0, size-recentSize):]...)
		r.recent = r.recent[max(0, len(r.recent)-recentSize):]
		if err := r.split(data); err != nil || errors.Is(readErr, io.EOF) {
			return err
		} else if readErr != nil {
			return readErr
		}
	}
	return nil
}

// split yields the lines that data completes.
func (r *reader) split(data []byte) error {
	for part := range bytes.Lines(data) {
		text, ended := bytes.CutSuffix(part, []byte("\n"))
		if len(r.line) == 0 {
			// A writer that keeps its offset across a truncation leaves a hole.
			text = bytes.TrimLeft(text, "\x00")
		}
		r.line = append(r.line, text[:min(len(text), MaxLine-len(r.line))]...)
		if !ended {
			break
		}
		if err := r.emit(); err != nil {
			return err
		}
	}
	return nil
}

// flush yields a line that will never get its newline.
func (r *reader) flush() error {
	if len(r.line) == 0 {
		return nil
	}
	return r.emit()
}

func (r *reader) emit() error {
	line := string(bytes.TrimSuffix(r.line, []byte("\r")))
	r.line = r.line[:0]
	if !r.yield(line, nil) {
		return errStopped
	}
	return nil
}
