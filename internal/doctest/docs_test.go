// Package doctest holds the manual to the code.
package doctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/manifest"
)

const (
	root   = "../.."
	module = "github.com/svckit/svckit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

// each calls found for the first group of every match in every page.
func each(t *testing.T, pattern string, found func(page, match string)) {
	t.Helper()
	top, _ := filepath.Glob(root + "/*.md")
	docs, _ := filepath.Glob(root + "/docs/*.md")
	matches := 0
	for _, page := range append(top, docs...) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, page), -1) {
			found(page, match[1])
			matches++
		}
	}
	if matches == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
}

// Each snippet is a package in a module of its own, as it would be for a reader.
func TestGoSnippetsCompileAndPass(t *testing.T) {
	checkout, err := filepath.Abs(root)
	must(t, err)
	dir, count := t.TempDir(), 0
	goMod := strings.Replace(read(t, root+"/go.mod"), module, "example.com/reader", 1)
	write(t, dir+"/go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", goMod, module, checkout))
	write(t, dir+"/go.sum", read(t, root+"/go.sum"))
	each(t, "(?s)```go\n(.*?)```", func(page, code string) {
		name := "snippet.go"
		if strings.Contains(code, "\nfunc Test") || strings.Contains(code, "\nfunc Example") {
			name = "snippet_test.go"
		}
		count++
		write(t, filepath.Join(dir, fmt.Sprint(strings.TrimSuffix(filepath.Base(page), ".md"), count), name), code)
	})
	for _, verb := range []string{"vet", "test"} {
		cmd := exec.CommandContext(t.Context(), "go", verb, "./...")
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("go %s: %v\n%s", verb, err, out)
		}
	}
}

func TestManifestSnippetsAreValid(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/ids.txt", "one\n")
	each(t, "(?s)```yaml\n(.*?)```", func(page, text string) {
		if !regexp.MustCompile(`(?m)^(services|salt):\n`).MatchString(text) || strings.Contains(text, "cmd.run") {
			return
		}
		loaded, err := manifest.Read(strings.NewReader(text), manifest.Options{Name: page, Dir: dir})
		if err == nil {
			_, err = svc.New(fake.New()).Render(loaded.Specs...)
		}
		if err != nil {
			t.Errorf("%s: %v", page, err)
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	each(t, `\]\(([^):]+)\)`, func(page, link string) {
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = filepath.Join(filepath.Dir(page), file)
		}
		if _, err := os.Stat(target); err != nil {
			t.Errorf("%s: %v", page, err)
		} else if heading := "# " + strings.ReplaceAll(anchor, "-", " ") + "\n"; anchor != "" &&
			!strings.Contains(strings.ReplaceAll(strings.ToLower(read(t, target)), "-", " "), heading) {
			t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
		}
	})
}
