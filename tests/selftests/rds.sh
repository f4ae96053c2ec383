#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# RDS frees its regions and its PD from a work item, which its remove() does not wait for.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

send_messages() {
	run_program rds_messages send_with_regions "$PATIENCE"
}

rds_regions() {
	rdma resource show mr dev "$(ib_device 0)" | grep -c '^dev ' || true
}

# Under any driver, RDS leaks the connections that it still has when it is unloaded.
unload_rds() {
	stop_sm
	unbind_card 0
	unbind_card 1
	modprobe -r rds_rdma
}

start_rds() {
	if [[ ${DRIVERS[0]} == rust ]]; then
		survivable_fabric
	else
		survivable_fabric_of_any_driver
	fi
	NAME=$(ib_device 0)
	connect_in_one_namespace
	modprobe rds_rdma
	defer unload_rds
	send_messages
	expect "regions" "$(rds_regions)" -gt 0
}

# delay_rds MILLISECONDS: only RDS has regions, so its work item is what waits.
delay_rds() {
	require_model
	start_rds
	inject command-late HW2SW_MPT --ms "$1"
}

expect_no_oops() {
	expect_no_match "the kernel's log" "$(case_kernel_log warn)" '^(BUG|WARNING|Oops)'
}

expect_card_under_its_name() {
	activate_ports
	expect "the device's name" "$(ib_device 0)" = "$NAME"
	pingpong 0 ibv_rc_pingpong -c -e
	expect_no_oops
}

unbinds() {
	start_rds
	unbind_card 0
	! has_model || expect_nothing_lent 0
	expect_no_oops
}

recovers() {
	require_model
	start_rds
	recovers_from inject catastrophic
	expect_card_under_its_name
	raise_new_interface datagram
	ip neighbour flush dev "${INTERFACES[1]}"
	crosses_the_cable 1 send_messages
}

unbind_waits_a_little() {
	delay_rds 1500
	unbind_card 0
	has_fired
	expect_nothing_lent 0
	probe_card 0
	expect_card_under_its_name
}

is_unused() {
	file_is /sys/module/rust_hca/refcnt 0
}

unbind_leaves_objects_behind() {
	delay_rds 15000
	unbind_card 0
	has_logged "outlive"
	expect_nothing_lent 0
	wait_until is_unused
	probe_card 0
	expect_card_under_its_name
}

unloading_waits() {
	delay_rds 15000
	remove_rust_hca
	has_logged "outlive"
	expect_nothing_lent 0
	# Waits for the work item, which would call into the module.
	modprobe -r rds_rdma
	expect_no_oops
}

require_programs rdma ip

add_case "RDS carries messages, and the card unbinds under it" unbinds
add_case "RDS carries messages again after a recovery" recovers
# The C driver frees the device under RDS.
if [[ ${DRIVERS[0]} == rust ]]; then
	add_case "unbind waits for objects that are freed a little late" unbind_waits_a_little
	add_case "unbind leaves objects behind that are freed very late" unbind_leaves_objects_behind
	add_case "unloading waits for objects that are freed very late" unloading_waits
fi
run_cases
