#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The verbs of a user program, on the first card with the second as its peer.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

migrates() {
	activate_port_2
	run_program qp_states migrate_to_port_2
}

use_fabric

for program in transports protection qp_states transitions completions shared_queues multicast attributes; do
	add_program_cases $program
done
add_case "a connection migrates to port 2" migrates
run_cases
