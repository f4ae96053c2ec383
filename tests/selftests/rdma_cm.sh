#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Programs that find each other through the RDMA connection manager.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/rdma_cm.sh
source "$HERE/lib/rdma_cm.sh"

with_ipoib() {
	local card

	start_ipoib datagram
	for card in $(client_cards); do
		"$1" "$card" "${@:2}"
	done
}

require_programs ip ping rdma rping ucmatose udaddy mckey ib_write_bw
use_fabric

add_case "rping" with_ipoib rping_validates
add_case "ucmatose" with_ipoib connects_and_sends ucmatose
add_case "udaddy" with_ipoib connects_and_sends udaddy
add_case "mckey" with_ipoib mckey_reaches_a_member
add_case "perftest's send, write, read and atomic programs with -R" with_ipoib perftest_with_cm
run_cases
