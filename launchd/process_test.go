//go:build unix

package launchd

import (
	"os"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/svc/driver"
)

func TestRunsAreIdentifiedWithTheRealPs(t *testing.T) {
	testenv.Tool(t, "ps")
	statuses := []driver.Status{{PID: os.Getpid()}, {PID: 1}, {}}
	if err := New(Options{}).identifyRuns(t.Context(), statuses); err != nil {
		t.Fatal(err)
	}
	self, first, none := statuses[0], statuses[1], statuses[2]
	if !self.Self || self.Since.Before(first.Since) || !strings.Contains(self.RunID, "@") || first.Self || none.RunID != "" {
		t.Errorf("%+v", statuses)
	}
}
