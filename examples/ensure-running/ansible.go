package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc/manifest"
)

// isAnsibleModule recognizes how Ansible runs a binary module: under a name of
// its making, with a file of JSON arguments.
func isAnsibleModule(args []string) bool {
	return len(args) == 2 && strings.HasPrefix(filepath.Base(args[0]), "AnsiballZ_")
}

// task holds the arguments of a task that are neither flags nor the manifest's.
type task struct {
	Check bool `json:"_ansible_check_mode"`
	Diff  bool `json:"_ansible_diff"`

	Remove yesNo `json:"remove"`
	// Manifest is one as text, which Ansible's reading of YAML cannot change.
	Manifest *string `json:"manifest"`
}

// yesNo is a boolean that may come as text, as it does from "-e remove=yes".
type yesNo bool

func (y *yesNo) UnmarshalJSON(data []byte) error {
	if yaml.Unmarshal([]byte(strings.Trim(string(data), `"`)), (*bool)(y)) != nil {
		return fmt.Errorf("remove is true or false, not %s", data)
	}
	return nil
}

type moduleResult struct {
	jsonReport
	Msg  string       `json:"msg"`
	Diff []moduleDiff `json:"diff,omitempty"`
}

type moduleDiff struct {
	Prepared string `json:"prepared"`
}

func (a *app) runModule(argsFile string) int {
	a.json = true
	var t task
	result, err := a.performTask(argsFile, &t)
	if err != nil {
		result = outcome{Report: a.emptyReport(), err: err}
	}
	reply := moduleResult{jsonReport: newJSONReport(result)}
	reply.Msg = reply.Comment
	if t.Diff && result.Changed() {
		text := textReport{outcome: result, diffs: true}
		reply.Diff = []moduleDiff{{text.String()}}
	}
	// Ansible logs results, and shows content only when asked with --diff.
	for _, service := range reply.Services {
		for i := range service.Files {
			service.Files[i].Diff = ""
		}
	}
	if err := writeJSON(a.stdout, reply); err != nil || reply.Failed {
		return exitFailed
	}
	return exitOK
}

func (a *app) performTask(argsFile string, t *task) (outcome, error) {
	args, err := readTask(argsFile, t)
	if err != nil {
		return outcome{}, usagef("read the task's arguments: %w", err)
	}
	a.dryRun = t.Check
	if err := a.takeFlags(args); err != nil {
		return outcome{}, err
	}
	req, err := a.requestFor(taskManifest(t, args))
	if err != nil {
		return outcome{}, err
	}
	if t.Remove {
		return a.perform(req, a.removeOp())
	}
	return a.perform(req, a.ensureOp())
}

// readTask fills in t and gives the other arguments.
func readTask(path string, t *task) (map[string]json.RawMessage, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, manifest.MaxSize+1))
	if err != nil {
		return nil, err
	} else if len(data) > manifest.MaxSize {
		return nil, usagef("larger than the limit of %d MiB", manifest.MaxSize>>20)
	}
	var args map[string]json.RawMessage
	if err := json.Unmarshal(data, &args); err != nil {
		return nil, err
	}
	for key := range args {
		if strings.HasPrefix(key, "_ansible_") || key == "remove" || key == "manifest" {
			delete(args, key)
		}
	}
	return args, json.Unmarshal(data, t)
}

// takeFlags moves arguments such as state_dir to the flags of the same name.
func (a *app) takeFlags(args map[string]json.RawMessage) error {
	flags := pflag.NewFlagSet("task", pflag.ContinueOnError)
	a.addHostFlags(flags)
	for key, raw := range args {
		flag := flags.Lookup(strings.ReplaceAll(key, "_", "-"))
		if flag == nil {
			continue
		}
		value := string(raw) // stays so unless it is a string
		_ = json.Unmarshal(raw, &value)
		if string(raw) == "null" {
			return usagef("%s has no value; give one or leave it out", key)
		}
		if err := flag.Value.Set(value); err != nil {
			return usagef("%s: %w", key, err)
		}
		delete(args, key)
	}
	return nil
}

func taskManifest(t *task, args map[string]json.RawMessage) (*manifest.Manifest, error) {
	if t.Manifest != nil {
		for key := range args {
			return nil, usagef("%q does not go with manifest, which holds the whole manifest", key)
		}
		return manifest.Read(strings.NewReader(*t.Manifest), manifest.Options{Name: "manifest"})
	}
	data, err := json.Marshal(args)
	if err != nil {
		return nil, err
	}
	return manifest.Read(bytes.NewReader(data), manifest.Options{Name: "task", Converted: true})
}
