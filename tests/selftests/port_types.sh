#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Dual-protocol ports: the hint, the owner's choice, and sensing.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

SUGGESTS_ETHERNET=port1=vpi,port2=vpi,hint=eth
NEVER_MS=3600000

# has_ports 'NUMBER...': the InfiniBand ones.
has_ports() {
	local port numbers=()

	for port in "$PCI/devices/${CARDS[0]}"/infiniband/*/ports/*; do
		! file_is "$port/link_layer" InfiniBand 2>/dev/null || numbers+=("${port##*/}")
	done
	[[ ${numbers[*]} == "$1" ]]
}

# has_interfaces 'DEV_PORT...': the Ethernet ones.
has_interfaces() {
	[[ $(grep -lsx 1 "$PCI/devices/${CARDS[0]}"/net/*/type | sed 's/type$/dev_port/' | xargs -r cat | sort | xargs) == "$1" ]]
}

# load_with KEY=VALUE,... [PARAMETER...]: card 0 has those figures, and card 1 the C driver.
load_with() {
	arrange none c
	set_figures "$1"
	defer remove_rust_hca
	arrange rust c "${@:2}"
}

pull_cables() {
	inject link-down
	defer hca-ctl inject link-up
}

has_sensed() {
	(($(hca-ctl count commands.SENSE_PORT --card 0) >= $1))
}

sensing_beats_the_hint() {
	load_with $SUGGESTS_ETHERNET
	has_ports '1 2'
}

the_owner_beats_the_hint() {
	load_with $SUGGESTS_ETHERNET,sense_ms=$NEVER_MS port_type_array=1,1
	has_ports '1 2'
}

the_owner_keeps_a_port_for_ethernet() {
	load_with port1=vpi,port2=vpi,sense_ms=$NEVER_MS port_type_array=1,2
	has_ports 1
	has_interfaces 1
}

comes_up_with_its_cable() {
	arrange none c
	pull_cables
	load_with $SUGGESTS_ETHERNET
	has_interfaces '0 1'
	reset_stats
	wait_until has_sensed 4
	has_ports ''
	expect_stat resets -eq 0

	hca-ctl inject link-up
	wait_until has_ports '1 2'
	wait_until has_interfaces ''
	start_sm 1 1
	pingpong 0 ibv_rc_pingpong -c -e
}

waits_for_a_slow_peer() {
	load_with $SUGGESTS_ETHERNET,sense_ms=8000
	wait_until has_announced 1
	has_ports '1 2'
	expect changes "$(log_count 'a port has sensed another type')" -eq 1
}

follows_a_slow_ethernet_peer() {
	load_with port1=vpi,port2=vpi,cable=eth,sense_ms=8000
	wait_until has_announced 1
	has_interfaces '0 1'
	has_ports ''
}

stays_quiet_on_ethernet() {
	load_with port1=vpi,port2=vpi,cable=eth
	reset_stats
	wait_until has_sensed 4
	has_ports ''
	expect_stat resets -eq 0
	unbind_card 0
	expect_nothing_lent 0
}

the_owner_ends_the_wait() {
	local file=$PCI/devices/${CARDS[0]}/mlx4_port1

	load_with $SUGGESTS_ETHERNET,sense_ms=$NEVER_MS
	expect "the type" "$(<"$file")" = 'auto (eth)'
	echo ib >"$file"
	expect "the type" "$(<"$file")" = ib
	has_ports 1
}

the_owner_turns_a_port_to_ethernet() {
	load_with $SUGGESTS_ETHERNET
	echo eth >"$PCI/devices/${CARDS[0]}/mlx4_port2"
	has_ports 1
	has_interfaces 1
}

infiniband_follows_ethernet() {
	load_with port1=eth,roce=0
	has_ports 2
	has_interfaces 0
	start_sm 0 2
	pingpong 0 ibv_rc_pingpong -c -i 2
}

# Firmware's flag for ports of different types is in this byte, beside others that the card has.
ports_change_together() {
	local folder=$PCI/devices/${CARDS[0]}

	arrange none c
	set_figures port1=vpi,port2=vpi,sense_ms=$NEVER_MS
	defer remove_rust_hca
	inject reply QUERY_DEV_CAP 0x46 83
	arrange rust c
	expect_failure tee "$folder/mlx4_port1" <<<eth
	has_logged 'port 1 stays as it is: .* of one type'
	has_ports '1 2'
	echo eth >"$folder/mlx4_port2"
	has_ports ''
	has_interfaces '0 1'
}

# Port 2 changes under a program that sends on port 1, and ends as it began.
changes_under_traffic() {
	local file=$PCI/devices/${CARDS[0]}/mlx4_port2 before change

	load_with port2=vpi
	start_sm 1 1
	before=$(hca-ctl count objects.{qp,cq,eq,mpt,mtt_entries} --card 0)
	start_program events outlive_the_card sending
	reset_stats
	for ((change = 0; change < ${PORT_CHANGES:-2}; change += 2)); do
		echo eth >"$file"
		has_interfaces 1
		echo ib >"$file"
		has_ports '1 2'
	done
	expect_stat resets -eq 0
	wait "$JOB"
	activate_ports
	pingpong 0 ibv_rc_pingpong -c
	expect "the card's objects" "$(hca-ctl count objects.{qp,cq,eq,mpt,mtt_entries} --card 0)" = "$before"
	unbind_card 0
	expect_nothing_lent 0
}

set_mtu() {
	echo 2048 >"$PCI/devices/${CARDS[0]}/mlx4_port1_mtu"
}

a_failed_change_is_undone() {
	load_with $SUGGESTS_ETHERNET
	inject command-fail QUERY_PORT
	expect_failure set_mtu
	has_fired
	expect "the MTU" "$(<"$PCI/devices/${CARDS[0]}/mlx4_port1_mtu")" -eq 4096
	has_ports '1 2'
}

# The subnet manager holds its bit in the capability mask until after the device has gone.
a_change_drops_the_old_consumers_bits() {
	local before

	load_with port2=vpi
	before=$(<"$(ib_path 0)/ports/1/cap_mask")
	start_sm 0 1
	expect "the mask" "$(<"$(ib_path 0)/ports/1/cap_mask")" != "$before"
	set_mtu
	expect "the mask" "$(<"$(ib_path 0)/ports/1/cap_mask")" = "$before"
}

a_change_drops_the_old_interfaces_flag() {
	local folder=$PCI/devices/${CARDS[0]}

	load_with port2=vpi,cable=eth,s_tags=1
	ethtool --set-priv-flags "$(ls "$folder/net")" phv-bit on
	expect_stat port2.s_tags -eq 1
	echo ib >"$folder/mlx4_port2"
	echo eth >"$folder/mlx4_port2"
	expect_stat port2.s_tags -eq 0
}

has_been_sent() {
	(($(hca-ctl count "commands.$1" --card 0)))
}

# outlives_its_caller LATE COMMAND...: which is killed while the card works on the command LATE.
outlives_its_caller() {
	load_with $SUGGESTS_ETHERNET
	reset_stats
	inject command-late "$1" --ms 2000
	background "${@:2}"
	wait_until has_been_sent "$1"
	kill -s KILL "$JOB"
	wait_until has_exited "$JOB"
	has_ports '1 2'
	start_sm 0 1
}

sensing_of_port_2_leaves_port_1_alone() {
	local file=$PCI/devices/${CARDS[0]}/mlx4_port2

	load_with port1=ib,port2=vpi,cable=eth
	reset_stats
	env printf 'eth\n\0' >"$file"
	expect "the type" "$(<"$file")" = eth
	nap 4
	reset_stats
	nap 4
	expect_stat commands.SENSE_PORT -eq 0
	echo auto >"$file"
	wait_until has_sensed 2
	expect "the type" "$(<"$file")" = 'auto (eth)'
	expect starts "$(announcements)" -eq 1
}

# keeps_its_types COMMAND...
keeps_its_types() {
	load_with $SUGGESTS_ETHERNET
	set_figures sense_ms=$NEVER_MS
	"$@"
	wait_until has_announced 1
	has_ports '1 2'
}

require_model_for_all

add_case "a port that senses InfiniBand runs, whatever firmware suggests" sensing_beats_the_hint
add_case "port_type_array=1,1 runs ports that sense nothing" the_owner_beats_the_hint
add_case "port_type_array=1,2 gives a port of each kind" the_owner_keeps_a_port_for_ethernet
add_case "a card without cables comes up when it gets them" comes_up_with_its_cable
add_case "a card comes up, once, when its peer wakes" waits_for_a_slow_peer
add_case "a card turns to Ethernet when such a peer wakes" follows_a_slow_ethernet_peer
add_case "a card on Ethernet stays bound, and is not restarted" stays_quiet_on_ethernet
add_case "recovery keeps the ports' types" keeps_its_types hca-ctl inject catastrophic
add_case "a function reset keeps the ports' types" keeps_its_types reset_function
add_case "a new MTU keeps the ports' types" keeps_its_types set_mtu
add_case "writing ib brings up a port that senses nothing" the_owner_ends_the_wait
add_case "writing eth makes an interface of a port" the_owner_turns_a_port_to_ethernet
add_case "InfiniBand on port 2 follows Ethernet on port 1, on a card without RoCE" infiniband_follows_ethernet
add_case "ports that must be of one type change together" ports_change_together
add_case "changes of a type under traffic leak nothing" changes_under_traffic
add_case "port 2's sensing goes off and on without a restart" sensing_of_port_2_leaves_port_1_alone
add_case "a change that fails is undone" a_failed_change_is_undone
add_case "a change drops the bits that the old consumers set" a_change_drops_the_old_consumers_bits
add_case "a change drops the old interface's 802.1ad flag" a_change_drops_the_old_interfaces_flag
add_case "a new MTU outlives its writer" outlives_its_caller SET_PORT set_mtu
add_case "a function reset outlives its writer" outlives_its_caller RUN_FW reset_function
run_cases
