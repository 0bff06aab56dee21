package plistfile_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"howett.net/plist"

	"github.com/svckit/svckit/internal/testenv"
	"github.com/svckit/svckit/launchd/internal/plistfile"
)

const sample = `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
	<!-- try --verbose -->
	<key>Label</key><string>né</string>
	<key>Program</key><array><string>/ignored</string></array>
	<key>ProgramArguments</key><array><string>/bin/a</string><string><![CDATA[<!-- kept -->]]></string></array>
</dict></plist>`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func forms(xml []byte) map[string][]byte {
	lf := bytes.ReplaceAll(xml, []byte("\r\n"), []byte("\n"))
	return map[string][]byte{
		"as it is": xml,
		"CRLF":     bytes.ReplaceAll(lf, []byte("\n"), []byte("\r\n")),
		"BOM":      append([]byte("\xef\xbb\xbf"), xml...),
		"UTF-16":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(xml)),
	}
}

func expectJob(t *testing.T, forms map[string][]byte, label string, argv []string) {
	t.Helper()
	for form, data := range forms {
		dict, err := plistfile.Decode(data)
		if _, got := dict.Command(); err != nil || dict.Text("Label") != label || !slices.Equal(got, argv) {
			t.Errorf("%s: got %q %q, %v; want %q %q", form, dict.Text("Label"), got, err, label, argv)
		}
	}
}

func TestDecode(t *testing.T) {
	all := forms([]byte(sample))
	all["binary"] = must(plist.Marshal(must(plistfile.Decode([]byte(sample))), plist.BinaryFormat))
	expectJob(t, all, "né", []string{"/bin/a", "<!-- kept -->"})

	for _, text := range []string{"", `{Label = a;}`, `{"Label": "a"}`, "<plist><array/></plist>", "<plist><dict>", "bplist00"} {
		if dict, err := plistfile.Decode([]byte(text)); err == nil {
			t.Errorf("%q gave %v", text, dict)
		}
	}
}

// TestPublishedPlists takes the expected values from Python's plistlib, by way of
// SOURCES.tsv, or else from libplist, which also makes the binary forms.
func TestPublishedPlists(t *testing.T) {
	dir, plistutil := filepath.Join(testenv.Corpus(t), "launchd", "plists"), testenv.Tool(t, "plistutil")
	rows := strings.Split(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "SOURCES.tsv"))))), "\n")[1:]
	read := 0
	for _, row := range rows {
		fields := strings.Split(row, "\t")
		name, label, arguments := fields[0], fields[7], fields[9]
		data := must(os.ReadFile(filepath.Join(dir, name)))
		if strings.HasPrefix(name, "broken-") {
			if _, err := plistfile.Decode(data); err == nil {
				t.Errorf("%s was accepted", name)
			}
			continue
		}
		read++
		t.Run(name, func(t *testing.T) {
			all := forms(data)
			all["binary"] = must(exec.Command(plistutil, "-i", filepath.Join(dir, name), "-f", "bin").Output())
			var want struct {
				Label            string
				ProgramArguments []string
			}
			if want.Label = label; label == "" {
				must(plist.Unmarshal(all["binary"], &want))
			} else if err := json.Unmarshal([]byte(arguments), &want.ProgramArguments); err != nil {
				t.Fatal(err)
			}
			expectJob(t, all, want.Label, want.ProgramArguments)
		})
	}
	if read != 51 {
		t.Errorf("read %d plists, want 51", read)
	}
}

func FuzzDecode(f *testing.F) {
	for _, data := range forms([]byte(sample)) {
		f.Add(data)
	}
	f.Add(must(plist.Marshal(map[string]any{"Label": "a", "ProgramArguments": []string{"b"}}, plist.BinaryFormat)))
	f.Fuzz(func(t *testing.T, data []byte) {
		dict, err := plistfile.Decode(data)
		if (dict == nil) == (err == nil) {
			t.Errorf("got %v with the error %v", dict, err)
		}
		dict.Command()
	})
}
