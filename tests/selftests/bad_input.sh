#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Requests that the library would never send.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

without_leaks() {
	if has_model; then leaks_nothing "$@"; else "$@"; fi
}

mutations_are_harmless() {
	local summary

	require_own_fabric
	pause_sm
	summary=$(without_leaks run_program mutations mutate "${MUTATIONS:-400}")
	note "$summary"
}

is_refused() {
	[[ $1 != *_in_attributes || ${DRIVERS[0]} == rust || $(uname -r) != 7.0.* ]] || skip "mlx4_ib needs Linux 7.1"
	without_leaks run_program raw_commands "$1"
}

use_fabric

names=$("$HERE/raw_commands" --list) || ktap_exit_fail_msg "cannot run raw_commands"
for name in $names; do
	add_case "${name//_/ }" is_refused "$name"
done
add_case "mutated requests give an error before any command, or an object" mutations_are_harmless
add_program_cases isolation
run_cases
