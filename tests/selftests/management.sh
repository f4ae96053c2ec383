#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The fabric's management tools, and what they ask of the first card.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# from CARD TOOL [ARGUMENT...]
from() {
	"$2" -C "$(ib_device "$1")" -P 1 -t 5000 "${@:3}"
}

# field NAME: reads "NAME:....VALUE".
field() {
	sed -nE "s/^\s*$1:?\.+//p"
}

ibstat_shows_the_port() {
	local output

	output=$(ibstat "$(ib_device 0)")
	expect_match "type" "$output" "CA type: MT$(($(<"$PCI/devices/${CARDS[0]}/device")))$"
	expect_match "state" "$output" 'State: Active'
	expect_match "LID" "$output" "Base lid: $(port_lid 0)$"
	expect_match "GUID" "$output" "Port GUID: $(port_guid 0)$"
}

discovery_finds_both_cards() {
	local card output

	for card in 0 1; do
		output=$(from $card ibnetdiscover)
		expect "nodes" "$(grep -c '^Ca' <<<"$output")" -eq 2
		expect_match "the peer" "$output" "\($(printf %x "$(port_guid $((1 - card)))")\)"
		expect_match "links" "$(from $card iblinkinfo)" 'Active/ *LinkUp'
	done
}

smpquery_by_lid_and_by_route() {
	local card peer

	for card in 0 1; do
		peer=$((1 - card))
		expect "GUID by LID" "$(from $card smpquery nodeinfo "$(port_lid $peer)" | field PortGuid)" \
			= "$(port_guid $peer)"
		expect "GUID by route" "$(from $card smpquery -D nodeinfo 0,1 | field PortGuid)" \
			= "$(port_guid $peer)"
		expect "own LID" "$(from $card smpquery -D portinfo 0 | field Lid)" = "$(port_lid $card)"
	done
}

saquery_gives_a_path() {
	local card

	for card in 0 1; do
		expect "path's destination" \
			"$(from $card saquery --src-to-dst "$(port_lid 0):$(port_lid 1)" | field dlid)" \
			= "$(port_lid 1)"
	done
}

counters_follow_traffic() {
	local remote sysfs

	remote=$(from 1 perfquery "$(port_lid 0)" 1 | field PortXmitPkts)
	sysfs=$(port_counter 0 port_xmit_data)
	pingpong 0 ibv_rc_pingpong -s 4096
	expect "packets, by perfquery" "$(from 1 perfquery "$(port_lid 0)" 1 | field PortXmitPkts)" \
		-ge $((remote + 50))
	expect "words, by sysfs" "$(port_counter 0 port_xmit_data)" -ge $((sysfs + 50 * 1024))
}

ibping_is_answered() {
	local card

	for card in 0 1; do
		background ibping -C "$(ib_device $card)" -P 1 -S
		wait_until eval "from $((1 - card)) ibping -t 500 -c 1 $(port_lid $card) | grep '^Pong'"
	done
}

rdma_tool_shows_the_link() {
	local link

	link=$(ib_device 0)/1
	expect_match "link" "$(rdma link show "$link")" "lid $(port_lid 0) .*state ACTIVE physical_state LINK_UP"
	expect_match "device" "$(rdma dev show "$(ib_device 0)")" "fw $(<"$(ib_path 0)/fw_ver") "
	expect "counter sets" "$(rdma -j statistic qp show link "$link")" = "[]"
}

node_description_reaches_the_fabric() {
	local file

	file=$(ib_path 0)/node_desc
	defer eval "echo -n '$(<"$file")' >$file"
	echo -n "selftest node" >"$file"
	expect "description" "$(from 1 smpquery nodedesc "$(port_lid 0)" | field 'Node Description')" \
		= "selftest node"
}

# Holding the issm device sets the port's IsSM capability, which OpenSM learns by a trap.
capability_change_sends_a_trap() {
	local issm mask

	touch "$REARRANGED"
	start_sm 1 1
	issm=$(grep -lx 1 "$PCI/devices/${CARDS[0]}"/infiniband_mad/issm*/port)
	issm=/dev/infiniband/$(basename "${issm%/port}")
	mask=$(<"$(ib_path 0 1)/cap_mask")
	expect "IsSM" $((mask & 2)) -eq 0

	exec 7<>"$issm"
	expect "capabilities" $(($(from 1 smpquery portinfo "$(port_lid 0)" | field CapMask))) -eq $((mask | 2))
	wait_until grep -qE "num:144 .* from LID:$(port_lid 0) " "$SM_FOLDER/log"
	exec 7>&-
	expect "capabilities" $(($(<"$(ib_path 0 1)/cap_mask"))) -eq $((mask))
}

require_programs ibstat ibnetdiscover iblinkinfo smpquery saquery perfquery ibping rdma
use_fabric

add_case "ibstat" ibstat_shows_the_port
add_case "ibnetdiscover and iblinkinfo" discovery_finds_both_cards
add_case "smpquery" smpquery_by_lid_and_by_route
add_case "saquery" saquery_gives_a_path
add_case "perfquery and the sysfs counters" counters_follow_traffic
add_case "ibping" ibping_is_answered
add_case "rdma link, dev and statistic" rdma_tool_shows_the_link
add_case "a new node description reaches the fabric" node_description_reaches_the_fabric
add_case "a change of port capabilities sends a trap" capability_change_sends_a_trap
run_cases
