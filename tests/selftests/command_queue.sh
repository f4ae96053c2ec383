#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Commands that wait for a slot.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

LATENCY_US=10000

serves_in_order() {
	restore_fabric
	background run_consumer commands_are_served_in_order
	wait_for_consumer 'the callers are ready' "$JOB"
	reset_stats
	defer hca-ctl latency 0 --card 0
	hca-ctl latency $LATENCY_US --card 0
	cue_consumer
	wait "$JOB"
	expect_stat commands.QUERY_QP -ge 1280
	note "$(case_kernel_log | grep -o 'commands served.*')"
}

require_model_for_all
use_consumer

add_case "64 threads are served first come, first served" serves_in_order
run_cases
