# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The cache that all checkouts share. An entry is a folder named after its
# inputs. It appears by a rename, so it is either whole or absent, and it never
# changes afterwards, so running guests can rely on it.

CACHE=$(realpath -m "${RUST_HCA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rust_hca}")

# cache_path KIND INPUT...
cache_path() {
	printf '%s/%s-%s\n' "$CACHE" "$1" "$(printf '%s\n' "$@" | sha256sum | cut -c 1-12)"
}

# cache_fill ENTRY DESCRIPTION BUILDER [ARG...]
# Unless ENTRY exists, runs `BUILDER FOLDER ARG...` to make it.
cache_fill() {
	local entry=$1 description=$2 builder=$3 lock status
	shift 3
	[[ -d $entry ]] && return

	mkdir -p "$CACHE"
	# Children inherit the lock, so the orphans of an interrupted run keep
	# the next one out until they have stopped writing.
	exec {lock}>"$entry.lock"
	if ! flock -n "$lock"; then
		say "waiting for another run, which is $description"
		flock "$lock"
	fi
	if [[ ! -d $entry ]]; then
		[[ ! -e $entry.partial ]] || rm -rf "$entry.partial" 2>/dev/null ||
			as_installer rm -rf "$entry.partial"
		mkdir "$entry.partial"
		# Not `|| die`: that would turn errexit off inside the builder.
		set +e
		with_progress "$description" "$entry.log" "$builder" "$entry.partial" "$@"
		status=$?
		set -e
		((status == 0)) || die "failed while $description; the whole log is $entry.log"
		sync -f "$entry.partial"
		mv -T "$entry.partial" "$entry"
	fi
	exec {lock}>&-
}
