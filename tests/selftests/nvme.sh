#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe over RDMA, with fio checking the data.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# shellcheck source=tests/selftests/lib/nvme.sh
source "$HERE/lib/nvme.sh"

# verifies_data HOST_CARD
verifies_data() {
	restore_fabric
	start_nvme "$1"
	crosses_the_cable $((15 << 20)) run_fio --do_verify=1
}

require_programs nvme fio
use_fabric

for card in $(client_cards); do
	add_case "fio verifies its writes, with the host on card $card" verifies_data "$card"
done
run_cases
