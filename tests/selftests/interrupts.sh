#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Interrupts that are few or missing, and events that are many or unasked for.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

FLOOD=20000
# The most events that the driver takes at once, with interrupts off.
BUDGET=128
OVERHEATED=0x1b

# async_count COLUMN
async_count() {
	debug_file event_queues | awk -v column="$1" '$2 == "async" { print $column }'
}

# Those of the interrupt, and those of its thread.
batch_count() {
	echo $(($(async_count 5) + $(async_count 6)))
}

has_taken() {
	(($(async_count 4) >= $1))
}

# What the card offers is fixed when the guest starts.
uses_what_the_card_offers() {
	local offered wanted

	offered=$(profile_figure msix_vectors)
	wanted=$((offered < $(nproc) + 1 ? offered : $(nproc) + 1))
	restore_fabric
	expect "MSI-X vectors" "$(vector_count)" -eq $wanted
	pingpong 0 ibv_rc_pingpong -c -e
	run_program completions every_vector_delivers
}

falls_back_to_intx() {
	survivable_fabric
	defer unbind_card 0
	unbind_card 0
	inject msix-mute
	probe_card 0
	has_logged 'MSI-X interrupts do not arrive, trying INTx'
	expect "MSI-X vectors" "$(vector_count)" -eq 0
	activate_ports
	pingpong 0 ibv_rc_pingpong -c -e
}

shares_intx_with_a_one_shot_handler() {
	local card=$PCI/devices/${CARDS[0]} sharer

	arrange none none
	# An enabled function has its line.
	echo 1 >"$card/enable"
	exec {sharer}>"$CONSUMER/shared_line"
	printf '%s' "$(<"$card/irq")" >&"$sharer"
	echo 0 >"$card/enable"
	arrange rust none msi_x=0
	expect_match "the line" "$(</proc/interrupts)" 'hca_consumer, .*rust_hca-0'
	card_0_answers
}

read_lid_until_it_fails() {
	while read_port 0 1 lid; do
		:
	done 2>/dev/null
}

# A flash update delays the reset, so the commands that are under way complete before it.
commands_end_on_a_dying_card() {
	local before

	arrange rust c msi_x=0
	start_sm 1 1
	defer hca-ctl latency 0 --card 0
	hca-ctl latency 300000 --card 0
	for _ in {1..12}; do
		background read_lid_until_it_fails
	done
	inject command-fail HW2SW_CQ
	inject flash-update --ms 1000
	before=$(announcements)
	run_program attributes nothing
	wait_until has_announced "$before"
	hca-ctl latency 0 --card 0
	activate_ports
	expect_stat violations -eq 0
	expect_no_match "the log" "$(case_kernel_log)" 'nobody cared|cannot reset'
}

slow_firmware_keeps_msix() {
	survivable_fabric
	unbind_card 0
	inject command-late NOP --ms 7000
	probe_card 0
	expect "MSI-X vectors" "$(vector_count)" -gt 0
	expect_clean_kernel_log
}

needs_some_interrupt() {
	survivable_fabric
	unbind_card 0
	inject interrupts-mute
	timed "the probe" probe_card 0
	expect_refused_probe 'no interrupt arrived'
}

# floods_with TYPE DATA: commands share the queue, and must still get through.
floods_with() {
	local events batches

	survivable_fabric
	pause_sm
	events=$(async_count 4) batches=$(batch_count)
	reset_stats
	hca-ctl inject event "$1" --data "$2" --count $FLOOD
	hca-ctl inject event $OVERHEATED
	card_0_answers
	wait_until has_taken $((events + FLOOD + 1))
	# The queue is armed only once it is empty, so each interrupt finds all of its ring full.
	expect_stat interrupts -lt $((FLOOD / BUDGET / 2))
	expect "batches" $(($(batch_count) - batches)) -ge $((FLOOD / BUDGET))
	# Ten lines in five seconds, for as long as this may have taken.
	expect "log lines" "$(log_count "${CARDS[0]}: ")" -le $((10 * (PATIENCE / 5 + 1)))
	has_logged "$3"
	# Another message has a limit of its own.
	has_logged 'the card is at 0 C'
}

# Each kind that names an object or a port, for numbers that are reserved, unused or too large.
stray_events_are_dropped() {
	local events type number count=0

	survivable_fabric
	events=$(async_count 4)
	for type in 0x00 0x01 0x02 0x03 0x04 0x05 0x07 0x09 0x10 0x11 0x12 0x13 0x14 0x1d; do
		for number in 00000000 0000fff0 ffffffff; do
			hca-ctl inject event $type --subtype 0x15 --data "$number"
			((++count))
		done
	done
	wait_until has_taken $((events + count))
	pingpong 0 ibv_rc_pingpong -c -e
}

# Events go to the consumer's objects, and to the next QP number, while it makes and destroys them.
events_race_with_objects() {
	local -A event=([qp]=0x02 [cq]=0x00 [srq]=0x14)
	local targets kind number target

	survivable_fabric
	background run_consumer events_never_outlive_objects
	wait_until has_logged 'objects are ready'
	until has_exited "$JOB"; do
		targets=()
		for kind in qp srq cq; do
			for number in $(consumer_numbers $kind); do
				targets+=("${event[$kind]} $number")
				[[ $kind != qp ]] || targets+=("${event[qp]} $((number + 1))")
			done
		done
		for target in "${targets[@]}" "${targets[@]}" "${targets[@]}"; do
			hca-ctl inject event "${target% *}" --data "$(printf %08x "${target#* }")" --count 200
		done
	done
	wait "$JOB"
}

require_model_for_all
use_consumer

add_case "a card with $(profile_figure msix_vectors) MSI-X vectors" uses_what_the_card_offers
if [[ $HCA_PROFILE != *msix_vectors* ]]; then
	add_case "a flood of unknown events" floods_with 0x33 00 'dropping unknown event 0x33'
	add_case "a flood of unknown tokens" floods_with 0x0a 0000beef 'unknown token 0xbeef'
	add_case "a flood of CQ errors" floods_with 0x04 0000fff0 'access violation on CQ 0xfff0'
	add_case "events for objects that do not exist are dropped" stray_events_are_dropped
	add_case "no event comes after its object's destruction" events_race_with_objects
	add_case "MSI-X that never fires gives way to INTx" falls_back_to_intx
	add_case "INTx can be shared with a one-shot handler" shares_intx_with_a_one_shot_handler
	add_case "a dying card's last commands keep their mailboxes, and do not hold INTx high" \
		commands_end_on_a_dying_card
	add_case "firmware that is slow to answer the interrupt test keeps MSI-X" slow_firmware_keeps_msix
	add_case "with no interrupt at all, the probe fails and says so" needs_some_interrupt
fi
run_cases
