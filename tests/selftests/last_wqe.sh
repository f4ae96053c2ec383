#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# LAST_WQE_REACHED when the card dies. kernel_verbs has the same on a card that lives.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# dies_during_move_to_error FAULT...: one that keeps the answer and the event from the driver.
dies_during_move_to_error() {
	fabric_with_recovery 0
	background run_consumer last_wqe_outlives_the_card
	wait_for_consumer 'ready to move the QP' "$JOB"
	reset_stats
	inject "$@"
	cue_consumer
	wait_until has_received 2ERR_QP
	hca-ctl inject catastrophic
	wait "$JOB"
}

has_received() {
	(($(hca-ctl count "commands.$1" --card 0)))
}

# Sets WORKER to the thread in which IPoIB accepts a connection.
find_accepting_worker() {
	local stack

	stack=$(grep -l ipoib_cm_rx_handler /proc/[0-9]*/stack 2>/dev/null) || [[ $stack ]] || return
	WORKER=${stack//[^0-9]/}
}

# IPoIB lists a connection on LAST_WQE_REACHED, and frees one that it cannot accept without looking
# at that list. At idle priority, the accept fails only after the death has been announced.
# dies_under_ipoib_accept COMMAND: the step of the accept that the card does not finish.
dies_under_ipoib_accept() {
	local card

	survivable_fabric
	start_ipoib datagram
	defer close_ipoib_connections
	for card in 0 1; do
		on_card $card ip link set "${INTERFACES[card]}" type ipoib mode connected
	done
	on_card 1 ip neighbour flush dev "${INTERFACES[1]}"
	inject command-hang "$1"
	background ip netns exec "$PEER_NAMESPACE" ping -q -i 0.2 "${ADDRESSES[0]}"
	wait_until has_fired
	wait_until find_accepting_worker
	defer chrt --other --pid 0 "$WORKER"
	chrt --idle --pid 0 "$WORKER"
	recovers_from hca-ctl inject catastrophic
	expect_no_kernel_report
	# IPoIB has no connection, so it would only wait for one that it has freed.
	expect_no_match "the log" "$(case_kernel_log warn)" 'drain'
}

require_model_for_all
require_programs ip ping chrt
use_consumer

add_case "it comes once for each entry into the error state, and never in RESET" \
	dies_under last_wqe_on_a_dead_card
add_case "it comes once if the card dies before the move to ERR" \
	dies_during_move_to_error command-hang 2ERR_QP
add_case "it comes once if the card dies before its event is read" \
	dies_during_move_to_error interrupts-mute
for command in RST2INIT_QP INIT2RTR_QP; do
	add_case "IPoIB survives a death in the $command of an accept" dies_under_ipoib_accept $command
done
run_cases
