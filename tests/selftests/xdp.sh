#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# XDP programs in the driver, and the port as a target for their frames.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"
# shellcheck source=tests/selftests/lib/xdp.sh
source "$HERE/lib/xdp.sh"

# Prints those for drop, redirect, redirect_fail, tx and tx_full.
xdp_counts() {
	ethtool -S "${INTERFACES[0]}" | awk '/ rx_xdp_/ { print $2 }' | xargs
}

xdp_counts_are() {
	[[ $(xdp_counts) == "$1" ]]
}

# obeys 'DROP REDIRECT TX' ROUNDS LENGTH ORDER...: with the frames of each kind in a round.
obeys() {
	local each before=(0 0 0 0 0)

	read -ra each <<<"$1"
	! is_ours || read -ra before < <(xdp_counts)
	start_xdp_case attached xdp_frames obeys "${@:2}"
	wait_until xdp_counts_are "$((before[0] + each[0] * $2)) $((before[1] + each[1] * $2)) \
${before[2]} $((before[3] + each[2] * $2)) ${before[4]}"
}

drops_passes_and_returns() {
	use_small_rings
	obeys '3 0 1' 100 200 $DROP $RETURN $ABORT $NONSENSE
}

takes_the_largest_frame() {
	set_mtus 3498
	obeys '0 0 1' 4 3512 $RETURN
}

refuses_a_larger_mtu() {
	set_mtus 3499
	xdp_case xdp_frames is_refused
	ip link set "${INTERFACES[0]}" mtu 1500
	start_xdp_case attached xdp_frames stays 0
	expect_failure ip link set "${INTERFACES[0]}" mtu 3499
	cue_xdp_case 'answered 0'
}

redirects() {
	use_small_rings
	obeys '0 1 0' 160 200 $REDIRECT
}

takes_jumbo_frames() {
	use_small_rings
	set_mtus 9000
	obeys '1 1 2' 60 9014 $DROP $RETURN $REDIRECT $RETURN_HALF
}

# The kernel offers 64 at a time, which is more than the small ring takes.
is_a_target() {
	expect "frames that arrive, of 300" "$(xdp_case xdp_frames is_a_target 300)" -eq 300
	use_small_rings
	expect "frames that arrive through a full ring" "$(xdp_case xdp_frames is_a_target 1000)" -ge 10
}

counts_a_full_ring() {
	local before

	use_small_rings
	before=$(statistic rx_xdp_tx_full)
	start_xdp_case attached xdp_frames stays 0
	inject send-stall --card 0
	expect "frames that pass" "$(xdp_case xdp_frames floods 100 $RETURN)" -eq 1
	has_fired
	# 33 blocks are the prefetcher's, and 2 those of the last descriptor.
	expect "frames that found no room" "$(statistic rx_xdp_tx_full)" -eq $((before + 100 - 29))
}

# has_metadata BIND_FLAGS
has_metadata() {
	local vlan=0

	if is_ours; then
		vlan=100
		defer ip link delete vlan100
		ip link add link "${INTERFACES[0]}" name vlan100 up type vlan id $vlan
		defer ethtool -L "${INTERFACES[0]}" rx "$(receive_queues)"
		ethtool -L "${INTERFACES[0]}" rx 1
	fi
	xdp_case xdp_frames has_metadata $vlan "$1"
}

keeps_the_carrier() {
	local changes before

	add_addresses
	changes=$(interface_file carrier_changes) before=$(holdings)
	reset_stats
	start_stream
	start_xdp_case attached xdp_frames stays $HAS_FRAGMENTS
	ip link set "${INTERFACES[0]}" mtu 9000
	ip link set "${INTERFACES[0]}" mtu 1500
	kill "$XDP_JOB"
	wait_until holdings_are "$before"
	: >"$SCRATCH/program"
	finish_stream
	expect "changes of the carrier" "$(interface_file carrier_changes)" -eq "$changes"
	expect_stat ethernet.link_downs -eq 0
}

restarts_a_queue() {
	local before

	before=$(holdings)
	reset_stats
	interface_file ifindex >$CONSUMER/restart_queue
	expect_stat commands.RST2INIT_QP -gt 0
	inject command-fail SW2HW_CQ
	expect_failure eval "interface_file ifindex >$CONSUMER/restart_queue"
	expect "frames that arrive, of 20" "$(frames burst 20 1000)" -eq 20
	expect "the card's objects" "$(holdings)" = "$before"
	expect_stat ethernet.link_downs -eq 0
}

fails_to_attach_and_always_detaches() {
	local before

	before=$(holdings)
	inject command-fail RST2INIT_QP --nth 2
	expect_failure xdp_case xdp_frames stays 0
	has_fired
	expect "the card's objects" "$(holdings)" = "$before"

	start_xdp_case attached xdp_frames stays 0
	inject command-fail SW2HW_CQ
	kill "$XDP_JOB"
	wait_until has_no_program
	has_fired
	expect "frames that pass" "$(xdp_case xdp_frames floods 20 $DROP)" -eq 21
	start_xdp_case attached xdp_frames stays 0
	kill "$XDP_JOB"
	wait_until holdings_are "$before"
}

outlasts_failures() {
	start_xdp_case attached xdp_frames stays 0
	inject send-error --card 0
	xdp_case xdp_frames floods 1 $RETURN >/dev/null
	wait_until has_logged 'since an XDP send has failed'
	# The old queues pass frames until they are replaced, and this waits for that.
	ethtool -g "${INTERFACES[0]}" >/dev/null
	cue_xdp_case 'answered 0'
	crash_card
	cue_xdp_case 'answered 1'
}

use_ethernet_cards
use_consumer

add_ethernet_case "drop, pass, transmit and abort" drops_passes_and_returns
add_ethernet_case "the largest frame in one buffer" takes_the_largest_frame
add_ethernet_case "a larger MTU needs a program for fragments" refuses_a_larger_mtu
# A program finds the functions for it by the kernel's BTF.
if [[ -e /sys/kernel/btf/vmlinux ]]; then
	add_ethernet_case "metadata" has_metadata 0
	! is_ours || add_ethernet_case "metadata in a socket's buffers" has_metadata $ZERO_COPY
fi
if is_ours; then
	add_ethernet_case "redirect" redirects
	add_ethernet_case "jumbo frames" takes_jumbo_frames
	add_ethernet_case "a target without a program" is_a_target
	add_ethernet_case "a full send ring" counts_a_full_ring
	add_ethernet_case "the queue API" restarts_a_queue
	add_ethernet_case "commands fail while a program comes or goes" fails_to_attach_and_always_detaches
	add_ethernet_case "a failed send and a fatal error" outlasts_failures
	add_ethernet_case "attaching keeps the carrier" keeps_the_carrier
fi
run_cases
