package process

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/svckit/svckit/internal/proc"
	"github.com/svckit/svckit/svc/driver"
)

// run is one process of a service, and one line of its run file.
//
// The file exists from a start until a stop. It has two runs while a restart is
// queued. An exit is appended as a copy of its run's line, so that a late one
// cannot replace the record of a newer process. A line without a pid announces a
// start: if it is the last, the starter was killed before it could say more.
type run struct {
	proc.ID
	Boot  string       `json:"boot"`
	Since time.Time    `json:"since,omitzero"`
	Exit  *driver.Exit `json:"exit,omitempty"`
}

// readRuns gives the runs of this boot, oldest first, and whether a start was
// left unfinished. The file is not synced, since no process outlives a crash of
// the machine; what such a crash leaves of it is skipped.
func readRuns(path, boot string) (runs []run, unfinished bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	runs, unfinished = parseRuns(data, boot)
	return runs, unfinished, err
}

func parseRuns(data []byte, boot string) (runs []run, unfinished bool) {
	unfinished = true
	for line := range bytes.Lines(data) {
		var r run
		switch {
		case json.Unmarshal(line, &r) != nil:
		case r.Boot != boot:
			unfinished = false
		case r.PID <= 1:
			unfinished = true
		case r.Exit == nil:
			runs, unfinished = append(runs, r), false
		default:
			if i := slices.IndexFunc(runs, func(known run) bool { return known.ID == r.ID }); i >= 0 {
				runs[i].Exit = r.Exit
			}
		}
	}
	return runs, unfinished
}

// createRuns replaces the file. Everyone may read it, as a status needs no root.
func createRuns(path string, runs ...run) error { return writeRuns(path, os.O_CREATE|os.O_TRUNC, runs) }

// appendRun adds to the file, and never brings back one that was removed.
func appendRun(path string, r run) error { return writeRuns(path, 0, []run{r}) }

func writeRuns(path string, flags int, runs []run) error {
	var lines bytes.Buffer
	for _, r := range runs {
		if err := json.NewEncoder(&lines).Encode(r); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|flags, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(lines.Bytes())
	return errors.Join(err, file.Close())
}
