#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An active-backup bond of both ports' IPoIB interfaces, at each end.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# bond_ports CARD
bond_ports() {
	local path namespace=(1 "$PEER_NAMESPACE")

	on_card "$1" ip link add bond0 type bond mode active-backup miimon 100
	for path in "$PCI/devices/${CARDS[$1]}"/net/*; do
		ip link set "${path##*/}" name "card$1port$(($(<"$path/dev_port") + 1))" netns "${namespace[$1]}"
	done
	on_card "$1" ip link set "card$1port1" master bond0
	on_card "$1" ip link set "card$1port2" master bond0
	on_card "$1" ip link set bond0 type bond primary "card$1port1"
	on_card "$1" ip address add "${ADDRESSES[$1]}/24" dev bond0
	on_card "$1" ip link set bond0 up
}

uses_port() {
	file_is /sys/class/net/bond0/bonding/active_slave "card0port$1"
}

# The second half is sent only when the cable is out.
send_in_halves() {
	head -c 4M "$SCRATCH/sent"
	wait_until test -e "$SCRATCH/pulled"
	tail -c 4M "$SCRATCH/sent"
}

serve() {
	send_in_halves | on_card 1 socat -u - "TCP4:${ADDRESSES[0]}:5001,retry=20"
}

connection_outlives_a_pulled_cable() {
	local before receiver

	survivable_fabric_of_any_driver
	activate_port_2
	load_ipoib
	modprobe bonding max_bonds=0
	defer rmmod bonding
	ip netns add "$PEER_NAMESPACE"
	defer ip netns delete "$PEER_NAMESPACE"
	bond_ports 0
	bond_ports 1
	wait_until uses_port 1
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"

	head -c 8M /dev/urandom >"$SCRATCH/sent"
	before=$(port_counter 0 port_rcv_data 2)
	background socat -u "TCP4-LISTEN:5001,bind=${ADDRESSES[0]}" "CREATE:$SCRATCH/received"
	receiver=$JOB
	background serve
	wait_until test -s "$SCRATCH/received"
	inject link-down --port 1
	defer hca-ctl inject link-up --port 1
	: >"$SCRATCH/pulled"
	wait_until uses_port 2
	wait_until has_exited "$receiver"
	cmp "$SCRATCH"/{sent,received}
	expect "bytes over the second cable" $((($(port_counter 0 port_rcv_data 2) - before) * 4)) -ge $((4 << 20))
}

require_model_for_all
require_programs ip ping socat

add_case "a TCP connection outlives a pulled cable" connection_outlives_a_pulled_cable
run_cases
