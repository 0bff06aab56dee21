package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/svckit/svckit/internal/suggest"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/manifest"
)

// request is the services that a command is about.
type request struct {
	specs    []svc.Spec
	manifest *manifest.Manifest // nil for names
	file     bool               // the manifest can be read again
}

// locate puts the manifest's line on a refusal.
func (r request) locate(err error) error {
	if r.manifest == nil {
		return err
	}
	return r.manifest.Locate(err)
}

func manifestExtensions() []string { return []string{"yaml", "yml", "json"} }

func (a *app) load(path string) (request, error) {
	if path == "-" {
		return a.requestFor(manifest.Read(a.stdin, manifest.Options{Name: "standard input", Dir: "."}))
	}
	req, err := a.requestFor(manifest.Load(path))
	req.file = true
	return req, err
}

func (a *app) requestFor(m *manifest.Manifest, err error) (request, error) {
	if err != nil {
		return request{}, err
	}
	return request{specs: a.override(m.Specs), manifest: m}, nil
}

// named makes a request of names. A file among them is referred to fileCommand.
func (a *app) named(names []string, fileCommand string) (request, error) {
	var specs []svc.Spec
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if looksLikeFile(name) {
			return request{}, usagef("%q looks like a file, not a service; for a manifest, run 'ensure-running %s %s'",
				name, fileCommand, name)
		}
		if seen[name] {
			continue
		}
		spec := svc.Spec{Name: name, IfInstalled: a.ifInstalled}
		if a.stopped {
			spec.State = svc.Stopped
		}
		specs, seen[name] = append(specs, spec), true
	}
	return request{specs: a.override(specs)}, nil
}

func looksLikeFile(name string) bool {
	template, _, _ := strings.Cut(name, "@") // an instance's id may be anything
	extension := strings.TrimPrefix(strings.ToLower(filepath.Ext(template)), ".")
	return name == "-" || strings.ContainsAny(template, `/`+string(filepath.Separator)) ||
		slices.Contains(manifestExtensions(), extension)
}

// refuseMistypedCommand keeps "stauts nginx" and "stop nginx" from starting
// nginx. A service that is really called "logd" or "stop" still passes.
func (a *app) refuseMistypedCommand(root *cobra.Command, word string) error {
	advice := adviceFor(root, word)
	if advice == "" || a.stopped || a.ifInstalled {
		return nil
	}
	ctx := context.Background()
	return a.withManager(ctx, func(m *svc.Manager) error {
		if !isMissing(ctx, m, word) {
			return nil
		}
		return usagef("%q is neither a command nor an installed service; %s", word, advice)
	})
}

// isMissing reports whether a service is known not to be installed.
func isMissing(ctx context.Context, m *svc.Manager, name string) bool {
	status, _ := m.Service(name).Status(ctx)
	return status.State == svc.NotInstalled
}

func adviceFor(root *cobra.Command, word string) string {
	switch word {
	case "start", "enable":
		return "to start and enable a service, run 'ensure-running NAME'"
	case "stop", "disable":
		return "to stop and disable a service, run 'ensure-running --stopped NAME'"
	case "restart", "reload":
		return "a service restarts when its manifest or files change; see 'ensure-running apply --help'"
	case "plan", "diff", "check", "validate":
		return "to see what would change, run 'ensure-running apply --dry-run FILE'"
	case "version":
		return "did you mean 'ensure-running --version'?"
	}
	var commands []string
	for _, cmd := range root.Commands() {
		commands = append(commands, cmd.Name())
	}
	if nearest := suggest.Nearest(word, commands); nearest != "" {
		return "did you mean 'ensure-running " + nearest + "'?"
	}
	return ""
}
