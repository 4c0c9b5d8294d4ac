# shellcheck shell=bash
# What every script that builds the extension or starts a server needs.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PG_CONFIG=${PG_CONFIG:-pg_config}

die() {
	echo "$*" >&2
	exit 1
}

postgres_major() {
	"$PG_CONFIG" --version | grep -oE '[0-9]+' | head -n 1
}

extension_version() {
	sed -n "s/^default_version = '\(.*\)'/\1/p" "$top/mergetree.control"
}

# PostgreSQL refuses to run as root, so root's servers run as nobody.
unprivileged() {
	if [ "$(id -u)" = 0 ]; then
		setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
			env USER=nobody LOGNAME=nobody HOME=/nonexistent "$@"
	else
		"$@"
	fi
}

hand_over() {
	if [ "$(id -u)" = 0 ]; then
		chown -hR nobody: "$@"
	fi
}

# Keeps the caller's connection settings from leading to a cluster of theirs.
forget_connection_settings() {
	local name
	for name in "${!PG@}"; do
		case $name in
		PG_*) ;;
		*) unset "$name" ;;
		esac
	done
}

# Stops every server whose data directory lies under $1.
stop_servers() {
	local pid_file pid
	while read -r pid_file; do
		pid=$(head -n 1 "$pid_file" 2>/dev/null) || continue
		if unprivileged test "/proc/$pid/cwd" -ef "${pid_file%/*}"; then
			kill -QUIT "$pid" && timeout 10 tail --pid="$pid" -s 0.05 -f /dev/null
		fi || true
	done < <(find "$1" -name postmaster.pid 2>/dev/null)
}

# Sets $scratch to a new directory, which goes with its servers on exit.
make_scratch() {
	scratch=$(mktemp -d "${TMPDIR:-/tmp}/mergetree.XXXXXX")
	chmod 755 "$scratch"
	trap 'stop_servers "$scratch"; rm -rf "$scratch"' EXIT
	trap 'exit 130' INT TERM HUP
}

# Puts a private PostgreSQL with this checkout's extension first on PATH.
# TEST_BINDIR names an installation that already has the extension.
use_staged_postgres() {
	local bindir=${TEST_BINDIR:-}
	[ -n "$bindir" ] || bindir=$("$top/test/harness/stage" "$scratch/install") || exit
	export PATH=$bindir:$PATH PG_CONFIG=$bindir/pg_config
	forget_connection_settings
}

# start_cluster DIR [SETTING...]: starts a new cluster, on a socket only, and points
# PG* at it. The current directory must be one that the server's user can enter.
start_cluster() {
	local dir=$1
	shift
	mkdir -m 700 "$dir"
	hand_over "$dir"
	unprivileged initdb -N -D "$dir/data" -U postgres -A trust -E UTF8 --locale=C >/dev/null || return
	printf '%s\n' "shared_preload_libraries = 'mergetree'" "listen_addresses = ''" \
		"unix_socket_directories = '$dir'" "$@" >>"$dir/data/postgresql.conf"
	if ! unprivileged pg_ctl -s -w -D "$dir/data" -l "$dir/server.log" start; then
		cat "$dir/server.log"
		return 1
	fi
	export PGHOST=$dir PGUSER=postgres PGDATABASE=postgres
}
