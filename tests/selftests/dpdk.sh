#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DPDK's testpmd, with its mlx4 poll-mode driver, sends the peer's frames back.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/steering.sh
source "$HERE/lib/steering.sh"

# start_testpmd QUEUES: with a statistics period, it reads no commands.
start_testpmd() {
	defer on_peer ip link set "${INTERFACES[1]}" promisc off
	on_peer ip link set "${INTERFACES[1]}" promisc on
	: >"$SCRATCH/program"
	background stdbuf -oL dpdk-testpmd -l 0-1 --no-huge -m 256 --no-shconf --no-telemetry -a "${CARDS[0]},port=0" -- \
		--total-num-mbufs 4096 --port-topology loop --rxq "$1" --txq "$1" --stats-period 1000 \
		>>"$SCRATCH/program" 2>&1
	wait_until eval "has_printed 'io packet forwarding' || has_exited $JOB"
	cat "$SCRATCH/program"
	has_printed 'io packet forwarding'
}

forwards_on_two_queues() {
	local queue

	start_testpmd 2
	on_link flow_queues come_back
	kill -s TERM "$JOB"
	wait "$JOB"
	for queue in 0 1; do
		expect_match "the statistics" "$(<"$SCRATCH/program")" "Forward Stats for RX Port= 0/Queue= $queue"
	done
	expect_rules programs 0
	wait_for_link
}

leaves_no_rule_when_killed() {
	start_testpmd 1
	on_link flow_queues come_back
	expect_stat rules.programs -gt 0
	kill -s KILL "$JOB"
	wait_until model_count_is rules.programs -eq 0
	wait_for_link
}

use_steering_cards
require_programs dpdk-testpmd
(($(nproc) > 1)) || skip_all "needs two CPUs"

add_steering_case "testpmd forwards on two queues" $MANAGED forwards_on_two_queues
add_steering_case "a killed testpmd leaves no rule" $MANAGED leaves_no_rule_when_killed
run_cases
