#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each allocation and each command of the verbs that create something fails in turn.
# STEP_STRIDE=N tries only every Nth of a verb, from a first one that SEED picks.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

STRIDE=${STEP_STRIDE:-1}

# sweep PROGRAM_CASE
sweep() {
	local summary seed

	restore_fabric
	pause_sm
	use_seed
	seed=$RANDOM
	summary=$(leaks_nothing run_program failures "$1" "$STRIDE" "$seed")
	note "$summary"
}

user_allocations() {
	restore_fabric
	allow_failed_allocations 13
	sweep fail_each_allocation
}

# The consumer can arm only the kernel's own fault injection. It runs in this shell's process.
fail_each_kernel_allocation() {
	local nth left=0 status failures=0 refusals=0

	use_seed
	for ((nth = 1 + RANDOM % STRIDE; left == 0; nth += STRIDE)); do
		status=0
		echo $nth >"$FAIL_NTH"
		run_consumer create_each_object || status=$?
		read -r left <"$FAIL_NTH"
		echo 0 >"$FAIL_NTH"
		((left == 0)) || expect "the status when no allocation fails" $status -eq 0
		failures=$((failures + !left)) refusals=$((refusals + status))
	done
	note "$failures allocations, $refusals of them with an error"
	expect "refusals" $refusals -gt 0
}

kernel_allocations() {
	restore_fabric
	allow_failed_allocations 13
	pause_sm
	if has_fault_injection; then
		leaks_nothing run_consumer fail_each_allocation
		note "$(case_kernel_log | sed -n 's/^hca_consumer: failed: //p' | xargs)"
	else
		leaks_nothing fail_each_kernel_allocation
	fi
}

fail_each_kernel_command() {
	local command

	for command in SW2HW_CQ SW2HW_SRQ SW2HW_MPT RST2INIT_QP; do
		inject command-fail $command
		expect_failure run_consumer create_each_object
		expect_stat faults_armed -eq 0
	done
	run_consumer create_each_object
}

kernel_commands() {
	restore_fabric
	pause_sm
	leaks_nothing fail_each_kernel_command
}

# A QP has entries in five tables, and may be the first in a chunk of each.
fail_each_icm_mapping() {
	local nth

	use_seed
	for ((nth = 1 + RANDOM % STRIDE % 5; nth <= 5; nth += STRIDE)); do
		inject command-fail MAP_ICM --nth "$nth"
		run_program failures create_qps_until_refused
		expect_stat faults_armed -eq 0
	done
}

icm_mappings() {
	restore_fabric
	pause_sm
	leaks_nothing fail_each_icm_mapping
}

# The card would keep memory that the program is about to get back.
refused_destruction_resets_the_card() {
	survivable_fabric
	inject command-fail HW2SW_CQ
	recovers_from run_program attributes nothing
	has_logged 'HW2SW_CQ failed with status 0x01 .*; stopping the card'
}

require_model_for_all
use_consumer

add_case "each allocation of a program's verbs" user_allocations
add_case "each command of a program's verbs" sweep fail_each_command
add_case "each allocation of the kernel's verbs" kernel_allocations
add_case "each command of the kernel's verbs" kernel_commands
add_case "each mapping of ICM for a QP" icm_mappings
add_case "a refused destruction resets the card" refused_destruction_resets_the_card
run_cases
