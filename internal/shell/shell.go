// Package shell carries text through a POSIX shell unchanged.
package shell

import "strings"

// plain are the characters that mean nothing to a shell, wherever they stand.
const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+"

// Quote gives the text that a POSIX shell reads as the one argument word. No
// shell can carry a NUL.
func Quote(word string) string {
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Join gives the command line that a POSIX shell reads as argv.
func Join(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = Quote(arg)
	}
	return strings.Join(words, " ")
}

// Later gives a command that returns at once, and runs argv after a second. Run
// in a session of its own, it outlives the caller's service.
func Later(argv ...string) []string {
	return append([]string{"/bin/sh", "-c", `exec </dev/null >/dev/null 2>&1; (sleep 1; exec "$@") &`, "svckit"}, argv...)
}
