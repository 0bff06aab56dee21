// Package lazy keeps a program from paying at start-up for backends that it does
// not use.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern when it is first needed.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
