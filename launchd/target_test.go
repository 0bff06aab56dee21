//go:build unix

package launchd_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/svckit/svckit/launchd/launchdsim"
	"github.com/svckit/svckit/svc/driver"
)

// FuzzTargets holds that whatever the name, the id and the Label in a plist, every
// bootout names one job and every bootstrap names plists.
func FuzzTargets(f *testing.F) {
	awkward := []string{"", "a", " ", "/", "a/", "/a", ".", "..", "../a", "\n", "a\x00", "system", "-k", "*", strings.Repeat("x", 300)}
	for _, text := range awkward {
		f.Add(text, "", "", "a", false)
		f.Add("a", text, "", "a", true)
		f.Add("a", "", text, text, false)
		f.Add("a", "", "", text, true)
	}
	ops := []driver.Op{driver.Start, driver.Restart, driver.QueueRestart, driver.Reload, driver.Disable, driver.Stop, driver.Forget}
	f.Fuzz(func(t *testing.T, name, instance, id, label string, user bool) {
		m := newMac(t, launchdsim.Options{User: user})
		m.daemon("zz.bystander", steady)
		m.install("a", keys{"Label": label, "KeepAlive": true}, steady)
		m.must(m.Reboot())
		for _, op := range ops {
			m.backend.Do(t.Context(), op, nil)
			_ = m.try(op, driver.Unit{Name: name, Instance: instance, ID: id}) // a refusal is fine
			m.Advance(time.Minute)
		}
		for _, call := range m.Calls() {
			_, job, _ := strings.Cut(strings.Replace(call[len(call)-1], "/501", "", 1), "/")
			notPlist := func(path string) bool { return !strings.HasPrefix(path, "/") || !strings.HasSuffix(path, ".plist") }
			if call[0] == "bootout" && (len(call) != 2 || strings.TrimSpace(job) == "" || strings.Contains(job, "/")) ||
				call[0] == "bootstrap" && (len(call) < 3 || slices.ContainsFunc(call[2:], notPlist)) {
				t.Errorf("launchctl %q", call)
			}
		}
		if !strings.Contains(name+"."+instance+id+label, "zz.bystander") && m.Job("zz.bystander").Runs != 1 {
			t.Error("another job was touched")
		}
	})
}
