#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module parameters: their defaults, their ranges and their effects.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

declare -A DEFAULTS=(
	[log_mtts_per_seg]=3 [log_num_mtt]=0 [log_num_qp]=18 [log_num_cq]=16 [log_num_srq]=16
	[log_num_mpt]=19 [msi_x]=1 [internal_err_reset]=1 [kernel_blueflame]=1 [port_type_array]='0,0'
	[debug_level]=0 [enable_64b_cqe_eqe]=Y [enable_4k_uar]=N [enable_qos]=N
	[udp_rss]=1 [pfctx]=0 [pfcrx]=0 [inline_thold]=104 [log_num_mgm_entry_size]=10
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
		'port_type_array=1,2' debug_level=5 enable_64b_cqe_eqe=N enable_4k_uar=Y enable_qos=Y
		log_num_mgm_entry_size=-7)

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

takes_settings_as_they_are_typed() {
	load_without_cards log-num-qp=0x10 enable_qos enable_64b_cqe_eqe=0
	expect "the values" "$(parameter log_num_qp) $(parameter enable_qos) $(parameter enable_64b_cqe_eqe)" = '16 Y N'
}

# Each gets a value of its type.
knows_every_parameter_of_the_c_modules() {
	local name settings=()

	for name in $(modinfo -F parmtype mlx4_core mlx4_ib mlx4_en | cut -d : -f 1); do
		[[ -v DEFAULTS[$name] ]] || settings+=("$name=1")
	done
	expect "parameters without an effect" ${#settings[@]} -gt 0
	load_without_cards "${settings[@]}"
	for name in "${settings[@]}"; do
		expect "lines about $name" "$(log_count "\b${name%=*}\b")" -eq 1
		has_logged "${name%=*} has no effect: "
	done
}

narrow_entries_carry_traffic() {
	require_model
	arrange rust c enable_64b_cqe_eqe=N enable_qos=Y
	# Only late firmware has enhanced QoS.
	expect "strides, and violations" "$(hca-ctl count cqe_stride eqe_stride violations --card 0)" = '32 32 0'
	start_sm 0 1
	pingpong 0 ibv_rc_pingpong -c -e
}

debug_level_logs_the_tables() {
	arrange rust none log_num_cq=11
	expect_failure has_logged 'cqc: '
	echo 1 >/sys/module/rust_hca/parameters/debug_level
	rebind_card 0
	has_logged 'cqc: 2048 entries'
}

recovery_can_be_turned_on_later() {
	require_model
	arrange rust none internal_err_reset=0
	echo 1 >/sys/module/rust_hca/parameters/internal_err_reset
	hca-ctl inject catastrophic
	wait_until has_announced 1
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

# uses_vectors MSI_X COUNT NAMES
uses_vectors() {
	arrange rust c "msi_x=$1"
	expect "MSI-X vectors" "$(vector_count)" -eq "$2"
	expect "the interrupts' names" "$(grep -o "mlx4[^ ]*${CARDS[0]}" /proc/interrupts | xargs)" = \
		"${3//ADDRESS/${CARDS[0]}}"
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
for value in -8 6 13; do
	add_case "log_num_mgm_entry_size=$value warns and falls back" \
		falls_back log_num_mgm_entry_size $value ' -7 to 0 or 7 to 12\b'
done
for setting in log_num_qp=99 log_num_cq=-1 log_num_srq=99 log_num_mpt=99 msi_x=-1 \
	internal_err_reset=2 kernel_blueflame=3; do
	add_case "$setting warns and falls back" falls_back "${setting%=*}" "${setting#*=}"
done
add_case "a port type out of range falls back, and the other stays" corrects_one_port_type
add_case "a value that is no number fails the load" refuses_a_word
add_case "dashes, hexadecimal and bare flags are taken" takes_settings_as_they_are_typed
add_case "the C modules' other parameters load, with one line each" knows_every_parameter_of_the_c_modules
add_case "enable_64b_cqe_eqe=N gives entries of 32 bytes" narrow_entries_carry_traffic
add_case "debug_level logs the tables" debug_level_logs_the_tables
add_case "internal_err_reset can be written" recovery_can_be_turned_on_later
add_case "table sizes set the device's limits" table_sizes_set_the_limits
add_case "msi_x=0 carries events on INTx" uses_vectors 0 0 mlx4_core@pci:ADDRESS+rust_hca-0@pci:ADDRESS
add_case "msi_x=2 carries events on two vectors" uses_vectors 2 2 \
	"mlx4-async@pci:ADDRESS+rust_hca-0@pci:ADDRESS mlx4-1@ADDRESS+rust_hca-1@pci:ADDRESS"
run_cases
