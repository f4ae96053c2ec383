#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Refusals that the C driver lives with: they cost neither the card nor a reset.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# probes_without WHAT COMMAND NTH
probes_without() {
	survivable_fabric
	unbind_card 0
	inject command-fail "$2" --nth "$3"
	probe_card 0
	has_logged "going on without $1: $2 failed"
	activate_ports
	pingpong 0 ibv_rc_pingpong -c -e
}

# unbinds_despite COMMAND
unbinds_despite() {
	survivable_fabric
	reset_stats
	inject command-fail "$1"
	unbind_card 0
	has_logged "$1 failed with"
	expect_stat resets -eq 0
	expect_nothing_lent 0
}

require_model_for_all

add_case "no clock frequency" probes_without "the clock's frequency" QUERY_HCA 1
# A probe asks for each port's PortInfo, the node's description and NodeInfo, and then for the lanes.
add_case "no PortInfo" probes_without "the port's capability mask" MAD_IFC 2
add_case "no SL-to-VL table" probes_without "the SL-to-VL table" MAD_IFC 5
for command in CLOSE_PORT MAP_EQ CONF_SPECIAL_QP; do
	add_case "unbinding, though $command is refused" unbinds_despite $command
done
run_cases
