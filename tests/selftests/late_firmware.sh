#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The parts of the start-up that only late firmware has.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

entries_have_a_cache_line_each() {
	local line card

	restore_fabric
	line=$(awk '/^cache_alignment/ { print $3; exit }' /proc/cpuinfo)
	note "cache line: $line bytes"
	for card in 0 1; do
		expect "card $card: strides" "$(hca-ctl count cqe_stride eqe_stride --card $card)" = "$line $line"
	done
}

# The model checks that the configuration has all that firmware asked for.
mad_demux_is_echoed_whole() {
	restore_fabric
	unbind_card 0
	inject reply MAD_DEMUX 0xffc 00000001
	reset_stats
	probe_card 0
	has_ib_device 0
	expect_stat commands.MAD_DEMUX -eq 2
	expect_stat violations -eq 0
}

qos_is_on_request() {
	restore_fabric
	expect_stat qos -eq 0
	remove_rust_hca
	if [[ ${DRIVERS[0]} == rust ]]; then
		arrange rust none enable_qos=Y
	else
		modprobe -r mlx4_ib mlx4_core
		defer modprobe -r mlx4_ib mlx4_core
		modprobe mlx4_core enable_qos=Y
	fi
	expect_stat qos -eq 1
}

require_model_for_all
[[ $HCA_PROFILE == connectx3-@(late|pro)* ]] || skip_all "needs late firmware"

add_case "each CQE and EQE has a cache line to itself" entries_have_a_cache_line_each
add_case "firmware gets all the MADs that it asks for" mad_demux_is_echoed_whole
add_case "enable_qos turns enhanced QoS on" qos_is_on_request
run_cases
