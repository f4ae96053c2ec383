#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The cable and the subnet manager go away under traffic, and come back.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

cable_is_replaced() {
	survivable_fabric
	start_ipoib datagram
	start_program events send_until_the_link_fails sending
	inject link-down --port 1
	wait_until eval "grep -q '^failed' '$SCRATCH/program' || has_exited $JOB"
	expect_failure ping -q -c 1 -W 1 "${ADDRESSES[1]}"
	hca-ctl inject link-up --port 1
	activate_ports
	wait "$JOB"
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"
}

# The new manager knows no multicast group, so IPoIB must be told to join again.
subnet_manager_restarts() {
	local sender

	survivable_fabric
	start_ipoib datagram
	start_program events send_until_told sending
	sender=$JOB
	start_program events watch watching
	start_sm 1 1
	wait_until grep -q 'client reregistration' "$SCRATCH/program"
	ip neighbour flush dev "${INTERFACES[0]}"
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"
	kill -s USR1 "$sender"
	wait "$sender"
}

require_model_for_all
require_programs ip ping

add_case "a pulled cable gives errors and events, and traffic resumes" cable_is_replaced
add_case "connections outlive a restart of OpenSM, and IPoIB joins again" subnet_manager_restarts
run_cases
