// Package lazy keeps programs on other systems from paying for rc.d at start-up.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern when it is first needed.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
