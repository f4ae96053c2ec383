#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Firmware's own multicast groups, which a management controller on the card needs.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

IB_GROUP=ff12000000000000000000000000abcd
# Port 1, and the address 01:00:5e:00:00:01.
ETHERNET_GROUP=0000000000010000000001005e000001

count_of() {
	hca-ctl count "$1" --card 0
}

has_no_request_waiting() {
	(($(count_of op_requests.waiting) == 0))
}

# request ARGUMENT...: the model checks the driver's answer against its multicast table.
request() {
	hca-ctl inject op-request "$@"
	wait_until has_no_request_waiting
}

# joins_and_leaves GID [OPTION...]
joins_and_leaves() {
	local groups

	restore_fabric
	reset_stats
	groups=$(count_of objects.multicast_groups)
	request "$@" --qp 2
	request "$@" --qp 2
	request "$@" --qp 3
	expect_stat objects.multicast_groups -eq $((groups + 1))
	request "$@" --qp 2 --leave
	request "$@" --qp 3 --leave
	expect_stat objects.multicast_groups -eq "$groups"
	expect_stat op_requests.served -eq 5
	expect_stat violations -eq 0
}

refuses_to_leave_an_unknown_group() {
	restore_fabric
	reset_stats
	request $IB_GROUP --leave
	expect_stat op_requests.refused -eq 1
}

require_model_for_all
[[ $HCA_PROFILE == connectx3-@(late|pro)* ]] || skip_all "needs firmware that has GET_OP_REQ"

add_case "firmware joins and leaves an InfiniBand group" joins_and_leaves $IB_GROUP
add_case "firmware joins and leaves an Ethernet group" joins_and_leaves $ETHERNET_GROUP --eth
add_case "leaving a group that does not exist is refused" refuses_to_leave_an_unknown_group
run_cases
