#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An Ethernet port with bad frames, bad completions, no memory, and a card that goes away.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

# loses_frames STATISTIC FAULT...: the three that the fault hits, and no other.
loses_frames() {
	local before

	[[ $1 == - ]] || before=$(statistic "$1")
	inject "${@:2}" --count 3
	expect "frames that arrive, of 20" "$(frames burst 20 1000)" -eq 17
	[[ $1 == - ]] || wait_until statistic_is "$1" -eq $((before + 3))
}

# With rx-all the port passes them on, and the C driver still drops them.
takes_a_bad_fcs() {
	local expected=20

	is_ours || expected=17
	defer ethtool -K "${INTERFACES[0]}" rx-all off
	ethtool -K "${INTERFACES[0]}" rx-all on
	reset_stats
	inject bad-fcs --count 3
	expect "frames that arrive, of 20" "$(frames burst 20 1000)" -eq $expected
	expect_stat ethernet.malformed -eq 0
	has_fired
}

checksum_errors() {
	nstat -asz TcpInCsumErrors | awk '/^Tcp/ { print $2 }'
}

leaves_bad_checksums_to_the_kernel() {
	local version before

	add_addresses
	for version in 4 6; do
		before=$(checksum_errors)
		inject bad-checksum
		ip_traffic $version tcp 200000
		expect "bad checksums" "$(checksum_errors)" -eq $((before + 1))
	done
}

# outlasts FAULT...: a connection goes on, and the card holds what it held.
outlasts() {
	local before

	add_addresses
	before=$(holdings)
	start_stream
	inject "$@"
	wait_until has_fired
	finish_stream
	wait_until holdings_are "$before"
	expect "replacements of the queues" "$(log_count 'replacing the queues')" -le 1
}

# An old socket may have used up ARP's tries while nothing got through. What is sent in the second
# after those finds no route.
wait_for_peer() {
	wait_for_link
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"
}

# Meanwhile, a queue that port 2 has given up must not look stalled.
resets_a_stalled_queue() {
	local before second=${SECOND_INTERFACES[0]-} start

	if [[ $second ]]; then
		defer ip link set "$second" down
		defer on_peer ip link set "${SECOND_INTERFACES[1]}" down
		on_peer ip link set "${SECOND_INTERFACES[1]}" up
		ip link set "$second" up
		ethtool -L "$second" tx 1
		wait_until file_is "/sys/class/net/$second/carrier" 1
	fi
	start=$SECONDS
	# The watchdog looks only at a queue that is full, and any stray frame may be the one that stalls.
	defer ethtool -L "${INTERFACES[0]}" tx "$(nproc)"
	ethtool -L "${INTERFACES[0]}" tx 1
	wait_for_link
	before=$(statistic tx_timeout)
	add_addresses
	ip_traffic 4 udp 1 1
	inject send-stall
	background socat -u -b 1400 /dev/zero "UDP4-SENDTO:${ADDRESSES[1]}:9,sndbuf=4000000"
	wait_until has_fired
	wait_until statistic_is tx_timeout -gt "$before"
	kill "$JOB"
	wait_for_peer
	carries_ip
	[[ $second ]] || return 0
	wait_until eval "((SECONDS > $start + 17))"
	expect_match "port 2" "$(ethtool -S "$second")" ' tx_timeout: 0$'
}

# Until the case ends, or until the command that it leaves in ALLOW_PAGES.
refuse_receive_pages() {
	local range

	if has_fault_injection; then
		read -ra range < <(code_range __page_pool_alloc_netmems_slow)
		set_fault_injection fail_page_alloc "require-start=${range[0]}" "require-end=${range[1]}" \
			min-order=0 times=-1 probability=100
		ALLOW_PAGES="echo 0 >$FAULT_INJECTION/fail_page_alloc/probability"
	else
		load_saboteur empty_page_pools=1
		ALLOW_PAGES="rmmod hca_saboteur"
	fi
}

# Once the ring is empty no frame completes, so nothing but the driver's own timer can refill it.
refills_its_ring_later() {
	defer ethtool -G "${INTERFACES[0]}" rx 1024
	ethtool -G "${INTERFACES[0]}" rx 256
	wait_for_link
	refuse_receive_pages
	reset_stats
	: >"$SCRATCH/program"
	background "$HERE/frames" hoard "${INTERFACES[@]}" 1500 >>"$SCRATCH/program"
	wait_until has_printed hoarding
	wait_until model_count_is ethernet.no_buffer -gt 0
	wait_until statistic_is rx_fifo_errors -gt 0
	eval "$ALLOW_PAGES"
	wait_for_link
	expect "frames that arrive, of 100" "$(frames burst 100 1000)" -eq 100
}

outlasts_a_pulled_cable() {
	local before

	add_addresses
	before=$(holdings)
	start_stream
	pull_cable
	wait_until carrier_is 0
	replace_cable
	finish_stream
	expect "the card's objects" "$(holdings)" = "$before"
}

raise_interface_again() {
	wait_until find_interface 0 1
	INTERFACES[0]=$REPLY
	save_interfaces
	defer ip address flush dev "$REPLY"
	ip link set "$REPLY" up
	ip address replace "${ADDRESSES[0]}/24" dev "${INTERFACES[0]}"
	wait_for_peer
	ip_traffic 4 tcp 200000
}

is_unbound_in_mid_transfer() {
	add_addresses
	start_stream
	finishes unbind_card 0
	expect_nothing_lent 0
	kill "$STREAM"
	probe_card 0
	raise_interface_again
}

dies_in_mid_transfer() {
	local before

	add_addresses
	before=$(holdings)
	start_stream
	crash_card
	kill "$STREAM"
	raise_interface_again
	wait_until holdings_are "$before"
}

use_ethernet_cards
require_programs nstat socat

# These count frames, so they come before any interface has an address to announce.
add_ethernet_case "runts" loses_frames rx_errors runt
add_ethernet_case "giants" loses_frames rx_length_errors giant
add_ethernet_case "a bad FCS" loses_frames rx_crc_errors bad-fcs
! card_is connectx3-pro || add_ethernet_case "a bad FCS with rx-all" takes_a_bad_fcs
if is_ours; then
	add_ethernet_case "receives that complete in error" loses_frames rx_errors receive-error
	# The C driver trusts these, and reads beyond its buffers.
	for length in 0 5 1600 20000 0xffffffff; do
		add_ethernet_case "a completion for $length bytes" loses_frames rx_errors receive-length $length
	done
	add_ethernet_case "a completion for a send that was not posted" outlasts send-index 5000
else
	add_ethernet_case "receives that complete in error" loses_frames - receive-error
fi
add_ethernet_case "no memory for receive buffers" refills_its_ring_later
add_ethernet_case "bad checksums" leaves_bad_checksums_to_the_kernel
add_ethernet_case "a send that completes in error" outlasts send-error
add_ethernet_case "a stalled send queue" resets_a_stalled_queue
add_ethernet_case "a pulled cable in mid-transfer" outlasts_a_pulled_cable
add_ethernet_case "unbind in mid-transfer" is_unbound_in_mid_transfer
add_ethernet_case "a fatal error in mid-transfer" dies_in_mid_transfer
run_cases
