#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An interface under device-managed steering: addresses, `ethtool -N` and accelerated RFS.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/steering.sh
source "$HERE/lib/steering.sh"

OWN=00:02:c9:a0:00:11
TARGETS=("$OWN" ff:ff:ff:ff:ff:ff 00:00:5e:00:53:01 01:00:5e:90:10:01)
TCP=6
UDP=17

# mode_takes DIGITS SETTING...
mode_takes() {
	ip link set "${INTERFACES[0]}" "${@:2}"
	wait_until passes "$1" "${TARGETS[@]}"
}

takes_its_addresses() {
	passes 1100 "${TARGETS[@]}"
	mode_takes 1101 allmulticast on
	mode_takes 1111 promisc on
	mode_takes 1111 allmulticast off
	mode_takes 1100 promisc off
	bridge fdb add "${TARGETS[2]}" dev "${INTERFACES[0]}" self
	ip maddress add "${TARGETS[3]}" dev "${INTERFACES[0]}"
	wait_until passes 1111 "${TARGETS[@]}"
	bridge fdb del "${TARGETS[2]}" dev "${INTERFACES[0]}" self
	ip maddress del "${TARGETS[3]}" dev "${INTERFACES[0]}"
	wait_until passes 1100 "${TARGETS[@]}"
	add_addresses
	carries_ip
}

tool() {
	ethtool "$1" "${INTERFACES[0]}" "${@:2}"
}

# add_rule LOCATION FLOW-TYPE...: until the case ends.
add_rule() {
	defer tool -N delete "$1"
	tool -N flow-type "${@:2}" loc "$1"
}

# takes_queue QUEUE PROTOCOL PORT [VLAN]: from 192.0.2.2 to that port of 192.0.2.1.
takes_queue() {
	on_link flow_queues take_one_queue "$2" "$3" "${4-0}" "$1"
}

# is_spread PROTOCOL PORT [VLAN]
is_spread() {
	on_link flow_queues take_every_queue "$1" "$2" "${3-0}" "$(receive_queues)"
}

is_dropped() {
	on_link flow_queues are_dropped "$1" "$2" 0
}

listed_rules() {
	tool -n | sed -n 's/^Filter: //p' | xargs
}

steers_by_port() {
	add_rule 1 udp4 dst-port 7000 action 0
	add_rule 2 udp4 dst-port 7001 action 1
	add_rule 3 tcp4 dst-port 7000 action 1
	takes_queue 0 $UDP 7000
	takes_queue 1 $UDP 7001
	takes_queue 1 $TCP 7000
	is_spread $TCP 7001
	expect "the rules" "$(listed_rules)" = "1 2 3"
	expect_match "rule 2" "$(tool -n rule 2 | xargs)" 'UDP over IPv4 .*Dest port: 7001 .*Direct to queue 1$'
	tool -N delete 2
	is_spread $UDP 7001
	expect_rules ethtool 2
}

steers_by_address() {
	add_rule 1 ip4 src-ip 192.0.2.9 action 0
	add_rule 2 tcp4 dst-ip 192.0.2.9 action 0
	add_rule 3 ether dst $OWN proto 0x86dd action 0
	is_spread $TCP 7000
	add_rule 6 ether dst $OWN proto 0x0800 action 1
	takes_queue 1 $TCP 7000
	add_rule 5 ip4 src-ip 192.0.2.2 action 0
	takes_queue 0 $TCP 7000
	add_rule 4 tcp4 dst-ip 192.0.2.1 action 1
	takes_queue 1 $TCP 7000
	takes_queue 0 $UDP 7000
}

steers_by_vlan() {
	defer ip link delete vlan100
	ip link add link "${INTERFACES[0]}" name vlan100 up type vlan id 100
	wait_until passes 1 $OWN/100
	add_rule 1 udp4 vlan 100 m 0xf000 action 1
	takes_queue 1 $UDP 7000 100
	is_spread $UDP 7000
}

drops() {
	add_rule 1 udp4 dst-port 7000 action -1
	is_dropped $UDP 7000
	is_spread $UDP 7001
	expect_match "the rule" "$(tool -n rule 1)" 'Action: Drop'
	add_rule 1 udp4 dst-port 7000 action 1
	takes_queue 1 $UDP 7000
	expect_rules ethtool 1
}

refuses_bad_rules() {
	local rule

	add_rule 1 udp4 dst-port 7000 action 1
	for rule in 'udp4 action 99 loc 1' 'udp4 action 0 loc 256' 'tcp6 action 0 loc 1' 'udp4 tos 4 action 0 loc 1' \
		'udp4 src-ip 192.0.2.0 m 0.0.0.255 action 0 loc 1' 'tcp4 dst-port 7000 m 0xff action 0 loc 1' \
		'ether proto 0x0800 action 0 loc 1' "ether dst $OWN src $OWN action 0 loc 1" 'ip4 action 0 loc 1'; do
		# shellcheck disable=SC2086 # its words
		expect_failure tool -N flow-type $rule
	done
	expect_failure tool -N delete 2
	expect "the rules" "$(listed_rules)" = 1
	expect_rules ethtool 1
	takes_queue 1 $UDP 7000
}

survives_a_full_table() {
	local count=0

	while add_rule $count udp4 dst-port $((7000 + count)) action 1 2>"$SCRATCH/error"; do
		expect "the rules that fit" $((++count)) -lt "$(profile_figure rules)"
	done
	expect_match "the error" "$(<"$SCRATCH/error")" 'Cannot allocate memory|No space left'
	expect "the rules" "$(listed_rules)" = "$(seq -s ' ' 0 $((count - 1)))"
	expect_rules ethtool $count
	takes_queue 1 $UDP 7000
	is_spread $UDP $((7000 + count))
	tool -N delete 0
	add_rule $count udp4 dst-port $((7000 + count)) action 1
	takes_queue 1 $UDP $((7000 + count))
}

follows_the_reader() {
	local cpu

	# The C driver keeps these rules until its interface is gone.
	spend_cards
	accelerate_flows
	add_addresses
	on_link flow_queues follow_their_reader $TCP
	# mlx4_en reads the ports from an skb's head, to which GRO has not pulled those of UDP.
	! is_ours || on_link flow_queues follow_their_reader $UDP
	# The stack asks once for a flow, so a vector that moved late would have misled it.
	for cpu in 0 1; do
		! is_ours || expect "interrupts of queue $cpu on the other CPU" \
			"$(awk -v irq="${INTERRUPTS[cpu + 1]}:" "\$1 == irq { print \$$((3 - cpu)) }" /proc/interrupts)" -eq 0
	done
	expect_stat rules.rfs -gt 0
}

static_steering_has_no_filters() {
	expect_match "features" "$(tool -k)" '^ntuple-filters: off \[fixed\]'
	expect_failure add_rule 1 udp4 dst-port 7000 action 0
	takes_its_addresses
}

# keeps_rules COMMAND...
keeps_rules() {
	add_rule 1 udp4 dst-port 7000 action 0
	add_rule 2 udp4 dst-port 7001 action -1
	"$@"
	expect "the rules" "$(listed_rules)" = "1 2"
	wait_until model_count_is rules.ethtool -eq 2
	takes_queue 0 $UDP 7000
	is_dropped $UDP 7001
	is_spread $UDP 7002
}

change_queues() {
	local before

	spend_cards
	before=$(interface_file carrier_changes)
	ip link set "${INTERFACES[0]}" mtu 4000
	tool -G rx 256 tx 256
	tool -L rx 1
	is_dropped $UDP 7001
	tool -L rx 2
	expect "changes of the carrier" "$(interface_file carrier_changes)" -eq "$before"
}

go_down_and_up() {
	ip link set "${INTERFACES[0]}" down
	raise_interface
}

recover() {
	crash_card
	wait_for_link
}

use_steering_cards
require_programs bridge

add_steering_case "addresses, lists and modes" $MANAGED takes_its_addresses
if (($(nproc) > 1)); then
	add_steering_case "rules by port" $MANAGED steers_by_port
	add_steering_case "rules by address, of which the first wins" $MANAGED steers_by_address
	add_steering_case "a rule by VLAN" $MANAGED steers_by_vlan
	add_steering_case "a rule that drops, and its replacement" $MANAGED drops
	add_steering_case "bad rules change nothing" $MANAGED refuses_bad_rules
	if is_ours; then
		add_steering_case "rules outlast down and up" $MANAGED keeps_rules go_down_and_up
		add_steering_case "rules outlast a recovery" $MANAGED keeps_rules recover
		add_steering_case "rules and the carrier outlast new queues" $MANAGED keeps_rules change_queues
	fi
	[[ ! -e /proc/sys/net/core/rps_sock_flow_entries ]] ||
		add_steering_case "accelerated RFS" $MANAGED follows_the_reader
	add_steering_case "a full table" $MANAGED rules=20 survives_a_full_table
fi
add_steering_case "static steering has addresses, and no filters" $STATIC static_steering_has_no_filters
run_cases
