#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe over RDMA, with fio checking the data.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# shellcheck source=tests/selftests/lib/nvme.sh
source "$HERE/lib/nvme.sh"

# verifies_data HOST_CARD
verifies_data() {
	local card before=()

	restore_fabric
	start_nvme "$1"
	for card in 0 1; do
		before+=("$(port_counter $card port_rcv_data)")
	done
	run_fio --do_verify=1
	# Counted in words, at both ends: the data crossed the cable, each way.
	for card in 0 1; do
		expect "words into card $card" $(($(port_counter $card port_rcv_data) - before[card])) \
			-ge $((15 << 20 >> 2))
	done
}

require_programs nvme fio
use_fabric

for card in $(client_cards); do
	add_case "fio verifies its writes, with the host on card $card" verifies_data "$card"
done
run_cases
