package portable

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/svc/driver"
)

func FuzzScriptCarriesText(f *testing.F) {
	for _, text := range []string{"", "a  b", "*", `'"\`, "$(id) `id` $HOME", "\n# PROVIDE: x\n", "### BEGIN INIT INFO", "é\t%"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") || len(text) > 1000 {
			t.Skip()
		}
		s := newScript("/bin/sh", "app", driver.Definition{
			Exec: []string{"/bin/sh", "-c", `printf '%s|%s' "$1" "$TEXT"`, "sh", text},
			Env:  map[string]string{"TEXT": text},
		})
		// OpenRC and rc.subr expand the arguments without quotes, and then eval them.
		s.add(`command_args='-c "$svckit_launch"'`, `eval /bin/sh $command_args`)
		if strings.Count(s.String(), "\n#") != 1 || strings.Contains(s.String(), "##") {
			t.Errorf("text passes for a comment in\n%s", s)
		}
		if out, err := exec.Command(testenv.Tool(t, "sh"), "-c", s.String()).Output(); string(out) != text+"|"+text {
			t.Errorf("got %q, %v", out, err)
		}
	})
}
