package shell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/internal/lazy"
)

// EnvFileFailure is the exit status of a [WithEnvFile] command whose file is
// missing or malformed. It is EX_CONFIG.
const EnvFileFailure = 78

// loader is one line, so that it fits wherever an argument does. It uses export
// and not env(1), whose arguments ps would show. It unsets a name first because
// shells evaluate what is assigned to their numeric variables, such as RANDOM.
const loader = `_sk_trim() { _sk_t=${1#"${1%%[![:space:]]*}"}; _sk_t=${_sk_t%"${_sk_t##*[![:space:]]}"}; }; ` +
	`if [ -d "$1" ] || [ ! -r "$1" ]; then printf '%s: cannot read the environment file\n' "$1" >&2; exit 78; fi; ` +
	`_sk_n=0; ` +
	`while IFS= read -r _sk_l || [ -n "$_sk_l" ]; do ` +
	`_sk_n=$((_sk_n + 1)); _sk_trim "$_sk_l"; _sk_l=$_sk_t; ` +
	`case $_sk_l in ''|'#'*|';'*) continue;; *=*) _sk_trim "${_sk_l%%=*}"; _sk_k=$_sk_t;; *) _sk_k=;; esac; ` +
	`case $_sk_k in ''|[0-9]*|_sk_*|*[!A-Za-z0-9_]*) printf '%s:%s: not a NAME=value line\n' "$1" "$_sk_n" >&2; exit 78;; esac; ` +
	`_sk_trim "${_sk_l#*=}"; ` +
	`case $_sk_t in \"*\"|\'*\') _sk_t=${_sk_t#?}; _sk_t=${_sk_t%?};; esac; ` +
	`unset -v "$_sk_k"; export "$_sk_k=$_sk_t"; ` +
	`done <"$1" || exit 78; shift; exec "$@"`

func wrapper() []string { return []string{"/bin/sh", "-c", loader, "svckit-env"} }

// WithEnvFile gives a command that adds the variables in the file at path to
// its environment and then becomes argv, keeping its pid.
//
// The file has a NAME=value on each line. Blank lines and those that begin with
// "#" or ";" are skipped. Space around a name or a value is dropped, and then
// one pair of quotes around the value. The rest is text: nothing is expanded or
// unescaped. Any other line ends the command with [EnvFileFailure] and a message
// that gives the line's number but not its content.
func WithEnvFile(path string, argv []string) []string {
	return slices.Concat(wrapper(), []string{path}, argv)
}

// CutEnvFile undoes [WithEnvFile]. It gives any other command back as it is.
func CutEnvFile(command []string) (path string, argv []string, found bool) {
	n := len(wrapper())
	if len(command) <= n+1 || !slices.Equal(command[:n], wrapper()) {
		return "", command, false
	}
	return command[n], command[n+1:], true
}

var assignment = lazy.Regexp(`^([A-Za-z_]\w*)[[:space:]]*=[[:space:]]*(.*)$`)

// ParseEnv reads a file as [WithEnvFile] does, for callers that start no shell.
// It gives NAME=value entries in order; the last one for a name counts.
func ParseEnv(path string, content []byte) ([]string, error) {
	var env []string
	for i, line := range strings.Split(string(content), "\n") {
		line = strings.Trim(line, " \t\r\v\f")
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		match := assignment().FindStringSubmatch(line)
		if match == nil || strings.HasPrefix(line, "_sk_") {
			return nil, fmt.Errorf("%s:%d: not a NAME=value line", path, i+1)
		}
		name, value := match[1], match[2]
		if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
			value = value[1:last]
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}
