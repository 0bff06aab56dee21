package portable

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/svckit/svckit/svc/driver"
)

// scm is the service control manager of Windows. Its definitions are in the
// registry, so the rendered file describes one, and a refresh carries it over.
type scm struct{ machine }

const descriptionExt = ".json"

// description is the content of that file.
type description struct {
	Comment      string            `json:"comment"`
	Description  string            `json:"description,omitempty"`
	Exec         []string          `json:"exec"`
	User         string            `json:"user,omitempty"`
	Env          map[string]string `json:"env,omitempty"`
	RestartDelay time.Duration     `json:"restart_delay_ns,omitempty"` // zero for no restart
}

// dir lies where only administrators can write, unlike ProgramData.
func (scm) dir() string {
	return filepath.Join(cmp.Or(os.Getenv("ProgramFiles"), "/Program Files"), "svckit", "services")
}

func (s scm) path(id string) string { return filepath.Join(s.dir(), id+descriptionExt) }

func (scm) features() []feature {
	return []feature{user, env, restartDelay, restartFailed, restartNever}
}

func (s scm) define(id string, def driver.Definition) (driver.File, error) {
	d := description{Comment: markLine, Description: def.Description, Exec: def.Exec, User: def.User, Env: def.Env}
	if def.Restart != driver.RestartNever {
		d.RestartDelay = cmp.Or(def.RestartDelay, time.Second)
	}
	data, err := json.MarshalIndent(d, "", "  ")
	return driver.File{Path: s.path(id), Data: append(data, '\n'), Mode: 0o644}, err
}

func (scm) queueRestart(status driver.Status) []string {
	restart := "Start-Sleep 1; Restart-Service -Force -Name ''" + status.ID + "''"
	return []string{"powershell", "-NoProfile", "-Command",
		"Start-Process powershell -WindowStyle Hidden -ArgumentList '-NoProfile -Command " + restart + "'"}
}
