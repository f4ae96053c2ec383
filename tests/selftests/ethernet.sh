#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Ethernet traffic, with the data checked. ETHERNET_MEGABYTES sets how much.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

BYTES=$((${ETHERNET_MEGABYTES:-4} * 1000000))

has_the_cards_identity() {
	local speed=40000

	! card_is connectx connectx2 || speed=10000
	expect "the address" "$(interface_file address)" = 00:02:c9:a0:00:11
	expect_match "the permanent address" "$(ethtool -P "${INTERFACES[0]}")" ' 00:02:c9:a0:00:11$'
	expect "MTU, speed and duplex" \
		"$(interface_file mtu) $(interface_file speed) $(interface_file duplex)" = "1500 $speed full"
}

# The short datagrams have every length around those at which a descriptor changes its shape.
carries_traffic() {
	add_addresses
	ip_traffic "$1" udp 0 200 1440 1480 20000 20000
	ip_traffic "$1" tcp $BYTES
}

expect_no_bad_checksums() {
	expect "bad checksums" "$("$@" nstat -asz | awk '/CsumErrors|InHdrErrors/ { sum += $2 } END { print sum }')" -eq 0
}

# The peer's kernel checks the sums that this card has made.
offloads_are_used() {
	local feature features good version

	features=$(ethtool -k "${INTERFACES[0]}")
	for feature in rx-checksumming tx-checksum-ipv{4,6} scatter-gather tx-tcp{,6}-segmentation \
		generic-receive-offload receive-hashing {r,t}x-vlan-offload rx-vlan-filter; do
		expect_match "features" "$features" "^\s*$feature: on"
	done
	add_addresses
	defer on_peer ethtool -K "${INTERFACES[1]}" rx on
	on_peer ethtool -K "${INTERFACES[1]}" rx off
	good=$(statistic rx_csum_good)
	for version in 4 6; do
		reset_stats
		ip_traffic $version udp 1 10
		expect_stat ethernet.checksummed -ge 10
		expect_stat ethernet.inline -ge 10
		expect_stat blueflame_sends -gt 0
		ip_traffic $version tcp 500000
		expect_stat ethernet.segmented -gt 0
	done
	expect_no_bad_checksums on_peer
	wait_until statistic_is rx_csum_good -gt $((good + 600))
}

# Each range takes an odd number of blocks, so in one of two a descriptor lies across the ring's end.
wraps_inline_frames() {
	defer ethtool -G "${INTERFACES[0]}" tx 1024
	ethtool -G "${INTERFACES[0]}" tx 64
	wait_for_link
	add_addresses
	ip_traffic 4 udp 0 70 0 70 0 70 0 70
}

works_without_offloads() {
	set_features tso off sg off tx off rx off gro off rxhash off
	add_addresses
	reset_stats
	carries_ip
	expect_stat ethernet.checksummed -eq 0
	expect_stat ethernet.segmented -eq 0
	expect_no_bad_checksums
}

# The card takes no inline frame of under 17 bytes.
sends_a_bare_header() {
	reset_stats
	printf '\xff\xff\xff\xff\xff\xff\x00\x00\x5e\x00\x53\x01\x88\xb5' | socat -u - "INTERFACE:${INTERFACES[0]}"
	wait_until model_count_is ethernet.sent -ge 1
}

carries_jumbo_frames() {
	local limit=9600 mtu

	! card_is connectx3-pro || limit=9900
	expect_failure ip link set "${INTERFACES[0]}" mtu $((limit + 1))
	add_addresses
	defer on_both 'link set @ mtu 1500'
	for mtu in 4000 $limit; do
		on_both "link set @ mtu $mtu"
		wait_for_link
		expect "the longest frames that arrive" "$(frames burst 20 $((mtu + 14)))" -eq 20
		# Around the ends of a receive descriptor's buffers.
		ip_traffic 4 udp 2000 2010 4050 4058 6100 6104 8148 8152 $((mtu - 30)) $((mtu - 26))
		carries_ip 500000
	done
}

carrier_follows_the_cable() {
	add_addresses
	pull_cable
	wait_until carrier_is 0
	expect_match "the link" "$(ethtool "${INTERFACES[0]}")" 'Speed: Unknown'
	replace_cable
	wait_for_link
	carries_ip
}

closes_and_opens() {
	local before

	before=$(hca-ctl count objects.{qp,cq,mtt_entries} --card 0)
	ip link set "${INTERFACES[0]}" down
	expect_stat port1.link -eq 0
	expect_stat objects.multicast_groups -eq 0
	expect_stat port1.macs -eq 0
	ip link set "${INTERFACES[0]}" up
	wait_for_link
	expect "QPs, CQs and MTT entries" "$(hca-ctl count objects.{qp,cq,mtt_entries} --card 0)" = "$before"
	add_addresses
	carries_ip
}

capture_shows_both_directions() {
	local packets

	add_addresses
	ip_traffic 4 udp 333 333
	hca-ctl capture "$SCRATCH/the cable.pcap"
	packets=$(tcpdump -Z root -nvvr - 'udp and len = 375' <"$SCRATCH/the cable.pcap")
	expect_match "the capture" "$packets" '192.0.2.1.[0-9]+ > 192.0.2.2.*udp sum ok.* length 333'
	expect_match "the capture" "$packets" '192.0.2.2.[0-9]+ > 192.0.2.1.*udp sum ok.* length 333'
}

port_2_carries_traffic() {
	local INTERFACES=("${SECOND_INTERFACES[@]}")

	expect "the address" "$(interface_file address)" = 00:02:c9:a0:00:12
	defer ip link set "${INTERFACES[0]}" down
	defer on_peer ip link set "${INTERFACES[1]}" down
	on_both 'link set @ addrgenmode none' 'link set @ up'
	wait_for_link
	pull_cable 1
	add_addresses
	carries_ip
}

runs_beside_infiniband() {
	defer stop_sm
	start_sm 0 1
	add_addresses
	start_stream
	pingpong 0 ibv_rc_pingpong -c -e
	finish_stream
}

use_ethernet_cards
require_programs tcpdump nstat socat

add_ethernet_case "the interface has the card's address and speed" has_the_cards_identity
add_ethernet_case "TCP and UDP over IPv4" carries_traffic 4
add_ethernet_case "TCP and UDP over IPv6" carries_traffic 6
add_ethernet_case "checksums, segmentation, inline and BlueFlame sends" offloads_are_used
add_ethernet_case "inline frames across the send ring's end" wraps_inline_frames
add_ethernet_case "traffic without offloads" works_without_offloads
add_ethernet_case "a short frame of only a header" sends_a_bare_header
add_ethernet_case "jumbo frames up to the card's limit" carries_jumbo_frames
add_ethernet_case "the carrier follows the cable" carrier_follows_the_cable
add_ethernet_case "the interface goes down and up" closes_and_opens
add_ethernet_case "tcpdump reads the model's capture" capture_shows_both_directions
! has_two_ethernet_ports || add_ethernet_case "port 2 carries traffic" port_2_carries_traffic
add_ethernet_case "Ethernet on port 2 beside InfiniBand on port 1" port1=ib,port2=eth runs_beside_infiniband
run_cases
