#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each allocation and each command of the verbs that create something fails in turn.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# sweep PROGRAM_CASE
sweep() {
	local summary

	restore_fabric
	pause_sm
	summary=$(leaks_nothing run_program failures "$1")
	note "$summary"
}

user_allocations() {
	restore_fabric
	allow_failed_allocations 13
	sweep fail_each_allocation
}

kernel_allocations() {
	restore_fabric
	allow_failed_allocations 13
	pause_sm
	leaks_nothing run_consumer fail_each_allocation
	note "$(case_kernel_log | sed -n 's/^hca_consumer: failed: //p' | xargs)"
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

	for nth in {1..5}; do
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
