#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ib_core's clients make their QPs on the stack of the probe, which is the deepest path known.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

TRACER=/proc/sys/kernel/stack_tracer_enabled

# Of 16 KiB. An allocation at the bottom may have to reclaim.
probe_leaves_room() {
	local depth

	mount_tracing
	arrange none none
	defer remove_rust_hca
	set_file $TRACER 1
	arrange rust none
	depth=$(<"$TRACING/stack_max_size")
	note "the deepest stack: $depth bytes"
	expect_match "that stack" "$(<"$TRACING/stack_trace")" rust_hca
	expect "its bytes" "$depth" -le $((12 << 10))
}

[[ -e $TRACER ]] || skip_all "needs the kernel's stack tracer"

add_case "a probe leaves 4 KiB of the stack" probe_leaves_room
run_cases
