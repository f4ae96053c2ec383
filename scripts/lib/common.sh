# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Paths and messages that every script shares.

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

# Standard output belongs to the command that the user asked for.
say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit "${FAILURE_STATUS:-1}"
}

# Prints the words of scripts/config/NAME, one a line.
config_words() {
	sed 's/#.*//' "$CHECKOUT/scripts/config/$1" | xargs -n 1
}

# Prints what the tests need in the root, as --install takes it.
test_packages() {
	config_words test-packages | paste -sd ,
}

# with_progress DESCRIPTION LOG COMMAND...
# Keeps COMMAND's output in LOG. Says nothing of a step that is quick and succeeds.
with_progress() {
	local description=$1 log=$2 status
	shift 2

	(set -e; "$@") </dev/null 2>&1 | tee "$log" | sample_lines "$description"
	status=${PIPESTATUS[0]}
	((status == 0)) || tail -n 60 "$log" >&2
	return "$status"
}

# Shows the latest line of its input every ten seconds.
sample_lines() {
	local line latest='' start=$SECONDS due=$((SECONDS + 3)) announced=false

	while IFS= read -r -t 1 line && latest=${line//$'\r'/} || (($? > 128)); do
		((SECONDS >= due)) || continue
		due=$((SECONDS + 10))
		$announced || { say "$1"; announced=true; continue; }
		printf '  %4d s  %.70s\n' "$((SECONDS - start))" "$latest" >&2
	done
	! $announced || say "$1 took $((SECONDS - start)) s"
}
