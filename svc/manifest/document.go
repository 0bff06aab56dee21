package manifest

import (
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/svckit/svckit/svc/driver"
)

// document is a manifest as it is written. After changing these types, or the
// native settings, run "go test ./svc/manifest -update" for the schema.
type document struct {
	Schema   string           `yaml:"$schema"`
	Owner    string           `yaml:"owner"`
	Services ordered[service] `yaml:"services"`
	Salt     *saltSection     `yaml:"salt"`
}

func (d *document) validate() (key, problem string) {
	if d.Services == nil && d.Salt == nil {
		return "services", `the manifest has no services; it needs "services:" or "salt:"`
	}
	return "", ""
}

type service struct {
	State       string             `yaml:"state" oneof:"running stopped masked absent keep ignore"`
	Enabled     string             `yaml:"enabled" oneof:"true false keep"`
	IfInstalled bool               `yaml:"if_installed"`
	Unmask      bool               `yaml:"unmask"`
	Names       perBackend[string] `yaml:"names"`
	After       words              `yaml:"after"`
	Package     []requiredPackage  `yaml:"package"`

	definition
	Definitions perBackend[definition] `yaml:"definitions"`

	set
	Files     files          `yaml:"files"`
	RestartOn []hostPath     `yaml:"restart_on"`
	OnChange  string         `yaml:"on_change" oneof:"restart reload"`
	Check     command        `yaml:"check"`
	Ready     *probe         `yaml:"ready"`
	Settle    *time.Duration `yaml:"settle"`
}

func (*service) hasDefaults() {}

type definition struct {
	Exec         command              `yaml:"exec"`
	Args         words                `yaml:"args"`
	Description  *string              `yaml:"description"`
	User         string               `yaml:"user"`
	Group        string               `yaml:"group"`
	Dir          hostPath             `yaml:"dir"`
	Env          map[string]string    `yaml:"env"`
	EnvFile      hostPath             `yaml:"env_file"`
	Restart      driver.RestartPolicy `yaml:"restart" oneof:"on-failure always never"`
	RestartDelay time.Duration        `yaml:"restart_delay"`
	StopTimeout  time.Duration        `yaml:"stop_timeout"`
	OpenFiles    int                  `yaml:"open_files"`
	Reloadable   bool                 `yaml:"reloadable"`
	Native       *native              `yaml:"native"`
}

type native struct {
	Systemd driver.SystemdSettings `yaml:"systemd"`
	Launchd driver.LaunchdSettings `yaml:"launchd"`
	Rcd     driver.RcdSettings     `yaml:"rcd"`
}

// set holds the keys that make a service a template with instances.
type set struct {
	Instances     ids               `yaml:"instances"`
	InstancesFrom located[hostPath] `yaml:"instances_from"`
	Prune         string            `yaml:"prune" oneof:"true false all"`
	Batch         batch             `yaml:"batch"`
}

func (s *set) prunes() bool { return s.Prune == "true" || s.Prune == "all" }

func (s *set) validate() (key, problem string) {
	switch {
	case s.Instances != nil && s.InstancesFrom.value != nil:
		return "instances_from", "give instances or instances_from, not both"
	case s.prunes() && s.Instances == nil && s.InstancesFrom.value == nil:
		return "prune", "prune needs instances or instances_from; " + removeAllAdvice
	}
	return "", ""
}

const removeAllAdvice = `to remove every instance, write "instances: []"`

type probe struct {
	Exec    command       `yaml:"exec"`
	TCP     string        `yaml:"tcp"`
	HTTP    string        `yaml:"http"`
	Timeout time.Duration `yaml:"timeout"`
}

// files are by their absolute path.
type files ordered[file]

func (f *files) decode(d *decoder, n *yaml.Node) (err error) {
	if err := (*ordered[file])(f).decode(d, n); err != nil {
		return err
	}
	for i, entry := range *f {
		if (*f)[i].key, err = d.absolute(&yaml.Node{Line: entry.line}, entry.key); err != nil {
			return err
		}
	}
	return nil
}

type file struct {
	Content  *string  `yaml:"content"`
	Source   hostPath `yaml:"source"`
	Mode     mode     `yaml:"mode"`
	Owner    string   `yaml:"owner"`
	Group    string   `yaml:"group"`
	Instance string   `yaml:"instance"`
}

// validate keeps an entry that only sets a mode from emptying the file.
func (f *file) validate() (key, problem string) {
	switch {
	case f.Content == nil && f.Source == "":
		return "", `needs content or source; for an empty file, write content: ""`
	case f.Content != nil && f.Source != "":
		return "source", "give content or source, not both"
	}
	return "", ""
}
