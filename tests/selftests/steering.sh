#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The steering mode that each log_num_mgm_entry_size selects, and InfiniBand in those modes.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/steering.sh
source "$HERE/lib/steering.sh"

USUAL=10

# with_value VALUE COMMAND...
with_value() {
	if ! is_loaded_with "$1" || ! ports_are_active 1; then
		is_loaded_with "$1" || load_with_steering "$1"
		start_sm 0 1
	fi
	"${@:2}"
}

# selects VALUE
selects() {
	local b0=1 managed=0 static=0 size=$((1 << ($1 > 0 ? $1 : USUAL))) members info

	members=$(((size - 32) / 4))
	if [[ $HCA_PROFILE == connectx?(2)?(,*) ]]; then
		b0=0
	elif (($1 <= 0)); then
		b0=0 managed=1 size=512 members=62
		! has_late_firmware || static=$((-$1 >> 2))
	fi
	is_loaded_with "$1" || load_with_steering "$1"
	expect "B0, device-managed, static, and the entry size" \
		"$(hca-ctl count steering.{b0,managed,static,entry_size} --card 0)" = "$b0 $managed $static $size"
	info=$(ibv_devinfo -v -d "$(ib_device 0)")
	expect_match "the device" "$info" "max_mcast_qp_attach:\s+$members\$"
	# Only late firmware steers what arrives on InfiniBand ports.
	if ((managed)) && has_late_firmware; then
		expect_match "the device" "$info" MANAGED_FLOW_STEERING
	else
		expect_no_match "the device" "$info" MANAGED_FLOW_STEERING
	fi
}

refuses_other_values() {
	local value

	remove_drivers
	for value in -8 6 13; do
		expect_failure modprobe mlx4_core log_num_mgm_entry_size=$value
	done
	expect_match "the log" "$(case_kernel_log warn)" log_num_mgm_entry_size
	expect_nothing_lent 0
}

has_no_rules() {
	model_count_is objects.rules -eq 0
}

groups_are_rules() {
	reset_stats
	run_program multicast "$1"
	expect_stat commands.QP_FLOW_STEERING_ATTACH -gt 0
	wait_until has_no_rules
}

# The model drops unicast for a QP in that range, unless it has a rule.
expect_steered_unicast() {
	local address range

	address=$(interface_file address)
	address=${address//:/}
	range=$(hca-ctl trace --card 0 | sed -nE 's/^FLOW_STEERING_IB_UC_QP_RANGE in=(\w+) .*/\1/p' | tail -n 1)
	expect "IPoIB's QP, against the first that is steered" $((0x${address:2:6})) -ge $((range >> 32))
	expect "IPoIB's QP, against the last" $((0x${address:2:6})) -le $((range & 0xffffff))
}

# carries_ipoib MODE
carries_ipoib() {
	start_ipoib "$1"
	! has_late_firmware || expect_steered_unicast
	ip_traffic 4 tcp 200000
	ip link set "${INTERFACES[0]}" down
	wait_until has_no_rules
	ip link set "${INTERFACES[0]}" up
	on_card 1 ip neighbour flush all
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"
}

require_model_for_all
require_programs ip ping ibv_devinfo

add_case "-1 selects device-managed steering, where the card has it" selects $MANAGED
if [[ $HCA_PROFILE != connectx?(2)?(,*) ]]; then
	for name in members_receive_until_they_leave own_card_hears_a_send colliding_groups_stay_apart \
		full_group_refuses_one_more exit_while_attached_twice; do
		add_case "by rules: ${name//_/ }" with_value $MANAGED groups_are_rules $name
	done
	add_case "by rules: IPoIB in datagram mode" with_value $MANAGED carries_ipoib datagram
	add_case "by rules: IPoIB in connected mode" with_value $MANAGED carries_ipoib connected
fi
add_case "0 selects the same" selects 0
add_case "-7 selects static steering, where firmware has it" selects $STATIC
add_case "-7: members receive" with_value $STATIC run_program multicast members_receive_until_they_leave
add_case "12 selects the largest entries" selects 12
add_case "12: members receive" with_value 12 run_program multicast members_receive_until_they_leave
add_case "7 selects the smallest entries" selects 7
add_case "7: a full group refuses one more" with_value 7 run_program multicast full_group_refuses_one_more
# Ours takes the default for them, as for any parameter, which `parameters` checks.
is_ours || add_case "other values are refused" refuses_other_values
add_case "10 selects the usual entries" selects $USUAL
run_cases
