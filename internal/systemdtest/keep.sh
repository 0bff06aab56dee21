# Owns a box: starts it, prints its cgroup and the pid of unshare, and clears
# everything away once standard input closes. That happens however the caller
# ends. Arguments: the text of boot.sh, then its arguments but the first.
set -eu
boot=$1
shift

cleanup() {
	set +e
	if [ -n "${outer:-}" ]; then
		kill -KILL "$outer" # and with it PID 1, and with that the namespace
		wait "$outer"
	fi
	tries=0
	while [ -d "${cgroup:-}" ] && [ $((tries += 1)) -le 1500 ]; do
		find "$cgroup" -depth -type d -exec rmdir {} + || sleep 0.02
	done
	rmdir "$scratch"
} 2>/dev/null

scratch=$(mktemp -d -t systemdtest.XXXXXXXX)
trap cleanup EXIT
trap exit HUP INT TERM PIPE

hierarchy=$(findmnt -n -f -t cgroup2 -o TARGET) || { echo "cgroup v2 is not mounted" >&2; exit 1; }
cgroup=$hierarchy/${scratch##*/}
mkdir "$cgroup"
sh -ec 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$cgroup" \
	setpriv --pdeathsig KILL unshare --pid --fork --kill-child --mount --net --uts --ipc --cgroup \
	sh -c "$boot" boot "$scratch" "$@" </dev/null >&2 &
outer=$!
echo "$outer $cgroup"
read -r _ || true
