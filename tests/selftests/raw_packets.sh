#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A program's raw packet QPs, flow rules, work queues and RSS QPs.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/steering.sh
source "$HERE/lib/steering.sh"

# leaves_no_rule PROGRAM CASE [NUMBER...]: most cases end without destroying anything.
leaves_no_rule() {
	on_link "$@"
	expect_rules programs 0
}

start_holder() {
	: >"$SCRATCH/program"
	background "$HERE/work_queues" hold_until_the_card_goes "${INTERFACES[@]}" >>"$SCRATCH/program"
	wait_until eval "has_printed holding || has_exited $JOB"
	expect_stat rules.programs -gt 0
}

killed_program_leaves_nothing() {
	local before

	before=$(holdings)
	start_holder
	kill -s KILL "$JOB"
	wait_until holdings_are "$before"
	expect_rules programs 0
	wait_for_link
}

unbind_and_probe() {
	unbind_card 0
	expect_nothing_lent 0
	probe_card 0
}

# loses_the_card COMMAND
loses_the_card() {
	spend_cards
	start_holder
	"$1"
	wait "$JOB"
	wait_until has_ib_device 0
	raise_interface
	expect_rules programs 0
	leaves_no_rule work_queues frames_follow_toeplitz
}

use_steering_cards

for program in raw_packets flows work_queues; do
	for name in $("$HERE/$program" --list); do
		add_steering_case "$program: ${name//_/ }" $MANAGED leaves_no_rule $program "$name"
	done
done
[[ $(profile_figure port2) != ib ]] || add_steering_case "an InfiniBand port has no raw packet QPs" $MANAGED \
	leaves_no_rule raw_packets port_2_is_refused
add_steering_case "a killed program leaves nothing" $MANAGED killed_program_leaves_nothing
add_steering_case "unbind in use" $MANAGED loses_the_card unbind_and_probe
add_steering_case "a fatal error in use" $MANAGED loses_the_card crash_card
add_steering_case "a full table" $MANAGED rules=20 leaves_no_rule flows fill_the_table
# ib_core passes an error pointer for it, which the C driver follows.
! is_ours || add_steering_case "a work queue without a CQ is refused" $MANAGED \
	leaves_no_rule bare_work_queue needs_a_cq
# The C driver loses the first of such a flow's two rules.
! is_ours || add_steering_case "a flow that half fits leaves no rule" $MANAGED rules=20 \
	leaves_no_rule flows overfill_the_table
run_cases
