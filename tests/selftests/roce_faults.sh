#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# RoCE under traffic, when its address, its interface or its card goes; and failing commands.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/roce.sh
source "$HERE/lib/roce.sh"

# After the fault, the program must be able to end, and a new connection must work.
works_again() {
	stop_pinging
	raise_roce_ports 1
	wait_until port_is 0 "$PORT" ACTIVE
	wait_for_gids
	wait_until rping_succeeds
	expect_no_kernel_report
}

rping_succeeds() {
	(run_case "rping_validates 0")
}

loses_its_address() {
	local before

	address_vlan
	before=$(table_entries)
	start_pinging
	ip address delete "${ADDRESSES[0]}/24" dev near100
	wait_until eval "! find_gid 0 ${ADDRESSES[0]} 1"
	ip address add "${ADDRESSES[0]}/24" dev near100
	works_again
	wait_until tables_are "$before"
}

moves_to_another_namespace() {
	local name=${INTERFACES[0]} objects

	address_vlan
	objects=$(hca-ctl count objects.qp --card 0)
	start_pinging
	ip link set "$name" netns "$PEER_NAMESPACE"
	wait_until port_is 0 "$PORT" DOWN
	on_peer ip link set "$name" netns 1
	ip_batch 0 "link set $name up" "link set near100 up"
	works_again
	wait_until model_count_is objects.qp -eq "$objects"
}

outlives_a_fatal_error() {
	local before

	address_vlan
	before=$(table_entries)
	start_pinging
	crash_card
	wait_until has_announced 0
	works_again
	wait_until tables_are "$before"
}

unbinds_in_use() {
	spend_cards
	address_vlan
	start_pinging
	finishes unbind_card 0
	expect_nothing_lent 0
	stop_pinging
	expect_no_kernel_report
}

fails_each_step() {
	local before

	before=$(table_entries)
	(run_case fails_over_a_vlan)
	wait_until tables_are "$before"
}

fails_over_a_vlan() {
	local qps command

	address_vlan
	qps=$(hca-ctl count objects.qp --card 0)
	for command in {RST2INIT,INIT2RTR,RTR2RTS}_QP; do
		inject command-fail "$command"
		expect_failure rping_succeeds
		has_fired
		wait_until model_count_is objects.qp -eq "$qps"
	done
	wait_until rping_succeeds
}

gid_is_refused() {
	local name=${INTERFACES[0]} gids

	gids=$(hca-ctl count "port$PORT.gids" --card 0)
	defer ip address flush dev "$name"
	inject command-fail SET_PORT
	ip address add 198.51.100.7/32 dev "$name"
	wait_until has_fired
	ip address add 198.51.100.8/32 dev "$name"
	wait_until find_gid 0 198.51.100.8 "${VERSIONS[-1]}"
	expect_failure find_gid 0 198.51.100.7 1
	expect_stat "port$PORT.gids" -eq $((gids + 2 * ${#VERSIONS[@]} - 1))
}

# management_qp_goes_on VERSION
management_qp_goes_on() {
	find_gid 0 "${ADDRESSES[0]}" "$1"
	run_consumer roce_management_error "$REPLY"
	rping_validates 0
}

has_events_in_a_bond() {
	require_module bonding
	spend_cards
	modprobe bonding max_bonds=0
	defer ip link delete bond
	ip_batch 0 "link add name bond up type bond mode active-backup miimon 100" \
		"link set ${INTERFACES[0]} down" "link set ${INTERFACES[0]} master bond"
	wait_until port_is 0 "$PORT" ACTIVE
	start_program events watch watching
	pull_cable
	wait_until has_printed 'port error'
	replace_cable
	wait_until has_printed 'port active'
}

keeps_the_network_without_roce() {
	spend_cards
	hca-ctl set --card 0 port2=eth
	unbind_card 0
	inject command-fail MAD_IFC
	probe_card 0
	has_logged 'going on without RoCE: '
	expect_failure has_ib_device 0
	raise_roce_ports 1
	address_untagged
	ping -q -c 1 -w "$PATIENCE" "${ADDRESSES[1]}"
}

keeps_its_mac_entry() {
	local before

	spend_cards
	address_vlan
	before=$(hca-ctl count "port$PORT.macs" --card 0)
	start_pinging
	ip link set "${INTERFACES[0]}" address 00:00:5e:00:53:01
	wait_until find_gid 0 0200:5eff:fe00:5301 1
	expect_stat "port$PORT.macs" -eq $((before + 1))
	works_again
}

leaves_pages_for_programs() {
	ip link set "${INTERFACES[0]}" down
	RAISE_INTERFACE="ip link set ${INTERFACES[0]} up" run_program user_pages send_rings_leave_the_last_pages
	raise_roce_ports 1
}

use_roce_cards
use_consumer

add_roce_case "an address is removed under traffic" loses_its_address
add_roce_case "the interface moves to another namespace under traffic" moves_to_another_namespace
add_roce_case "the card is unbound under traffic" unbinds_in_use
# The rest count on what only this driver does, such as keeping its interface through a recovery.
is_ours || run_cases
add_roce_case "a GID that firmware refuses leaves no entry" gid_is_refused
add_roce_case "a connection that fails at any step leaks nothing" fails_each_step
for version in "${VERSIONS[@]}"; do
	add_roce_case "version $version: QP1 goes on after a failed send" \
		in_version "$version" management_qp_goes_on "$version"
done
add_roce_case "a connected QP keeps its MAC entry when the interface takes another" keeps_its_mac_entry
add_roce_case "an interface leaves the last UAR pages to programs" leaves_pages_for_programs
add_roce_case "RoCE is back after a fatal error" outlives_a_fatal_error
add_roce_case "a port in a bond has its events" has_events_in_a_bond
add_roce_case "a failure of the RDMA device leaves the network" keeps_the_network_without_roce
run_cases
