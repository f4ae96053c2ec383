#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A consumer keeps one object of each kind past its remove(), and the card stops all the same.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

LEAKS=$CONSUMER/leaks
# A completion, COMM_EST and the SRQ's limit.
declare -A EVENT_TYPE=([cq]=0x00 [qp]=0x02 [srq]=0x14)

inject_events() {
	local event

	for event in "${EVENTS[@]}"; do
		hca-ctl inject event "${event% *}" --data "$(printf %08x "${event#* }")"
	done
}

each_handler_has_run() {
	file_is "$LEAKS" '[1-9]* [1-9]* [1-9]* *'
}

# Sets EVENTS to some that reach the objects for as long as their card runs.
leak_objects() {
	local kind number

	defer eval "echo destroy >$LEAKS"
	run_consumer leak_one_of_each
	EVENTS=()
	for kind in "${!EVENT_TYPE[@]}"; do
		for number in $(consumer_numbers "$kind"); do
			EVENTS+=("${EVENT_TYPE[$kind]} $number")
		done
	done
	inject_events
	wait_until each_handler_has_run
	echo arm >"$LEAKS"
}

expect_no_late_handler() {
	local late

	read -r _ _ _ late <"$LEAKS"
	expect "handlers that ran after remove()" "$late" -eq 0
}

shut_down() {
	echo "${CARDS[0]}" >"$CONSUMER/shutdown"
}

# stop_with_leaks COMMAND...
stop_with_leaks() {
	survivable_fabric
	leak_objects
	finishes "$@"
	expect_failure has_ib_device 0
	expect_nothing_lent 0
	expect_no_late_handler
	expect_no_kernel_report
}

# leaves_the_stopped_card_alone ACTION...
leaves_the_stopped_card_alone() {
	local action

	reset_stats
	for action; do
		echo "$action" >"$LEAKS"
	done
	expect "reads and writes" "$(hca-ctl count mmio_reads mmio_writes --card 0)" = "0 0"
	expect_no_late_handler
	expect_no_kernel_report
}

# The card's new objects may have the old ones' numbers. The kernel may still query its ports.
leaves_the_new_card_alone() {
	local before commands queries

	before=$(card_holdings)
	inject_events
	pause_sm
	reset_stats
	echo use >"$LEAKS"
	echo destroy >"$LEAKS"
	read -r commands queries <<<"$(hca-ctl count commands commands.MAD_IFC --card 0)"
	expect "commands, other than MAD_IFC" $((commands - queries)) -eq 0
	# Arming the CQ alone would make 128.
	expect_stat mmio_writes -lt 64
	expect "the card's holdings" "$(card_holdings)" = "$before"
	kill -s CONT "$(<"$SM_PID")"
	pingpong 0 ibv_rc_pingpong -c -e
	expect_no_late_handler
	expect_no_kernel_report
}

unbinds() {
	stop_with_leaks unbind_card 0
	leaves_the_stopped_card_alone use
	probe_card 0
	activate_ports
	leaves_the_new_card_alone
}

shuts_down() {
	defer unbind_card 0
	stop_with_leaks shut_down
	leaves_the_stopped_card_alone use destroy
}

# restarts COMMAND...
restarts() {
	local before

	survivable_fabric
	before=$(card_holdings)
	leak_objects
	recovers_from finishes "$@"
	expect "the card's holdings" "$(card_holdings)" = "$before"
	leaves_the_new_card_alone
}

# Without leaks, this takes no reset.
set_mtu() {
	echo 2048 >"$PCI/devices/${CARDS[0]}/mlx4_port1_mtu"
}

changes_a_port() {
	defer unbind_card 0
	restarts set_mtu
}

require_model_for_all
require_programs rdma
use_consumer

add_case "unbind finishes, and the leaked objects are inert" unbinds
add_case "recovery finishes, and the leaked objects are inert" restarts hca-ctl inject catastrophic
add_case "a function reset finishes, and the leaked objects are inert" restarts reset_function
add_case "a port changes, and the leaked objects are inert" changes_a_port
add_case "shutdown finishes, and the leaked objects are inert" shuts_down
run_cases
