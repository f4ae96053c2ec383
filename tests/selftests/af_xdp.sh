#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# AF_XDP sockets. Behind an IOMMU, the model also sees memory being unmapped that is still posted.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"
# shellcheck source=tests/selftests/lib/xdp.sh
source "$HERE/lib/xdp.sh"

# socket_case CASE [NUMBER...]: with small rings, and the card holds afterwards what it held.
socket_case() {
	local before

	use_small_rings
	before=$(holdings)
	xdp_case xdp_sockets "$@"
	wait_until holdings_are "$before"
}

echoes_jumbo_frames() {
	set_mtus 9000
	xdp_case xdp_sockets cannot_bind 22
	socket_case echoes 60 9014 $ZERO_COPY_FRAGMENTS
}

refuses_whole_frame_program() {
	set_mtus 2000
	socket_case refuses_a_program_for_frames_in_pieces
}

drops_impossible_frames() {
	local before

	before=$(statistic tx_dropped)
	xdp_case xdp_sockets drops_impossible_frames
	expect "dropped frames" "$(statistic tx_dropped)" -eq $((before + 5))
}

# leave_sends_in_flight CASE
leave_sends_in_flight() {
	start_xdp_case bound xdp_sockets "$1"
	inject send-stall --card 0
	cue_xdp_case 'in flight'
	wait_until has_fired
}

# outlives COMMAND...
outlives() {
	leave_sends_in_flight outlives_its_queue
	"$@"
	cue_xdp_case
}

change_settings() {
	defer ethtool -G "${INTERFACES[0]}" rx 1024
	expect_failure ip link set "${INTERFACES[0]}" mtu 4000
	ethtool -G "${INTERFACES[0]}" rx 512
}

go_down_and_up() {
	ip_batch 0 "link set ${INTERFACES[0]} "{down,up}
}

crash_and_recover() {
	crash_card
	wait_until carrier_is 1
}

# is_closed [FAULT...]
is_closed() {
	local before

	before=$(holdings)
	leave_sends_in_flight is_closed_with_buffers_in_flight
	((!$#)) || inject "$@"
	cue_xdp_case
	has_fired
	wait_until holdings_are "$before"
}

fails_to_bind() {
	local before

	before=$(holdings)
	inject command-fail INIT2RTR_QP --nth 2
	xdp_case xdp_sockets cannot_bind 5
	expect "the card's objects" "$(holdings)" = "$before"
	xdp_case xdp_sockets echoes 2 200 $ZERO_COPY
}

outlives_an_unbind() {
	spend_cards
	leave_sends_in_flight outlives_its_interface
	finishes unbind_card 0
	expect_nothing_lent 0
	cue_xdp_case
	probe_card 0
}

use_ethernet_cards

add_ethernet_case "copying" socket_case echoes 20 1514 $COPYING
if is_ours; then
	add_ethernet_case "zero-copy" socket_case echoes 100 1514 $ZERO_COPY
	add_ethernet_case "zero-copy without need_wakeup" socket_case echoes 20 1514 0x4
	add_ethernet_case "zero-copy jumbo frames" echoes_jumbo_frames
	add_ethernet_case "a backlog of sends" socket_case sends_a_backlog 400
	add_ethernet_case "need_wakeup" socket_case asks_for_wakeups
	add_ethernet_case "frames that are too short, too long or unfinished" drops_impossible_frames
	add_ethernet_case "full frames pass from small buffers" socket_case \
		passes_full_frames_from_small_buffers
	add_ethernet_case "a program that cannot take a socket's pieces" refuses_whole_frame_program
	add_ethernet_case "a command fails during bind" fails_to_bind
	add_ethernet_case "in flight: new settings" outlives change_settings
	add_ethernet_case "in flight: down and up" outlives go_down_and_up
	add_ethernet_case "in flight: a fatal error" outlives crash_and_recover
	add_ethernet_case "in flight: close" is_closed
	add_ethernet_case "in flight: close, and no new queues at first" is_closed command-fail SW2HW_CQ
	add_ethernet_case "in flight: unbind" outlives_an_unbind
fi
run_cases
