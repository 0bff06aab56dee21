package rcd

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/svckit/svckit/rcd/internal/rcconf"
	"github.com/svckit/svckit/svc/driver"
)

const (
	// parkedPrefix turns a line into a comment that keeps the flags of a disabled
	// base daemon, whose own line must say NO.
	parkedPrefix = "#svckit:"

	// borrowedNote marks flags that are in force only so that a disabled daemon
	// starts with them. If a run is killed then, the next one can tell.
	borrowedNote = " # svckit: for one start only"
)

// localConf edits rc.conf.local. Lines that it is not asked about keep their
// bytes and their order.
type localConf struct {
	file  driver.File
	lines []string         // with their newline; empty once dropped
	where map[string][]int // the lines for each key
	tail  string           // a last line without a newline, which rc ignores
}

func parseLocal(file driver.File) *localConf {
	c := &localConf{file: file, where: map[string][]int{}}
	for text := range strings.Lines(string(file.Data)) {
		if !strings.HasSuffix(text, "\n") {
			c.tail = text
			break
		}
		if line, ok := parseLocalLine(text); ok {
			c.where[line.Key] = append(c.where[line.Key], len(c.lines))
		}
		c.lines = append(c.lines, text)
	}
	return c
}

// parseLocalLine takes parkedPrefix to be part of a key.
func parseLocalLine(text string) (rcconf.Line, bool) {
	rest, parked := strings.CutPrefix(strings.TrimSuffix(text, "\n"), parkedPrefix)
	line, ok := rcconf.ParseLine(rest)
	if parked {
		line.Key = parkedPrefix + line.Key
	}
	return line, ok
}

// get gives the line that counts for key.
func (c *localConf) get(key string) (rcconf.Line, bool) {
	where := c.where[key]
	if len(where) == 0 {
		return rcconf.Line{Key: key}, false
	}
	return parseLocalLine(c.lines[where[len(where)-1]])
}

// put makes line the only one for its key: rcctl sorts the file, which would
// let another win.
func (c *localConf) put(line rcconf.Line) {
	at := len(c.lines)
	if where := c.where[line.Key]; len(where) > 0 {
		at = where[len(where)-1]
	} else {
		c.lines = append(c.lines, "")
	}
	c.drop(line.Key)
	c.lines[at], c.where[line.Key] = line.String()+"\n", []int{at}
}

// set changes a value, and keeps the comment after it.
func (c *localConf) set(key, value string) {
	line, found := c.get(key)
	if found && line.Value == value {
		return
	}
	if line.Value = value; value != strings.TrimSpace(value) {
		line.Quote = `"`
	}
	c.put(line)
}

// drop removes the lines for key.
func (c *localConf) drop(key string) {
	for _, at := range c.where[key] {
		c.lines[at] = ""
	}
	delete(c.where, key)
}

// reset gives key a value, with no line where that is what it has anyway. A line
// that carries a comment stays.
func (c *localConf) reset(key, value, fallback string) {
	if line, _ := c.get(key); value == fallback && !strings.Contains(line.Comment, "#") {
		c.drop(key)
	} else {
		c.set(key, value)
	}
}

func parkedKey(name string) string { return parkedPrefix + name + "_flags" }

func (c *localConf) parked(name string) string {
	line, _ := c.get(parkedKey(name))
	return line.Value
}

func (c *localConf) borrowed(name string) bool {
	line, _ := c.get(name + "_flags")
	return line.Comment == borrowedNote
}

func (c *localConf) bytes() []byte {
	return []byte(strings.Join(append(slices.Clone(c.lines), c.tail), ""))
}

// edit rewrites rc.conf.local once, if change changes it. Like rcctl, it removes
// a file that ends up empty.
func (b *Backend) edit(ctx context.Context, change func(*tree)) error {
	unlock, err := b.lock(ctx, "rcconf")
	if err != nil {
		return err
	}
	defer unlock()
	t := b.readTree()
	if change(t); t.err != nil {
		return t.err
	}
	file, content := t.local.file, t.local.bytes()
	if bytes.Equal(content, file.Data) {
		return nil
	}
	file.Data = content
	if file.Type == driver.Absent {
		file.Type, file.Mode = driver.Regular, 0o644
	} else if len(content) == 0 && file.Path == rcconf.Local {
		file.Type = driver.Absent
	}
	return b.files.Write([]driver.File{file})[0]
}
