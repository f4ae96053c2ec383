#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Commands that are answered late or never, and a card that stops answering reads.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# More than the driver has slots for.
WAITERS=20
# Time to act while a command is under way, and well short of its timeout of 60 s.
LATE_MS=$((PATIENCE * 100))

# Each read of this file is one command.
read_lid() {
	cat "$LID" >/dev/null
}

# quiet_fabric RECOVERY
quiet_fabric() {
	fabric_with_recovery "$1"
	pause_sm
	LID=$(ib_path 0 1)/lid
	reset_stats
}

gives_up_once() {
	local waiters=() waiter commands

	quiet_fabric 0
	inject command-hang
	while ((${#waiters[@]} < WAITERS)); do
		background read_lid
		waiters+=("$JOB")
	done
	for waiter in "${waiters[@]}"; do
		expect_failure wait "$waiter"
	done
	expect "timeouts" "$(log_count 'MAD_IFC: timed out; stopping the card')" -eq 1
	expect_stat resets -eq 1
	expect_nothing_lent 0

	commands=$(hca-ctl count commands --card 0)
	expect_failure read_lid
	expect_stat commands -eq "$commands"
}

recovers_from_a_late_answer() {
	quiet_fabric 1
	inject command-late MAD_IFC --ms 63000
	expect_failure read_lid
	kill -s CONT "$(<$SM_PID)"
	wait_until has_announced 0
	activate_ports
	sleep 3
	pingpong 0 ibv_rc_pingpong -c
	expect "timeouts" "$(log_count 'stopping the card')" -eq 1
}

# The repeated completion carries an error, which its slot's next command must not get.
old_token_matches_nothing() {
	local token

	quiet_fabric 1
	start_tracing rust_hca/rust_hca_event
	read_lid
	token=$(sed -n "s/.* ${CARDS[0]} .* type=0xa .* object=//p" $TRACING/trace | tail -n 1)
	inject command-late MAD_IFC --ms $LATE_MS
	background read_lid
	wait_until has_fired
	hca-ctl inject event 0x0a --data "$(printf '0000%04x0000000000000003' $((token & 0xffff)))"
	wait "$JOB"
	has_logged "unknown token $(printf %#x $((token & 0xffff)))"
}

# The model reads a mailbox only when its command is due, and checks it then.
kill_a_waiter() {
	local victim

	inject command-late SW2HW_MPT --ms $LATE_MS
	background "$HERE/attributes" nothing "$(ib_device 0)" "$(ib_device 1)"
	victim=$JOB
	wait_until has_fired
	reset_trace
	kill -s "$1" "$victim"
	run_program timing register_memory 1 20 1
	expect_failure wait "$victim"
	# Each process has one region of 64 KiB.
	expect "regions that the card made, by size" "$(hca-ctl trace --card 0 |
		sed -n 's/^SW2HW_MPT .* length=\([^ ]*\).*/\1/p' | sort | uniq -c | xargs)" \
		= "20 0x1000 2 0x10000"
	expect_stat commands.HW2SW_MPT -eq "$(hca-ctl count commands.SW2HW_MPT --card 0)"
	expect_stat violations -eq 0
}

signal_leaves_the_mailbox_alone() {
	quiet_fabric 1
	leaks_nothing kill_a_waiter "$1"
}

returns_after_all_ones() {
	quiet_fabric 1
	inject command-late MAD_IFC --ms 600000
	background read_lid
	wait_until has_fired
	hca-ctl inject all-ones
	expect_failure wait "$JOB"
	wait_until has_logged 'the card stays stopped'
	expect "verdicts" "$(log_count 'the card does not answer; stopping the card')" -eq 1
	expect_failure has_ib_device 0

	kill -s CONT "$(<$SM_PID)"
	recovers_from power_cycle
	pingpong 0 ibv_rc_pingpong -c
}

require_model_for_all

add_case "a command that never completes: one timeout, one reset, and all waiters wake" gives_up_once
add_case "a command that completes after its timeout leads to recovery" recovers_from_a_late_answer
add_case "an old token matches no new command" old_token_matches_nothing
for signal in KILL TERM; do
	add_case "SIG$signal leaves a waiter's mailbox to firmware" signal_leaves_the_mailbox_alone $signal
done
add_case "reads of all ones stop the card, and a PCI reset brings it back" returns_after_all_ones
run_cases
