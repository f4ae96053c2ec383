#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Moving the first card between network namespaces. Each move removes and adds every client of
# ib_core, the MAD layer included, while the device stays registered. So this is also
# where the agents that forward traps are tested.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

NAMESPACE=rust_hca-moved
# A name for the one that the test runs in.
HOME_NAMESPACE=rust_hca-home

inside() {
	ip netns exec $NAMESPACE "$@"
}

# The subnet manager stays behind with card 1. Sets NAME and LID, which are card 0's.
prepare() {
	require_own_fabric
	if [[ ${DRIVERS[0]} == rust ]]; then
		survivable_fabric
	else
		restore_fabric
		: >"$REARRANGED"
		start_sm 1 1
	fi
	NAME=$(ib_device 0) LID=$(port_lid 0)
	# The mode changes only while no other namespace exists, and they are freed late.
	wait_until rdma system set netns exclusive
	defer wait_until rdma system set netns shared
	ip netns attach $HOME_NAMESPACE $$
	defer ip netns delete $HOME_NAMESPACE
	ip netns add $NAMESPACE
	defer ip netns delete $NAMESPACE
}

move_away() {
	rdma dev set "$NAME" netns $NAMESPACE
	expect_failure has_ib_device 0
}

move_back() {
	inside rdma dev set "$NAME" netns $HOME_NAMESPACE
	has_ib_device 0
}

is_active_inside() {
	[[ $(inside rdma link show "$NAME/1") == *'state ACTIVE'* ]]
}

trap_count() {
	grep -cE "num:144 .* from LID:$LID " "$SM_FOLDER/log" || true
}

has_more_traps_than() {
	(($(trap_count) > $1))
}

# expect_trap [PREFIX...]: holding the issm device sets IsSM, which OpenSM learns by a trap.
expect_trap() {
	local issm before

	issm=$("$@" sh -c "grep -lx 1 $PCI/devices/${CARDS[0]}/infiniband_mad/issm*/port")
	issm=${issm%/port}
	before=$(trap_count)
	background "$@" sh -c "exec sleep $PATIENCE <>/dev/infiniband/${issm##*/}"
	wait_until has_more_traps_than "$before"
	kill "$JOB"
	wait "$JOB" || true
}

expect_working_card() {
	activate_ports
	pingpong 0 ibv_rc_pingpong -c -e
	LID=$(port_lid 0)
	expect_trap
}

# The MAD layer receives for a little longer than it can answer, and says so if an SMP comes then.
expect_no_complaint() {
	expect "kernel warnings and errors" \
		"$(case_kernel_log warn | sed '/taint.* kernel\|Unable to find port agent/d')" = ""
}

works_inside() {
	prepare
	move_away
	sweep_until is_active_inside
	expect_match "the peer's node" "$(inside smpquery -C "$NAME" -P 1 -t 5000 nodeinfo "$(port_lid 1)")" \
		"PortGuid:\.+$(port_guid 1)"
	expect_trap ip netns exec $NAMESPACE
	move_back
	expect_no_complaint
}

works_after_many_moves() {
	prepare
	for _ in 1 2 3 4; do
		move_away
		move_back
	done
	expect_working_card
	expect_no_complaint
}

returns_from_a_deleted_namespace() {
	prepare
	move_away
	ip netns delete $NAMESPACE
	wait_until has_ib_device 0
	expect_working_card
	expect_no_complaint
}

unbinds_from_inside() {
	prepare
	move_away
	unbind_card 0
	! has_model || expect_nothing_lent 0
	probe_card 0
	wait_until has_ib_device 0
	expect_working_card
}

recovers_from_inside() {
	require_model
	[[ ${DRIVERS[0]} == rust ]] || skip "is about rust_hca's recovery"
	prepare
	move_away
	recovers_from inject catastrophic
	expect_working_card
}

# Sending it on would bring it back to the driver, as another trap to send on.
directed_trap_is_dropped() {
	local umad

	[[ ${DRIVERS[0]} == rust ]] || skip "the C driver would send it on"
	survivable_fabric
	umad=$(grep -lx 1 "$PCI/devices/${CARDS[0]}"/infiniband_mad/umad*/port)
	umad=${umad%/port}
	background run_program directed_trap send_directed_trap "${umad##*umad}"
	wait_until has_exited "$JOB"
	wait "$JOB"
	expect_working_card
}

require_programs rdma ip smpquery

add_case "MADs and traps work in another namespace" works_inside
add_case "the card returns from a deleted namespace" returns_from_a_deleted_namespace
add_case "a card that has moved unbinds" unbinds_from_inside
add_case "a card that has moved recovers" recovers_from_inside
add_case "a trap with a directed route is dropped" directed_trap_is_dropped
# Last, so that the machine is powered off with a card that has moved.
add_case "traffic and traps work after eight moves" works_after_many_moves
run_cases
