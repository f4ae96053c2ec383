#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Loading and unloading whichever drivers HCA_DRIVERS names.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

unload_all() {
	remove_rust_hca
	[[ ! -d /sys/module/mlx4_ib ]] || rmmod mlx4_ib
	[[ ! -d /sys/module/mlx4_core ]] || rmmod mlx4_core
}

expect_cards_released() {
	local card command

	for card in 0 1; do
		expect_failure has_ib_device $card
		command=$(setpci -s "${CARDS[card]}" COMMAND)
		expect "card $card: bus mastering" $((0x$command & 4)) -eq 0
		! has_model || expect_nothing_lent $card
	done
}

unloads_an_active_fabric() {
	restore_fabric
	! has_model || expect_stat lent_bytes -gt 0
	unload_all
	expect_cards_released
	expect_clean_kernel_log
}

loads_again() {
	local card

	unload_all
	restore_fabric
	for card in 0 1; do
		is_bound_to $card "${DRIVERS[card]}"
		expect_match "name" "$(ib_device $card)" '^mlx4_[0-9]+$'
		expect "ports" "$(cd "$(ib_path $card)/ports" && echo *)" = "1 2"
	done
	[[ ${DRIVERS[*]} == *c* ]] || expect_no_match "modules" "$(lsmod)" '^mlx4_'
	expect_no_match "errors" "$(case_kernel_log err)" .
	pingpong 0 ibv_rc_pingpong -c
}

has_been_reset() {
	(($(hca-ctl count resets --card "$1")))
}

# The first card is held up in its reset, so the second is ready before it.
starts_side_by_side() {
	require_model
	unload_all
	inject flash-update --ms 4000
	reset_stats
	hca-ctl stats --card 1 --reset >/dev/null
	background insmod "$RUST_HCA_KO"
	wait_until has_been_reset 1
	expect "the first card's commands" "$(hca-ctl count commands --card 0)" -eq 0
	wait "$JOB"
	expect "the names" "$(ib_device 0) $(ib_device 1)" = "mlx4_0 mlx4_1"
}

require_programs setpci ibv_rc_pingpong
add_case "unloading an active fabric leaves nothing behind" unloads_an_active_fabric
add_case "loading again logs no error and carries traffic" loads_again
[[ ${DRIVERS[*]} != 'rust rust' ]] ||
	add_case "cards are reset side by side, and named in PCI order" starts_side_by_side
run_cases
