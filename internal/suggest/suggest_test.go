package suggest

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"env", "exec", "restart", "restart_on", "restart_delay"}
	for word, want := range map[string]string{
		"exce":          "exec",
		"evn":           "",
		"ENV":           "env",
		"restartOn":     "restart_on",
		"restart-delay": "restart_delay",
		"restar":        "restart",
		"command":       "",
		"":              "",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
