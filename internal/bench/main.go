//go:build linux

// Command bench times svckit beside its peers, in a throwaway systemd, and
// prints the tables of docs/performance.md. Run it as root, in the checkout:
//
//	go run ./internal/bench
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/svckit/svckit/internal/systemdtest"
)

var (
	quick  = flag.Bool("quick", false, "use tiny sizes, only to show that it runs")
	only   = flag.String("only", "peers,cold,features,watch", "the tables to make")
	inside = flag.String("inside", "", "make this table; the program sets it for itself in each box")
	binary = flag.String("binary", "", "the ensure-running to time; the default builds one")
)

var tables = map[string]func(){"peers": peers, "cold": cold, "features": features, "watch": watch}

func main() {
	log.SetFlags(0)
	if flag.Parse(); *inside != "" {
		tables[*inside]()
	} else if err := inBoxes(); err != nil {
		log.Fatal(err)
	}
}

// inBoxes makes each table in a systemd of its own.
func inBoxes() error {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if *binary == "" {
		*binary = filepath.Join(dir, "ensure-running")
		build := exec.Command("go", "build", "-o", *binary, "github.com/svckit/svckit/examples/ensure-running")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return err
		}
	}
	for name := range strings.SplitSeq(*only, ",") {
		if tables[name] == nil {
			return fmt.Errorf("there is no table %q", name)
		}
		if err := inBox(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func inBox(table string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	box, err := systemdtest.Boot(context.Background())
	if err != nil {
		return err
	}
	defer func() { _ = box.Close() }()
	cmd := box.Command(context.Background(), self, "-inside", table, "-binary", *binary, fmt.Sprint("-quick=", *quick))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
