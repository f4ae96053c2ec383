#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The deepest paths known: ib_core's clients make their QPs on the stack of the probe, and an
# interface's queues are built below netlink's large frames.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"
# shellcheck source=tests/selftests/lib/xdp.sh
source "$HERE/lib/xdp.sh"

TRACER=/proc/sys/kernel/stack_tracer_enabled

# leaves_room COMMAND...: of 16 KiB. An allocation at the bottom may have to reclaim.
leaves_room() {
	local depth

	mount_tracing
	echo 0 >"$TRACING/stack_max_size"
	set_file $TRACER 1
	"$@"
	depth=$(<"$TRACING/stack_max_size")
	note "the deepest stack: $depth bytes"
	awk '$3 > 300' "$TRACING/stack_trace"
	expect_match "that stack" "$(<"$TRACING/stack_trace")" rust_hca
	expect "its bytes" "$depth" -le $((12 << 10))
}

# A queue with a program has a send ring too.
builds_queues() {
	local name=${INTERFACES[0]}

	use_small_rings
	start_xdp_case attached xdp_frames stays 0
	leaves_room ip_batch 0 "link set $name "{down,up,"mtu 2000","mtu 1500"}
}

probes() {
	release_interfaces
	arrange none none
	defer remove_rust_hca
	leaves_room load_and_reload
}

load_and_reload() {
	arrange rust none
	devlink dev reload "pci/${CARDS[0]}"
}

[[ -e $TRACER ]] || skip_all "needs the kernel's stack tracer"
use_ethernet_cards

add_ethernet_case "building queues leaves 4 KiB of the stack" builds_queues
add_case "a probe and a reload leave 4 KiB of the stack" probes
run_cases
