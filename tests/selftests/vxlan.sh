#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# VXLAN offload on ConnectX-3 Pro. The peer's kernel checks the sums that the card has made.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/steering.sh
source "$HERE/lib/steering.sh"

# Not the port that the model starts with.
UDP_PORT=8472

is_offloaded() {
	[[ $(hca-ctl count "port$PORT.vxlan" steering.vxlan_port --card 0) == "1 $1" ]]
}

# add_tunnel NAME OPTIONS: until the case ends. In the options, ^ stands for the other card's 1 or 2.
add_tunnel() {
	local card

	for card in 0 1; do
		defer ip_batch $card "link delete $1"
		ip_batch $card "link add $1 up type vxlan dev ${INTERFACES[card]} ${2//^/$((2 - card))}"
	done
}

# start_tunnel OPTIONS
start_tunnel() {
	add_addresses
	add_tunnel tunnel "id 42 dstport $UDP_PORT $*"
	wait_until is_offloaded $UDP_PORT
}

# carries_within TUNNEL
carries_within() {
	# shellcheck disable=SC2034 # for ip_traffic
	local ADDRESSES=(198.51.100.{1,2}) ADDRESSES6=(2001:db8:1::{1,2})

	on_both "address replace 198.51.100.%/24 dev $1" "address replace 2001:db8:1::%/64 dev $1 nodad"
	reset_stats
	carries_ip
}

checksum_errors() {
	"$@" nstat -asz '*InCsumErrors' IpInHdrErrors | awk '{ sum += $2 } END { print sum }'
}

expect_offloads() {
	local count

	for count in checksummed segmented checked; do
		expect_stat ethernet.tunnel_$count "$1" 0
	done
}

# offloads OPTIONS
offloads() {
	local before

	expect_match "features" "$(ethtool -k "${INTERFACES[0]}")" '^tx-udp_tnl-segmentation: on'
	defer on_peer ethtool -K "${INTERFACES[1]}" rx on
	on_peer ethtool -K "${INTERFACES[1]}" rx off
	before=$(checksum_errors on_peer)
	start_tunnel "$@"
	expect_match "the ports" "$(ethtool --show-tunnels "${INTERFACES[0]}")" "port $UDP_PORT, vxlan"
	carries_within tunnel
	expect_offloads -gt
	expect "the peer's checksum errors" "$(checksum_errors on_peer)" -eq "$before"
}

# leaves_to_the_kernel OPTIONS: of a second tunnel.
leaves_to_the_kernel() {
	start_tunnel remote 192.0.2.^
	add_tunnel second "id 43 $*"
	carries_within second
	expect_offloads -eq
	is_offloaded $UDP_PORT
}

follows_the_tunnels() {
	start_tunnel remote 192.0.2.^
	on_both 'link delete tunnel'
	wait_until model_count_is "port$PORT.vxlan" -eq 0
	add_tunnel second 'id 43 dstport 4790 remote 192.0.2.^'
	wait_until is_offloaded 4790
	carries_within second
	expect_offloads -gt
}

errors_exceed() {
	(($(checksum_errors) > $1))
}

notices_a_bad_inner_checksum() {
	local before

	start_tunnel remote 192.0.2.^ nolearning
	ip_batch 0 'link set tunnel address 00:00:5e:00:53:01' 'address add 198.51.100.1/24 dev tunnel'
	before=$(checksum_errors)
	on_link flow_queues send_bad_inner_checksum $UDP_PORT
	wait_until errors_exceed "$before"
}

spreads_inner_flows() {
	start_tunnel remote 192.0.2.^ nolearning
	on_link flow_queues inner_flows_take_every_queue $UDP_PORT "$(receive_queues)"
}

# outlasts COMMAND...
outlasts() {
	spend_cards
	start_tunnel remote 192.0.2.^
	"$@"
	wait_for_link
	wait_until is_offloaded $UDP_PORT
	carries_within tunnel
	expect_offloads -gt
}

use_steering_cards
card_is connectx3-pro || skip_all "needs a ConnectX-3 Pro"
require_programs nstat
load_modules vxlan

add_steering_case "inner checksums and segmentation" $MANAGED offloads remote 192.0.2.^ noudpcsum
add_steering_case "the same with outer checksums, and a multicast group" $MANAGED offloads group 233.252.0.1 udpcsum
add_steering_case "a second port is left to the kernel" $MANAGED leaves_to_the_kernel dstport 4790 remote 192.0.2.^
add_steering_case "IPv6 outside is left to the kernel" $MANAGED leaves_to_the_kernel dstport $UDP_PORT remote 2001:db8::^
add_steering_case "the port follows the tunnels" $MANAGED follows_the_tunnels
add_steering_case "a bad inner checksum is noticed" $MANAGED notices_a_bad_inner_checksum
(($(nproc) == 1)) || add_steering_case "inner flows are spread" $MANAGED spreads_inner_flows
add_steering_case "the offload outlasts a new address, and down and up" $MANAGED outlasts \
	on_both 'link set @ address 00:00:5e:00:53:1%' 'link set @ '{down,up}
! is_ours || add_steering_case "the offload outlasts a recovery" $MANAGED outlasts crash_card
run_cases
