#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A detach of what was attached never fails: ib_core would abandon the QP.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

leaves_nothing_behind() {
	survivable_fabric
	leaks_nothing run_program multicast exit_while_attached_twice
	recovers_from hca-ctl inject catastrophic
	run_program multicast exit_while_attached_twice
	finishes unbind_card 0
	expect_nothing_lent 0
}

counts_attaches() {
	survivable_fabric
	leaks_nothing run_program multicast attaches_are_counted
	leaks_nothing run_program multicast repeated_attaches_have_a_limit
}

let_it_detach() {
	kill -s USR1 "$JOB"
	wait "$JOB"
	has_fired
}

# refused_detach COMMAND: only a reset can then take the QP out of its group.
refused_detach() {
	start_program multicast detach_when_told attached
	inject command-fail "$1"
	recovers_from let_it_detach
	run_program multicast members_receive_until_they_leave
}

survives_refusal() {
	survivable_fabric
	leaks_nothing refused_detach "$1"
}

require_model_for_all

for command in MGID_HASH READ_MCG WRITE_MCG; do
	add_case "a detach succeeds though firmware refuses $command" survives_refusal $command
done
add_case "attaches under several LIDs are counted, up to a limit" counts_attaches
add_case "a program that exits while attached twice leaves nothing behind" leaves_nothing_behind
run_cases
