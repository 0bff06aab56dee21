package systemd

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/svckit/svckit/svc/driver"
)

var seeds = []string{"a", "edge-1", ".a/b c", `a\x20b`, "é\n[Install]\nAlias=x", `100% "$x" \`, "\r", "{instance}", "_2d"}

func FuzzNamesLeadBackToTheirIDs(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		for _, s := range []spelling{escaped, ours} {
			if name := s.encode(id); !madeOf(name, plainPunctuation+`\`) || s.decode(name) != id {
				t.Errorf("%q becomes %q and then %q", id, name, s.decode(name))
			}
		}
		if path := unitPath(id); id != "" && (!path.IsValid() || hexUnescape(string(path[len(unitPathPrefix):]), "_") != id) {
			t.Errorf("%q has the path %q", id, path)
		}
	})
}

// A quoted word is also a Go string, once its specifiers are expanded.
func FuzzWordsSurviveQuoting(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		q := quoter{instance: "id", shared: true}
		quoted := q.word("it", text)
		got, err := strconv.Unquote(quoted)
		if got = strings.NewReplacer("%%", "%", "%i", "id").Replace(got); err != nil || got != q.expand(text) {
			t.Errorf("%q becomes %s and then %q, %v", text, quoted, got, err)
		}
	})
}

func FuzzTextAddsNoSetting(f *testing.F) {
	for field := range 6 {
		for _, seed := range seeds {
			f.Add(field, seed, "x")
			f.Add(field, "a{instance}", seed)
		}
	}
	keys := func(field int, text, id string) (keys []string, err error) {
		d := driver.Definition{Exec: []string{"/a"}}
		switch field {
		case 0:
			d.Exec = append(d.Exec, text)
		case 1:
			d.Description = text
		case 2:
			d.Dir = "/" + text
		case 3:
			d.Env = map[string]string{"A": text}
		case 4:
			d.Native.Systemd = driver.SystemdSettings{"Service": {"ExecStop": {text}}}
		default:
			d.Native.Systemd = driver.SystemdSettings{"Unit": {"Documentation": {text}}}
		}
		r := renderer{tree: &tree{layout: systemLayout("")}}
		files, err := r.files("a@b.service", driver.Unit{Name: "a", Instance: id, Definition: d})
		for _, file := range files {
			// systemd also ends a line at a carriage return.
			for _, line := range parseUnitFile(strings.ReplaceAll(string(file.Data), "\r", "\n")) {
				keys = append(keys, line.section+"."+line.key)
			}
		}
		return keys, err
	}
	f.Fuzz(func(t *testing.T, field int, text, id string) {
		if text == "" || id == "" || !utf8.ValidString(text) || !utf8.ValidString(id) {
			t.Skip()
		}
		want, _ := keys(field, "x", "x")
		if got, err := keys(field, text, id); err == nil && !slices.Equal(got, want) {
			t.Errorf("got the settings %q, want %q", got, want)
		}
	})
}

func FuzzParsedSettingsAreSingleLines(f *testing.F) {
	f.Add("\ufeff[Unit]\r\nA = 1 \\\n# note\n 2\n;x\nB=\\\\\nC\n[Service]\nA=\\")
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range parseUnitFile(text).effective() {
			if line.value == "" || strings.Contains(line.section+line.key+line.value, "\n") || strings.Trim(line.value, blank) != line.value {
				t.Errorf("got %q", line)
			}
		}
	})
}

func TestParseUnitFile(t *testing.T) {
	got := parseUnitFile("\ufeff[Unit]\r\nA = 1 \\\n# note\n2\n;B=x\nB=\\\\\nC\n[Service]\nA=1\nA=\nA=a=b").effective()
	if want := (settings{{"Unit", "A", "1  2"}, {"Unit", "B", `\\`}, {"Service", "A", "a=b"}}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
