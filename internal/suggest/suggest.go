// Package suggest finds the word that was probably meant.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest gives the known word that is a slip away from word, or "".
func Nearest(word string, known []string) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	// Two letters that changed places are two edits, which is too many for a
	// short word to be still recognizable.
	nearest, limit := "", 2
	if len(word) < 4 {
		limit = 1
	}
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(fold(word), fold(candidate)); distance <= limit {
			nearest, limit = candidate, distance-1
		}
	}
	return nearest
}

// fold makes restartDelay, restart-delay and RESTART_DELAY the same.
func fold(word string) string {
	return strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(word))
}
