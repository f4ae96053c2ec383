#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Traffic classes, priority flow control and rate limits, as the card is told of them.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

# tool OBJECT set|show [ARG...]
tool() {
	dcb "$1" "$2" dev "${INTERFACES[0]}" "${@:3}"
}

# expect_card KEY VALUES: for each of the eight priorities or classes.
expect_card() {
	expect "$1" "$(hca-ctl count "dcb$PORT.$1"{0..7} --card 0)" = "$2"
}

set_classes() {
	tool ets set prio-tc all:0 3:1 5:2 7:7 tc-tsa all:ets 6:strict 7:strict tc-bw all:0 0:50 1:30 2:20
}

# Strict classes come first, the highest before the others. A class without a share gets the least.
expect_classes() {
	expect_card class '0 0 0 1 0 2 0 7'
	expect_card group '7 7 7 7 7 7 1 0'
	expect_card share '50 30 20 1 1 1 100 100'
	expect_match "the classes" "$(tool ets show prio-tc tc-bw | xargs)" \
		'prio-tc 0:0 1:0 2:0 3:1 4:0 5:2 6:0 7:7 tc-bw 0:50 1:30 2:20 3:0 '
}

sets_classes() {
	set_classes
	expect_classes
	expect_failure tool ets set tc-bw 0:51
	expect_failure tool ets set tc-tsa 7:cbs
	expect_classes
}

# Up to 25.5 Gb/s a limit is rounded up to 100 Mb/s. A class without one gets 255 Gb/s.
# dcb(8) gives the kernel bytes a second, which that takes for kb/s.
set_limits() {
	tool maxrate set tc-maxrate all:0 0:150000bps 1:30000000bps
}

expect_limits() {
	expect_card limit "200 30000$(printf ' 255000%.0s' {1..6})"
	expect "the limits" "$(dcb -j maxrate show dev "${INTERFACES[0]}" | jq -c '.tc_maxrate[:3]')" = '[200000,30000000,0]'
}

limits_classes() {
	set_classes
	set_limits
	expect_limits
	expect_classes
}

expect_pfc() {
	expect "pause and PFC" "$(hca-ctl count "port$PORT".{tx_pause,rx_pause,pfctx,pfcrx} --card 0)" = "0 0 40 40"
	expect_match "PFC" "$(tool pfc show prio-pfc)" '2:off 3:on 4:off 5:on 6:off'
}

pfc_replaces_pause() {
	spend_cards
	tool pfc set prio-pfc all:off 3:on 5:on
	expect_pfc
	tool pfc set prio-pfc all:off
	expect "PFC" "$(hca-ctl count "port$PORT".{pfctx,pfcrx} --card 0)" = "0 0"
}

# qdisc add|delete [CLASSES]
qdisc() {
	tc qdisc "$1" dev "${INTERFACES[0]}" root ${2:+mqprio num_tc "$2" map 0 1 2 3 0 $(($2 - 3)) 0 $(($2 - 1)) hw 1}
}

# sends_with PRIORITY: whether a datagram of that priority leaves by a ring that forces it.
sends_with() {
	reset_stats
	socat -u - "UDP4:${ADDRESSES[1]}:9,priority=$1" <<<datagram
	wait_until model_count_is "dcb$PORT.sent$1" -eq 1
}

has_rings_for_each_priority() {
	expect_failure qdisc add 4
	qdisc add 8
	wait_for_link
	add_addresses
	carries_ip
	sends_with 3
	sends_with 5
	sends_with 7
	qdisc delete
	wait_for_link
	reset_stats
	carries_ip
	expect_card sent '0 0 0 0 0 0 0 0'
}

limit_ring() {
	echo "$1" >"/sys/class/net/${INTERFACES[0]}/queues/tx-0/tx_maxrate"
}

limits_a_ring() {
	local rate

	for rate in 100 5000; do
		limit_ring $rate
		expect_stat "dcb$PORT.ring_limits" -eq $rate
	done
	expect_failure limit_ring 100000
	expect_stat "dcb$PORT.ring_limits" -eq 5000
	limit_ring 0
	expect_stat "dcb$PORT.ring_limits" -eq 0
}

qcn() {
	"$HERE/congestion" "$1" "${INTERFACES[@]}"
}

expect_qcn() {
	expect_card qcn '0 0 0 1 0 0 0 0'
	qcn reads_as_set
}

sets_qcn() {
	qcn set
	expect_qcn
}

outlasts_a_recovery() {
	spend_cards
	qdisc add 8
	set_classes
	set_limits
	tool pfc set prio-pfc all:off 3:on 5:on
	limit_ring 100
	qcn set
	crash_card
	wait_for_link
	expect_classes
	expect_limits
	expect_pfc
	expect_qcn
	expect_stat "dcb$PORT.ring_limits" -eq 100
	add_addresses
	sends_with 5
}

use_ethernet_cards
has_late_firmware || skip_all "needs late firmware"
require_programs dcb tc socat
load_modules sch_mqprio

add_ethernet_case "classes and their shares" sets_classes
add_ethernet_case "a limit for each class" limits_classes
add_ethernet_case "a limit for a send ring" limits_a_ring
add_ethernet_case "congestion notification" sets_qcn
add_ethernet_case "mqprio gives each priority its rings" has_rings_for_each_priority
add_ethernet_case "priority flow control replaces pause" pfc_replaces_pause
! is_ours || add_ethernet_case "all of it outlasts a recovery" outlasts_a_recovery
run_cases
