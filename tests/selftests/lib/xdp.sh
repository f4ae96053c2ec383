# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the files that source this one
# For the selftests of XDP, on top of ethernet.sh.

# The orders of programs/support/xdp.h.
ABORT=0 DROP=1 RETURN=3 REDIRECT=4 NONSENSE=5 RETURN_HALF=7
# Flags of a program.
HAS_FRAGMENTS=0x20
# Flags of a socket's bind(), each with need_wakeup.
COPYING=0xa ZERO_COPY=0xc ZERO_COPY_FRAGMENTS=0x1c

# xdp_case PROGRAM CASE [NUMBER...]
xdp_case() {
	"$HERE/$1" "$2" "${INTERFACES[@]}" "${@:3}"
}

# start_xdp_case WORDS PROGRAM CASE [NUMBER...]: until it has printed the words. Sets XDP_JOB.
start_xdp_case() {
	: >"$SCRATCH/program"
	defer wait_until has_no_program
	background "$HERE/$2" "$3" "${INTERFACES[@]}" "${@:4}" >>"$SCRATCH/program"
	XDP_JOB=$JOB
	await_words "$1"
}

await_words() {
	wait_until eval "has_printed '$1' || has_exited $XDP_JOB"
	has_printed "$1"
}

# cue_xdp_case [WORDS]: until it has printed them, or else until it has passed.
cue_xdp_case() {
	kill -s USR1 "$XDP_JOB"
	if (($#)); then
		await_words "$1"
	else
		wait "$XDP_JOB"
	fi
}

has_no_program() {
	[[ $(ip link show "${INTERFACES[0]}" 2>&1 || true) != *xdp* ]]
}

# Until the case ends, so that a few hundred frames go round them.
use_small_rings() {
	defer ethtool -G "${INTERFACES[0]}" rx 1024 tx 1024
	ethtool -G "${INTERFACES[0]}" rx 256 tx 64
	wait_for_link
}

# set_mtus MTU: until the case ends.
set_mtus() {
	defer on_both 'link set @ mtu 1500'
	on_both "link set @ mtu $1"
	wait_for_link
}
