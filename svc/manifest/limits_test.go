package manifest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/svckit/svckit/svc"
	"github.com/svckit/svckit/svc/manifest"
)

// numbered repeats format with the numbers from 0.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// bomb nests aliases so that the last would come to a billion values.
func bomb(open, end string) string {
	text := "x-0: &a0 {user: a}\n"
	for i := range 9 {
		text += fmt.Sprintf("x-%d: &a%[1]d %s%s%s\n", i+1, open, strings.Repeat(fmt.Sprintf("*a%d,", i), 10), end)
	}
	return text + "services: {w: *a9}"
}

func TestLimits(t *testing.T) {
	const set = "services:\n  w:\n    instances:\n"
	half := "x-ids: &ids\n" + numbered("- a%d\n", svc.MaxServices/2)
	for name, c := range map[string]struct{ text, want string }{
		"size":           {strings.Repeat(" ", manifest.MaxSize+1), "limit of 16 MiB"},
		"tiny items":     {set + "      [" + strings.Repeat("a,", 1<<20) + "]", ":4: more than the limit of 300000 keys"},
		"directives":     {numbered("%%TAG !a%d! b\n", 1000), "more than the limit"},
		"ids":            {set + numbered("    - a%d\n", svc.MaxServices+1), "limit of 100000 items"},
		"ids of all":     {half + "services:\n  a: {instances: *ids}\n  b: {instances: *ids}\n  c:", "limit of 100000 services"},
		"alias bomb":     {bomb("[", "]"), "aliases expand beyond"},
		"merge bomb":     {bomb("{<<: [", "]}"), "aliases expand beyond"},
		"long alias":     {"x-a: &a " + strings.Repeat("a", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 100) + "]", "aliases expand beyond"},
		"circular alias": {"services: &a {w: {<<: *a}}", "an alias contains itself"},
		"deep JSON":      {strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nested beyond"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(c.text)
			refused(t, err, c.want)
		})
	}

	_, err := manifest.Read(rand.NewChaCha8([32]byte{}), manifest.Options{Name: "endless"})
	refused(t, err, "endless: larger than the limit")
	_, err = loadIDs(t, numbered("a%d\n", svc.MaxServices+1), "")
	refused(t, err, "ids:100001: more than the limit")
	equal(t, len(mustRead(t, set+numbered("    - 00:1b:a-%d\n", svc.MaxServices))[0].Instances), svc.MaxServices)
}

func FuzzRead(f *testing.F) {
	everything, err := os.ReadFile("testdata/everything.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(strings.Replace(string(everything), "instances_from", "instances", 1))
	f.Add(`{"services": {"w": {"instances": ["a", 1.10], "prune": true}}}`)
	f.Add("x-a: &a {user: a}\nservices: {w: {<<: *a}}\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		// This key would open whatever file the fuzzer names.
		if strings.Contains(text, "instances_from") {
			t.Skip()
		}
		m, err := manifest.Read(strings.NewReader(text), manifest.Options{Name: "fuzz", Dir: "/srv"})
		if err != nil {
			refused(t, err, "fuzz:")
			return
		}
		for _, spec := range m.Specs {
			if spec.Owner == "" || spec.Prune != 0 && spec.Instances == nil {
				t.Errorf("accepted %+v", spec)
			}
		}
	})
}

func FuzzIDList(f *testing.F) {
	f.Add("a\r\n# b\n c # d\n")
	f.Add("\xff\xfea\x00")
	f.Fuzz(func(t *testing.T, list string) {
		m, err := loadIDs(t, list, "    prune: true\n")
		if errors.Is(err, svc.ErrInvalid) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		ids := m.Specs[0].Instances
		blank := func(id string) bool { return id == "" || id != strings.TrimSpace(id) }
		if len(ids) == 0 || slices.ContainsFunc(ids, blank) || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
			t.Errorf("accepted %q", ids)
		}
	})
}

func BenchmarkTenThousandIDs(b *testing.B) {
	dir := b.TempDir()
	write(b, dir, "ids", numbered("edge-%d.example.com\n", 10_000))
	for name, path := range map[string]string{
		"inline": write(b, dir, "inline.yaml", "services:\n  w:\n    instances:\n"+numbered("    - edge-%d.example.com\n", 10_000)),
		"list":   write(b, dir, "list.yaml", "services: {w: {instances_from: ids}}"),
	} {
		m, err := manifest.Load(path)
		if err != nil {
			b.Fatal(err)
		}
		for verb, load := range map[string]func() (*manifest.Manifest, error){
			"load":   func() (*manifest.Manifest, error) { return manifest.Load(path) },
			"reload": m.Reload,
		} {
			b.Run(name+"/"+verb, func(b *testing.B) {
				for b.Loop() {
					if _, err := load(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
