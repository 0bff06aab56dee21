package launchdsim

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// prelude turns a script's commands into questions for the simulator: words on
// descriptor 3, answered by an exit status on 4.
const prelude = `
_ask() { printf '%s\0' "$#" "$@" >&3; read -r _status <&4 || exit; return "$_status"; }
launchctl() { _ask launchctl "$@"; }
sleep() { _ask sleep "$@"; }
`

// conversation is a real shell that is running a script in virtual time.
type conversation struct {
	questions *bufio.Reader
	answers   *os.File
	pipes     []*os.File
}

// script runs text until its first sleep. The rest, which must be in the
// background, runs as virtual time passes.
func (s *Sim) script(ctx context.Context, text string, args []string) (driver.Output, error) {
	questions, asks, err := os.Pipe()
	if err != nil {
		return driver.Output{}, err
	}
	hears, answers, err := os.Pipe()
	if err != nil {
		return driver.Output{}, errors.Join(err, questions.Close(), asks.Close())
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", prelude + text}, args...)...)
	cmd.Env = []string{"PATH=/var/empty"} // it must reach no real command
	cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = &stderr, []*os.File{asks, hears}, time.Second
	err = errors.Join(cmd.Start(), asks.Close(), hears.Close())
	s.converse(&conversation{bufio.NewReader(questions), answers, []*os.File{questions, answers}})
	if err == nil {
		err = cmd.Wait()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return driver.Output{Code: exit.ExitCode(), Stderr: stderr.String()}, nil
	}
	return driver.Output{Stderr: stderr.String()}, err
}

// converse answers a script until it sleeps or ends.
func (s *Sim) converse(c *conversation) {
	for {
		words := c.next()
		if len(words) < 2 {
			for _, pipe := range c.pipes {
				_ = pipe.Close()
			}
			return
		}
		if words[0] == "sleep" {
			pause, _ := time.ParseDuration(words[1] + "s")
			s.after(pause, func() {
				c.answer(0)
				s.converse(c)
			})
			return
		}
		out, _ := s.launchctl(context.Background(), words[1:]) // with no deadline, it cannot fail
		c.answer(out.Code)
	}
}

// next gives nil when the script has ended.
func (c *conversation) next() []string {
	read := func() string {
		word, _ := c.questions.ReadString(0)
		return strings.TrimSuffix(word, "\x00")
	}
	count, _ := strconv.Atoi(read())
	var words []string
	for range count {
		words = append(words, read())
	}
	return words
}

// answer ignores a script that has gone; next then finds that out.
func (c *conversation) answer(status int) { _, _ = fmt.Fprintln(c.answers, status) }
