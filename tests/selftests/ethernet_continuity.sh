#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What rust_hca keeps going where mlx4_en stops: through changes, failed changes and recovery.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

takes_every_vlan_id() {
	local own

	own=$(interface_file address)
	defer ip link delete bridge
	ip_batch 0 "link add name bridge up type bridge vlan_filtering 1 mcast_snooping 0" \
		"link set ${INTERFACES[0]} master bridge"
	bridge vlan add vid 2-4094 dev "${INTERFACES[0]}"
	wait_until passes 11111 "$own"/{2,127,128,2000,4094}
}

keeps_the_carrier() {
	local name=${INTERFACES[0]} changes key

	add_addresses
	changes=$(interface_file carrier_changes)
	defer ethtool -G "$name" rx 1024 tx 1024
	reset_stats
	start_stream
	ip link set "$name" mtu 9000
	ethtool -G "$name" rx 512 tx 256
	if (($(nproc) > 1)); then
		printf -v key ':%02x' {11..245..6}
		ethtool -X "$name" hkey "${key#:}"
		ethtool -L "$name" rx 1 tx 1
		ethtool -L "$name" rx 2 tx 2
	fi
	ip link set "$name" mtu 1500
	finish_stream
	expect "changes of the carrier" "$(interface_file carrier_changes)" -eq "$changes"
	expect_stat ethernet.link_downs -eq 0
}

# Each datagram is a flow of its own, so the stack spreads them over the queues.
sends_while_queues_are_added() {
	local name=${INTERFACES[0]} sent=0

	add_addresses
	ip neighbour replace 192.0.2.3 lladdr 00:00:5e:00:53:03 dev "$name"
	ethtool -L "$name" tx 1
	reset_stats
	defer hca-ctl latency 0 --card 0
	hca-ctl latency 30000 --card 0
	background ethtool -L "$name" tx 2
	until has_exited "$JOB"; do
		echo >/dev/udp/192.0.2.3/9
		((++sent))
		nap 0.02
	done
	wait "$JOB"
	expect "datagrams during the change" $sent -ge 10
	wait_until model_count_is ethernet.sent -ge $sent
}

settings() {
	local option

	ip -brief address show dev "${INTERFACES[0]}"
	interface_file ifindex
	interface_file address
	interface_file mtu
	for option in -g -l -k -a; do
		ethtool $option "${INTERFACES[0]}"
	done
}

keeps_its_queues() {
	local before objects command commands=(SW2HW_CQ RST2INIT_QP RTR2RTS_QP SET_PORT)

	[[ $(profile_figure steering) == a0 ]] || commands+=(WRITE_MCG)
	add_addresses
	before=$(settings) objects=$(holdings)
	reset_stats
	start_stream
	for command in "${commands[@]}"; do
		inject command-fail "$command"
		expect_failure ip link set "${INTERFACES[0]}" mtu 9000
		has_fired
	done
	inject command-fail SW2HW_CQ --nth 2
	expect_failure ethtool -G "${INTERFACES[0]}" rx 512
	finish_stream
	expect "the settings" "$(settings)" = "$before"
	expect "the card's objects" "$(holdings)" = "$objects"
	expect_stat port1.longest_frame -eq 1526
	expect_stat ethernet.link_downs -eq 0
}

change_port_2() {
	echo eth >"$PCI/devices/${CARDS[0]}/mlx4_port2"
	echo ib >"$PCI/devices/${CARDS[0]}/mlx4_port2"
}

# outlives COMMAND
outlives() {
	local name=${INTERFACES[0]} before own=00:00:5e:00:53:01 group=01:00:5e:90:10:01

	defer on_both 'link delete vlan100' 'link set @ mtu 1500'
	defer ip_batch 0 "link set $name address 00:02:c9:a0:00:11" "maddress del $group dev $name"
	defer ethtool -A "$name" rx on
	defer ethtool -G "$name" rx 1024
	on_both 'link set @ mtu 4000' 'link add link @ name vlan100 up type vlan id 100'
	ip_batch 0 "link set $name address $own" "maddress add $group dev $name"
	ethtool -G "$name" rx 512
	ethtool -A "$name" rx off
	add_addresses vlan100 vlan100
	wait_for_link
	before=$(settings)
	start_stream
	"$1"
	finish_stream
	wait_for_link
	expect "the settings" "$(settings)" = "$before"
	expect "pause, for sending and receiving" "$(hca-ctl count port1.{tx,rx}_pause --card 0)" = "1 0"
	wait_until passes 1100 $own/100 $group $own/101 00:02:c9:a0:00:11
}

stays_promiscuous() {
	defer ip link set "${INTERFACES[0]}" promisc off
	ip link set "${INTERFACES[0]}" promisc on
	crash_card
	wait_for_link
	wait_until passes 11 00:00:5e:00:53:01 01:00:5e:90:10:01
}

# Whole seconds by which the system's clock is ahead of the card's.
clock_offset() {
	phc_ctl -q "${INTERFACES[0]}" cmp | sed -n 's/.* is \(-\?[0-9]*\)[0-9]\{9\}ns/\1/p'
}

keeps_its_time() {
	local before drift

	phc_ctl -q "${INTERFACES[0]}" adj 100000
	before=$(clock_offset)
	crash_card
	wait_for_link
	drift=$(($(clock_offset) - before))
	expect "the offset" "${before#-}" -gt 90000
	expect "seconds that the clock has lost or gained" "${drift#-}" -le 1
}

# The first and the last of each command. The driver may do without one, or try it again.
fails_to_open_without_leaks() {
	local name=${INTERFACES[0]} closed command count nth counts=() refusals=0
	local commands=(SW2HW_CQ MODIFY_CQ {RST2INIT,INIT2RTR,RTR2RTS}_QP {SET,INIT}_PORT MGID_HASH
		{READ,WRITE}_MCG SET_{VLAN,MCAST}_FLTR)
	local held=(hca-ctl count objects port1.{macs,promiscuous,link} --card 0)

	ip link set "$name" down
	closed=$("${held[@]}")
	reset_stats
	ip link set "$name" up
	read -ra counts < <(hca-ctl count "${commands[@]/#/commands.}" --card 0)
	ip link set "$name" down
	for command in "${commands[@]}"; do
		count=${counts[0]} counts=("${counts[@]:1}")
		for ((nth = 1; nth <= count; nth += count > 1 ? count - 1 : 1)); do
			hca-ctl inject command-fail "$command" --nth $nth
			ip link set "$name" up || ((++refusals))
			hca-ctl inject clear
			ip link set "$name" down
			expect "what the card holds after $command $nth" "$("${held[@]}")" = "$closed"
		done
	done
	expect "refusals" $refusals -ge 10
	ip link set "$name" up
	wait_for_link
}

opens_its_port_again() {
	spend_cards
	inject command-fail INIT_PORT
	ethtool -s "${INTERFACES[0]}" speed 10000 autoneg off || true
	wait_until has_fired
	wait_until model_count_is port1.link -eq 1
	wait_for_link
}

use_ethernet_cards
require_programs bridge phc_ctl
is_ours || skip_all "needs rust_hca"

add_ethernet_case "a VLAN-aware bridge takes ids 2 to 4094" takes_every_vlan_id
add_ethernet_case "the old queues go on when new ones fail" keeps_its_queues
add_ethernet_case "an interface that fails to come up leaks nothing" fails_to_open_without_leaks
add_ethernet_case "new MTU, rings, channels and RSS keep the carrier" keeps_the_carrier
(($(nproc) == 1)) ||
	add_ethernet_case "no frame is lost while send queues are added" sends_while_queues_are_added
add_ethernet_case "the interface and a connection outlive a recovery" outlives crash_card
add_ethernet_case "they outlive changes of the other port's type" port2=vpi outlives change_port_2
add_ethernet_case "promiscuous mode outlives a recovery" stays_promiscuous
card_is connectx connectx2 || add_ethernet_case "the PTP clock outlives a recovery" keeps_its_time
[[ $(profile_figure ptys) == 0 ]] ||
	add_ethernet_case "a port that fails to open at a new speed is opened again" opens_its_port_again
run_cases
