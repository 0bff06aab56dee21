package svc_test

import (
	"flag"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/driver"
)

var freeze = flag.String("freeze", "", "a new folder in which TestStoredStateStillOpens saves today's state")

// The folders under testdata hold what each format version stored when a run was
// killed in a bad rollout. They never change: a new version gets a new folder.
func TestStoredStateStillOpens(t *testing.T) {
	const stateDir = "/var/lib/svckit/fake/"
	spec := func(config string) svc.Spec {
		spec := workers(2, config)
		spec.Files[0].Mode, spec.Prune = 0o600, svc.PruneOwned
		return spec
	}
	w := newWorld()
	b := bench{t, w.b, svc.New(w.b)}
	b.Add("work")
	b.crashOnBad("work")
	b.WriteFile(configPath, "original")
	b.ensure(spec("good"))
	for point := 0; b.content(configPath) != "bad"; point++ {
		w.killAt(point, func() { _, _ = w.manager().Ensure(t.Context(), spec("bad")) })
	}

	for _, file := range b.Files() {
		if !strings.HasPrefix(file, stateDir) {
			continue
		}
		if *freeze != "" {
			if err := os.WriteFile(path.Join(*freeze, path.Base(file)), b.file(file).Data, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		b.put(driver.File{Path: file, Type: driver.Absent})
	}
	stored, err := os.ReadDir("testdata/state-v1")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range stored {
		data, err := os.ReadFile("testdata/state-v1/" + entry.Name())
		if err != nil {
			t.Fatal(err)
		}
		b.put(driver.File{Path: stateDir + entry.Name(), Data: data, Mode: 0o600})
	}

	before := b.pids()
	_, err = b.Ensure(t.Context(), spec("bad"))
	b.wantError(err, "work@1")
	b.want(fmt.Sprint(changedPIDs(before, b.pids()), b.content(configPath)), "[work@1]good")
	b.want(b.ensure(spec("good")), "work@1[] work@2[]")
	report, err := b.Remove(t.Context(), spec("good"))
	b.want(fmt.Sprint(summary(report), err, b.content(configPath)), "work@1[stop remove] work@2[stop remove]<nil>original")
}
