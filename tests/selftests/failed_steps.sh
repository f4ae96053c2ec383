#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each allocation and each command of the verbs that create something fails in turn.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/sweeps.sh
source "$HERE/lib/sweeps.sh"

on_quiet_fabric() {
	restore_fabric
	pause_sm
	"$@"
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

# The card would keep memory that the program is about to get back.
refused_destruction_resets_the_card() {
	survivable_fabric
	inject command-fail HW2SW_CQ
	recovers_from run_program attributes nothing
	has_logged 'HW2SW_CQ failed with status 0x01 .*; stopping the card'
}

require_model_for_all
use_consumer

add_case "each allocation of a program's verbs" on_quiet_fabric sweep_program failures allocation
add_case "each command of a program's verbs" on_quiet_fabric sweep_program failures command
add_case "each allocation of the kernel's verbs" on_quiet_fabric sweep_kernel_allocations
add_case "each command of the kernel's verbs" on_quiet_fabric sweep_kernel_commands
add_case "each mapping of ICM for a QP" on_quiet_fabric leaks_nothing fail_each_icm_mapping
add_case "a refused destruction resets the card" refused_destruction_resets_the_card
run_cases
