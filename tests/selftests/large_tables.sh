#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Tables that may not fit in memory: the card works, or is refused by name.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

oom_kills() {
	awk '$1 == "oom_kill" { print $2 }' /proc/vmstat
}

# expect_refusal CARD SETTING...: it names one of them.
expect_refusal() {
	local refusal names=("${@:2}") IFS='|'

	refusal=$(case_kernel_log err | grep "${CARDS[$1]}: probe failed: ") ||
		fail "card $1 has no InfiniBand device, and no line says why"
	expect "lines that explain" "$(wc -l <<<"$refusal")" -eq 1
	expect_match "the refusal" "$refusal" "${names[*]%=*}"
	expect_nothing_lent "$1"
	note "$refusal"
}

# fits_or_is_refused SETTING...: the second card gets what the first has left.
fits_or_is_refused() {
	local kills card working=()

	kills=$(oom_kills)
	defer remove_rust_hca
	arrange rust rust "$@"
	for card in 0 1; do
		if has_ib_device $card; then
			working+=("$card")
		else
			expect_refusal $card "$@"
		fi
	done
	expect_no_shortage "$kills"

	case ${#working[@]} in
	1) carries_traffic_alone "${working[0]}" ;;
	2)
		start_sm 0 1
		pingpong 0 ibv_rc_pingpong -c -e
		;;
	esac
	expect_no_shortage "$kills"
}

# expect_no_shortage KILLS_BEFORE
expect_no_shortage() {
	expect_no_match "the log" "$(case_kernel_log)" 'oom-killer|Out of memory|allocation failure|vmalloc error'
	expect "OOM kills" "$(oom_kills)" -eq "$1"
}

# carries_traffic_alone CARD: the C driver, with its usual tables, takes the other.
carries_traffic_alone() {
	local peer=$((1 - $1))

	echo mlx4_core >"$PCI/devices/${CARDS[peer]}/driver_override"
	load_modules mlx4_ib
	is_bound_to $peer c || probe_card $peer
	start_sm 0 1
	pingpong 0 ibv_rc_pingpong -c -e
}

require_model_for_all

for settings in 'log_num_qp=24 log_num_srq=24 log_num_mpt=24' 'log_num_mtt=31 log_mtts_per_seg=0' \
	log_num_cq={22,23,24} \
	'log_num_qp=24 log_num_cq=24 log_num_srq=24 log_num_mpt=24 log_num_mtt=31 log_mtts_per_seg=0'; do
	# shellcheck disable=SC2086 # one word for each setting
	add_case "$settings starts no OOM killer" fits_or_is_refused $settings
done
run_cases
