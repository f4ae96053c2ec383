#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# RoCE: ports and GIDs that follow the interface, and each transport, for programs and the kernel.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/roce.sh
source "$HERE/lib/roce.sh"

port_file_is() {
	read_port 0 "$PORT" "$1" && [[ $REPLY == *"$2" ]]
}

active_mtu_is() {
	[[ $(ibv_devinfo -d "$(ib_device 0)" -i "$PORT") =~ active_mtu:[[:space:]]+$1\  ]]
}

follows_the_interface() {
	local name=${INTERFACES[0]} version

	port_file_is link_layer Ethernet
	port_file_is gid_attrs/ndevs/0 "$name"
	port_file_is pkeys/0 0xffff
	for version in "${VERSIONS[@]}"; do
		find_gid 0 fe80:0000:0000:0000:0202:c9ff:fea0:0011 "$version"
	done
	port_file_is state ACTIVE
	active_mtu_is 4096
	defer ip link set "$name" mtu 4200
	ip link set "$name" mtu 1500
	active_mtu_is 1024
	start_program events watch watching
	pull_cable
	wait_until has_printed 'port error'
	wait_until port_file_is state DOWN
	replace_cable
	wait_until has_printed 'port active'
	wait_until port_file_is state ACTIVE
}

each_transport() {
	local name

	for name in {rc,uc}_{send,write_with_immediate} rc_read atomics ud_drops_a_wrong_qkey \
		sender_waits_for_a_late_receive; do
		run_program transports "$name"
	done
	run_program shared_queues xrc_reaches_each_srq_of_its_domain
}

each_manager_program() {
	for_each_client rping_validates
	for_each_client connects_and_sends udaddy
}

# over_a_vlan VERSION
over_a_vlan() {
	local before

	before=$(table_entries)
	(run_case "tagged_traffic $1")
	wait_until tables_are "$before"
}

over_ipv6() {
	local ADDRESSES=("${ADDRESSES6[@]}")

	"$@"
}

tagged_traffic() {
	address_vlan
	use_version "$1"
	reset_both_stats
	start_stream
	rping_validates 0
	over_ipv6 rping_validates 1
	finish_stream
	expect_roce "$1" 1
	# The C driver's address vector lacks the flag that asks for a tag.
	! is_ours || kernel_datagrams "$1" 100
}

gids_follow_under_traffic() {
	local name=${INTERFACES[0]} version=${VERSIONS[-1]} before

	address_vlan
	before=$(table_entries)
	start_pinging
	ip address add 198.51.100.7/24 dev "$name"
	wait_until find_gid 0 198.51.100.7 "$version"
	ip address delete 198.51.100.7/24 dev "$name"
	wait_until eval "! find_gid 0 198.51.100.7 $version"
	is_flowing
	defer ip link delete near200
	ip_batch 0 "link add link $name name near200 type vlan id 200" "link set near200 "{"addrgenmode none",up} \
		"address add 198.51.100.7/24 dev near200"
	wait_until find_gid 0 198.51.100.7 "$version"
	port_file_is "gid_attrs/ndevs/$REPLY" near200
	ip link delete near200
	wait_until eval "! find_gid 0 198.51.100.7 $version"
	is_flowing
	stop_pinging
	wait_until tables_are "$before"
}

follows_a_new_mac() {
	local last

	spend_cards
	ip link set "${INTERFACES[0]}" address 00:00:5e:00:53:01
	wait_until find_gid 0 0200:5eff:fe00:5301 1
	address_untagged
	rping_validates 1
	connects_and_sends 0 udaddy
	hca-ctl capture "$SCRATCH/cable"
	last=$(tcpdump -Z root -qenr - <"$SCRATCH/cable" | tail -n 60)
	expect_match "the last frames" "$last" '00:00:5e:00:53:01 >'
	expect_no_match "the last frames" "$last" 00:02:c9:a0:00:11
}

survives_a_full_table() {
	local name=${INTERFACES[0]} before commands=() index size

	address_untagged
	before=$(table_entries) size=$(profile_figure gids)
	for ((index = 1; index <= size / ${#VERSIONS[@]}; index++)); do
		commands+=("address add 198.51.100.$index/32 dev $name")
	done
	ip_batch 0 "${commands[@]}"
	wait_until model_count_is "port$PORT.gids" -eq "$size"
	wait_until has_logged 'unable to add gid.*error=-28'
	rping_validates 0
	ip_batch 0 "${commands[@]/ add / delete }"
	wait_until tables_are "$before"
}

counts_its_traffic() {
	local -A before least=([packets]=$((50 * 4)) [data]=$((50 * 4096 / 4)))
	local counters=(port_{xmit,rcv}_{packets,data}) name gained

	for name in "${counters[@]}"; do
		before[$name]=$(port_counter 0 "$name" "$PORT")
	done
	address_untagged
	ping -q -c 1 -w "$PATIENCE" "${ADDRESSES[1]}"
	for name in "${counters[@]}"; do
		expect "$name after frames that are not RoCE" "$(port_counter 0 "$name" "$PORT")" -eq "${before[$name]}"
	done
	find_gid 0 "${ADDRESSES[0]}" 1
	crosses_the_cable $((50 * 4096)) pingpong 0 ibv_rc_pingpong -c -g "$REPLY"
	# Data counts in words. Headers and acknowledgements come on top.
	for name in "${counters[@]}"; do
		gained=$(($(port_counter 0 "$name" "$PORT") - before[$name]))
		expect "$name" $gained -ge "${least[${name##*_}]}"
		expect "$name" $gained -le $((2 * least[${name##*_}]))
	done
}

counts_nothing() {
	expect "packets" "$(port_counter 0 port_xmit_packets "$PORT")" = 0
}

# beside_infiniband ROCE_PORT
beside_infiniband() {
	local other=$((3 - $1))

	spend_cards
	restart_cards "port$1=eth,port$other=ib"
	raise_roce_ports "$1"
	defer stop_sm
	start_sm 0 $other
	address_untagged
	start_pinging
	pingpong 0 ibv_rc_pingpong -c -e -i $other
	is_flowing
	stop_pinging
}

use_roce_cards
require_programs tcpdump udaddy mckey
use_consumer

add_roce_case "the port's state and MTU follow the interface" follows_the_interface
for version in "${VERSIONS[@]}"; do
	add_roce_case "version $version: RC, UC, UD and XRC" in_version "$version" each_transport
	add_roce_case "version $version: rping and udaddy" in_version "$version" each_manager_program
	add_roce_case "version $version: kernel datagrams" in_version "$version" kernel_datagrams "$version" 0
	add_roce_case "version $version: kernel RC and UC" in_version "$version" \
		consumer_in_version "$version" roce_connections
	add_roce_case "version $version: IPv4 and IPv6 over a VLAN, beside TCP" over_a_vlan "$version"
done
add_roce_case "mckey" in_version "${VERSIONS[-1]}" for_each_client mckey_reaches_a_member
! has_late_firmware || add_roce_case "a QP can block its own multicast" run_consumer roce_multicast_loopback
add_roce_case "GIDs follow addresses and VLANs under traffic, and all entries come back" gids_follow_under_traffic
add_roce_case "a full GID table harms nothing" survives_a_full_table
if card_is connectx2; then
	add_roce_case "a card without counters reports none" counts_nothing
else
	add_roce_case "the counters have RoCE traffic, and no other" counts_its_traffic
fi
add_roce_case "GIDs and packets follow a new MAC" follows_a_new_mac
add_roce_case "RoCE on port 1 beside InfiniBand on port 2" beside_infiniband 1
add_roce_case "RoCE on port 2 beside InfiniBand on port 1" beside_infiniband 2
run_cases
