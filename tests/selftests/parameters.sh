#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module parameters: their defaults, their ranges and their effects.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

declare -A DEFAULTS=(
	[log_mtts_per_seg]=3 [log_num_mtt]=0 [log_num_qp]=18 [log_num_cq]=16 [log_num_srq]=16
	[log_num_mpt]=19 [msi_x]=1 [internal_err_reset]=1 [kernel_blueflame]=1 [port_type_array]='0,0'
)

# Parameters are checked at load, so no card need be probed.
load_without_cards() {
	arrange none none
	insert_rust_hca "$@"
}

device_limit() {
	ibv_devinfo -v -d "$(ib_device 0)" | awk -v key="$1:" '$1 == key { print $2 }'
}

shows_defaults() {
	local name

	load_without_cards
	for name in "${!DEFAULTS[@]}"; do
		expect "$name" "$(parameter "$name")" = "${DEFAULTS[$name]}"
	done
	expect_clean_kernel_log
}

shows_given_values() {
	local setting settings=(log_mtts_per_seg=7 log_num_mtt=8 log_num_qp=12 log_num_cq=11
		log_num_srq=10 log_num_mpt=13 msi_x=2 internal_err_reset=0 kernel_blueflame=0
		'port_type_array=1,2')

	load_without_cards "${settings[@]}"
	for setting in "${settings[@]}"; do
		expect "${setting%=*}" "$(parameter "${setting%=*}")" = "${setting#*=}"
	done
	expect_clean_kernel_log
}

# falls_back NAME VALUE [RANGE_REGEX]
falls_back() {
	local warning

	load_without_cards "$1=$2"
	expect "$1" "$(parameter "$1")" = "${DEFAULTS[$1]}"
	warning=$(case_kernel_log warn | grep -F "$1") || fail "no warning names $1"
	expect_match "the range" "$warning" "${3:-[0-9]+[^0-9]+[0-9]+}"
	expect_match "the default" "$warning" "\b${DEFAULTS[$1]}\b"
}

corrects_one_port_type() {
	load_without_cards port_type_array=0x1,7
	expect port_type_array "$(parameter port_type_array)" = 1,0
	has_logged 'port_type_array=7 is out of range 0-2'
}

refuses_a_word() {
	arrange none none
	expect_failure insert_rust_hca log_mtts_per_seg=three
}

# Up to half of a table this small is reserved.
table_sizes_set_the_limits() {
	local limit

	arrange rust none log_num_qp=17 log_num_cq=11 log_num_srq=10 log_num_mpt=13
	for limit in max_qp:17 max_cq:11 max_srq:10 max_mr:13; do
		expect "${limit%:*}" "$(device_limit "${limit%:*}")" -le $((1 << ${limit#*:}))
		expect "${limit%:*}" "$(device_limit "${limit%:*}")" -gt $((1 << (${limit#*:} - 2)))
	done
}

# uses_vectors MSI_X COUNT
uses_vectors() {
	arrange rust c "msi_x=$1"
	expect "MSI-X vectors" "$(vector_count)" -eq "$2"
	start_sm 0 1
	pingpong 0 ibv_rc_pingpong -c -e
}

require_programs ibv_devinfo
add_case "sysfs shows the defaults" shows_defaults
add_case "sysfs shows the values given" shows_given_values
for value in -1 8 1000; do
	add_case "log_mtts_per_seg=$value warns and falls back" \
		falls_back log_mtts_per_seg $value '\b0[^0-9]+7\b'
done
for value in -1 7 32; do
	add_case "log_num_mtt=$value warns and falls back" \
		falls_back log_num_mtt $value '\b8[^0-9]+31\b'
done
for setting in log_num_qp=99 log_num_cq=-1 log_num_srq=99 log_num_mpt=99 msi_x=-1 \
	internal_err_reset=2 kernel_blueflame=3; do
	add_case "$setting warns and falls back" falls_back "${setting%=*}" "${setting#*=}"
done
add_case "a port type out of range falls back, and the other stays" corrects_one_port_type
add_case "a value that is no number fails the load" refuses_a_word
add_case "table sizes set the device's limits" table_sizes_set_the_limits
add_case "msi_x=0 carries events on INTx" uses_vectors 0 0
add_case "msi_x=2 carries events on two vectors" uses_vectors 2 2
run_cases
