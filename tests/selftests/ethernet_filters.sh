#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Which frames an Ethernet port takes, and the devices that owners stack on it.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

OWN=00:02:c9:a0:00:11
BROADCAST=ff:ff:ff:ff:ff:ff
# Both from the ranges for documentation.
OTHER=00:00:5e:00:53:01
GROUP=01:00:5e:90:10:01
NEW_HOME=rust_hca-moved

takes_only_its_own() {
	passes 1100 $OWN $BROADCAST $OTHER $GROUP
}

# Drivers change their filters some time after they were asked to.
is_back_to_normal() {
	wait_until takes_only_its_own
}

follows_a_changed_address() {
	defer ip link set "${INTERFACES[0]}" address $OWN
	ip link set "${INTERFACES[0]}" address $OTHER
	wait_until passes 01 $OWN $OTHER
	expect_stat port1.macs -eq 1
	expect_match "the permanent address" "$(ethtool -P "${INTERFACES[0]}")" " $OWN\$"
	add_addresses
	carries_ip
	ip_batch 0 "link set ${INTERFACES[0]} "{down,up}
	wait_for_link
	passes 01 $OWN $OTHER
	ip link set "${INTERFACES[0]}" address $OWN
	is_back_to_normal
}

# list_addresses PREFIX COUNT: sets LIST, and ONES to a digit for each.
list_addresses() {
	local index

	LIST=() ONES=
	for ((index = 1; index <= $2; index++)); do
		printf -v 'LIST[index]' '%s:%02x' "$1" $index
		ONES+='1'
	done
}

# change_unicast_list add|del
change_unicast_list() {
	printf "fdb $1 %s dev ${INTERFACES[0]} self\n" "${LIST[@]}" | bridge -batch -
}

# Under A0, and beyond the MAC table, only promiscuous mode can take more addresses.
takes_a_unicast_list() {
	local stranger=1

	[[ $(profile_figure steering) == a0 ]] || (($1 > 127)) || stranger=0
	list_addresses ${OTHER%:*} "$1"
	change_unicast_list add
	wait_until passes "${ONES}1$stranger" "${LIST[@]}" $OWN ${OTHER%:*}:ff
	change_unicast_list del
	wait_until passes "${ONES//1/0}" "${LIST[@]}"
	is_back_to_normal
	wait_until model_count_is port1.macs -eq 1
}

# change_multicast_list add|del: a batch of ip(8) would end with the first.
change_multicast_list() {
	local group

	for group in "${LIST[@]}"; do
		ip maddress "$1" "$group" dev "${INTERFACES[0]}"
	done
}

takes_a_multicast_list() {
	list_addresses ${GROUP%:*} 4
	change_multicast_list add
	wait_until passes "${ONES}0" "${LIST[@]}" ${GROUP%:*}:ff
	ip_batch 0 "link set ${INTERFACES[0]} "{down,up}
	wait_for_link
	wait_until passes "${ONES}0" "${LIST[@]}" ${GROUP%:*}:ff
	change_multicast_list del
	wait_until passes "${ONES//1/0}" "${LIST[@]}"
}

# takes_more promisc|allmulticast DIGITS: no frame may arrive twice.
takes_more() {
	ip link set "${INTERFACES[0]}" "$1" on
	wait_until passes "$2" $OWN $BROADCAST $OTHER $GROUP
	ip link set "${INTERFACES[0]}" "$1" off
	is_back_to_normal
}

# Frames for a group that has an entry never reach the default QPs.
shares_a_group_with_firmware() {
	local request=(hca-ctl inject op-request "00000000000100000000${GROUP//:/}" --eth)

	ip link set "${INTERFACES[0]}" allmulticast on
	wait_until passes 1 $GROUP
	reset_stats
	"${request[@]}"
	wait_until model_count_is op_requests.served -eq 1
	wait_until passes 1 $GROUP
	ip link set "${INTERFACES[0]}" allmulticast off
	is_back_to_normal
	"${request[@]}" --leave
	wait_until model_count_is op_requests.served -eq 2
}

stays_promiscuous_through_a_restart() {
	ip_batch 0 "link set ${INTERFACES[0]} "{'promisc on',down,up}
	wait_for_link
	wait_until passes 1111 $OWN $BROADCAST $OTHER $GROUP
	ip link set "${INTERFACES[0]}" promisc off
	is_back_to_normal
}

# stack NAME ARGUMENTS: a device on each card's interface, until the case ends.
stack() {
	defer on_both "link delete $1"
	on_both "link add link @ name $1 up $2"
}

filters_vlans() {
	stack vlan100 'type vlan id 100'
	wait_until passes 1100 $OWN/100 $BROADCAST/100 $OWN/101 $BROADCAST/4094
	ip link add link "${INTERFACES[0]}" name vlan4094 type vlan id 4094
	wait_until passes 101 $OWN/100 $OWN/101 $OWN/4094
	ip link delete vlan4094
	wait_until passes 10 $OWN/100 $OWN/4094
	ip link set "${INTERFACES[0]}" promisc on
	wait_until passes 111 $OWN/100 $OWN/101 $OTHER/4094
	ip link set "${INTERFACES[0]}" promisc off
	wait_until passes 100 $OWN/100 $OWN/101 $OTHER/4094
}

# carries_a_vlan OPERATOR [FEATURE off...]: the operator compares the tags that the card handles with 0.
carries_a_vlan() {
	(($# == 1)) || set_features "${@:2}"
	stack vlan100 'type vlan id 100'
	add_addresses vlan100 vlan100
	reset_stats
	carries_ip
	ip_traffic 4 udp 0 100 1472 1472
	expect_stat ethernet.tags_inserted "$1" 0
	expect_stat ethernet.tags_stripped "$1" 0
}

carries_two_tags() {
	local mtu=1500

	# This card keeps the FCS and strips neither tag, and mlx4_en's buffers lack room for all three.
	! { card_is connectx3-late && [[ " ${DRIVERS[*]} " == *" c "* ]]; } || mtu=1496
	stack outer 'type vlan protocol 802.1ad id 200'
	on_both "link add link outer name inner mtu $mtu up type vlan id 100"
	add_addresses inner inner
	carries_ip
	ip_traffic 4 udp $((mtu - 28)) $((mtu - 28))
}

carries_a_macvlan() {
	require_module macvlan
	stack macvlan "address ${OTHER%:*}:0% type macvlan mode bridge"
	add_addresses macvlan macvlan
	wait_until passes 1 $OTHER
	carries_ip
}

# The bridge has an address of its own, which the port must take too.
carries_a_bridge() {
	require_module bridge
	defer ip link delete bridge
	ip_batch 0 "link add name bridge address $OTHER up type bridge mcast_snooping 0 $*" \
		"link set ${INTERFACES[0]} master bridge"
	add_addresses bridge
	wait_until passes 1 $OTHER
	carries_ip
}

carries_a_vlan_aware_bridge() {
	carries_a_bridge vlan_filtering 1
	bridge vlan add vid 10-20 dev "${INTERFACES[0]}"
	wait_until passes 11 $OTHER/10 $OTHER/20
}

has_active_port() {
	file_is /sys/class/net/bond/bonding/active_slave "$1"
}

# bond_ports_show TEXT INTERFACE PEER_INTERFACE: at both ends of a cable.
bond_ports_show() {
	[[ $(ip -details link show "$2") == *" $1 "* && $(on_peer ip -details link show "$3") == *" $1 "* ]]
}

# Ports join the aggregator, and pass frames, seconds before LACP is done. It then disables them for
# a moment, so only its last state will do: in sync, collecting and distributing.
has_aggregated_both() {
	local settled='ad_actor_oper_port_state 63'

	bond_ports_show "$settled" "${INTERFACES[@]}" && bond_ports_show "$settled" "${SECOND_INTERFACES[@]}"
}

# start_bond OPTIONS: of both ports, on both cards.
start_bond() {
	local card first second

	spend_cards
	modprobe bonding max_bonds=0
	defer on_both 'link delete bond'
	for card in 0 1; do
		first=${INTERFACES[card]} second=${SECOND_INTERFACES[card]}
		ip_batch $card "link add name bond type bond miimon 100 $*" "link set $first down" \
			"link set "{"$first","$second"}" master bond" "link set bond up"
	done
	add_addresses bond bond
}

# loses_a_cable CHECK...: which holds once the bond has noticed.
loses_a_cable() {
	start_stream
	pull_cable 1
	wait_until "$@"
	finish_stream
	carries_ip
}

fails_over() {
	start_bond mode active-backup
	on_both 'link set bond type bond primary @'
	wait_until has_active_port "${INTERFACES[0]}"
	loses_a_cable has_active_port "${SECOND_INTERFACES[0]}"
}

aggregates() {
	start_bond mode 802.3ad lacp_rate fast xmit_hash_policy layer3+4
	wait_until has_aggregated_both
	expect "ports in the aggregator" "$(</sys/class/net/bond/bonding/ad_num_ports)" -eq 2
	carries_ip
	loses_a_cable bond_ports_show 'mii_status DOWN' "${INTERFACES[@]}"
}

moves_to_another_namespace() {
	local name=${INTERFACES[0]}

	spend_cards
	ip netns add $NEW_HOME
	defer ip netns delete $NEW_HOME
	ip link set "$name" netns $NEW_HOME
	ip -n $NEW_HOME -batch - <<<"address add ${ADDRESSES[0]}/24 dev $name"$'\n'"link set $name up"
	defer on_peer ip address flush dev "${INTERFACES[1]}"
	on_peer ip address add "${ADDRESSES[1]}/24" dev "${INTERFACES[1]}"
	nsenter --net=/run/netns/$NEW_HOME "$HERE/ip_traffic" tcp "${ADDRESSES[@]}" 200000

	# A namespace that ends gives the interface back.
	ip netns delete $NEW_HOME
	wait_until find_interface 0 1
	INTERFACES[0]=$REPLY
	ip link set "${INTERFACES[0]}" up
	wait_for_link
	is_back_to_normal
}

use_ethernet_cards
require_programs bridge

add_ethernet_case "only its own address and broadcast" is_back_to_normal
add_ethernet_case "a changed address" follows_a_changed_address
add_ethernet_case "a unicast list" takes_a_unicast_list 5
add_ethernet_case "a unicast list beyond the MAC table" takes_a_unicast_list 140
add_ethernet_case "a multicast list" takes_a_multicast_list
add_ethernet_case "promiscuous mode" takes_more promisc 1111
add_ethernet_case "all multicast" takes_more allmulticast 1101
# Firmware that keeps the rules has no need to ask for one.
if has_late_firmware && ! has_managed_steering; then
	add_ethernet_case "all multicast, with a group of firmware's" shares_a_group_with_firmware
fi
add_ethernet_case "promiscuous mode outlasts down and up" stays_promiscuous_through_a_restart
add_ethernet_case "the VLAN filter" filters_vlans
add_ethernet_case "a VLAN device, with the card's tags" carries_a_vlan -gt
add_ethernet_case "a VLAN device, with the kernel's tags" carries_a_vlan -eq rxvlan off txvlan off
add_ethernet_case "a VLAN within an 802.1ad VLAN" carries_two_tags
add_ethernet_case "macvlan" carries_a_macvlan
add_ethernet_case "a bridge" carries_a_bridge
add_ethernet_case "a VLAN-aware bridge" carries_a_vlan_aware_bridge
if has_two_ethernet_ports; then
	add_ethernet_case "an active-backup bond loses a cable" fails_over
	add_ethernet_case "an 802.3ad bond loses a cable" aggregates
fi
add_ethernet_case "a move to another namespace and back" moves_to_another_namespace
run_cases
