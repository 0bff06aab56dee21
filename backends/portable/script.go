package portable

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/svckit/svckit/internal/shell"
	"github.com/svckit/svckit/svc/driver"
)

const (
	markLine       = driver.Mark + ". Changes will be overwritten."
	reloadableLine = "# reloadable"

	defaultStopTimeout = 10 * time.Second
)

// launcher is the shell command that becomes the service's process. Scripts keep
// it in one variable, which survives the eval that their frameworks apply.
func launcher(def driver.Definition) string {
	steps := []string{"cd " + shell.Quote(cmp.Or(def.Dir, "/"))}
	if def.OpenFiles > 0 {
		steps = append(steps, fmt.Sprintf("ulimit -n %d", def.OpenFiles))
	}
	argv := def.Exec
	if def.EnvFile != "" {
		argv = shell.WithEnvFile(def.EnvFile, argv)
	}
	for _, name := range slices.Sorted(maps.Keys(def.Env)) {
		// Shells evaluate what is assigned to their numeric variables.
		steps = append(steps, "unset -v "+shell.Quote(name), "export "+shell.Quote(name+"="+def.Env[name]))
	}
	return strings.Join(append(steps, "exec "+shell.Join(argv)), " && ")
}

// script builds an init script.
type script struct{ strings.Builder }

// newScript begins with the comment lines that the manager reads.
func newScript(interpreter, id string, def driver.Definition, header ...string) *script {
	s := new(script)
	s.add("#!"+interpreter, "# "+markLine)
	s.add(header...)
	if def.Reloadable {
		s.add(reloadableLine)
	}
	s.add("", "svckit_nl='\n'")
	s.set("svckit_launch", launcher(def))
	s.set("svckit_log", logPath(id))
	return s
}

func (s *script) add(lines ...string) {
	for _, line := range lines {
		s.WriteString(line + "\n")
	}
}

// set assigns a variable. Managers search scripts for comments such as "### BEGIN
// INIT INFO" and act on them, so text never starts a line or shows two "#".
func (s *script) set(name, value string) {
	quoted := strings.NewReplacer("\n", `'"$svckit_nl"'`, "#", "#''").Replace(shell.Quote(value))
	s.add(name + "=" + quoted)
}

func (s *script) file(path string) driver.File {
	return driver.File{Path: path, Data: []byte(s.String()), Mode: 0o755}
}

func stopSeconds(def driver.Definition) int {
	return seconds(cmp.Or(def.StopTimeout, defaultStopTimeout))
}

// checkAccount refuses a name that the manager's eval would split or expand.
func checkAccount(def driver.Definition) error {
	for _, name := range []string{def.User, def.Group} {
		if strings.Trim(name, alphanumeric+"-_.@") != "" || strings.HasPrefix(name, "-") {
			return driver.Errorf(driver.ErrInvalid, "an init script cannot carry the account name %q; give its number", name)
		}
	}
	return nil
}
