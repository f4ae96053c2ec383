#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# PCI errors and resets, which take the same path as recovery.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# Bits of the uncorrectable error status.
DATA_LINK_ERROR=0x10 COMPLETION_TIMEOUT=0x4000

# report_error STATUS: at the card's root port, as a struct aer_error_inj.
report_error() {
	local port

	port=$(basename "$(realpath "$PCI/devices/${CARDS[0]}/..")")
	perl -e 'my ($domain, $bus, $slot, $function) = map hex, split /[:.]/, $ARGV[0];
		syswrite STDOUT, pack "CCCxL7", $bus, $slot, $function, hex $ARGV[1], (0) x 5, $domain
			or die $!' "$port" "$1" >/dev/aer_inject
}

# survives COMMAND...
survives() {
	survivable_fabric
	start_program events outlive_the_card sending
	recovers_from "$@"
	wait "$JOB"
	pingpong 0 ibv_rc_pingpong -c -e
}

survives_error() {
	modprobe aer_inject || skip "needs CONFIG_PCIEAER_INJECT"
	survives report_error "$1"
	expect "stops" "$(log_count 'PCI error; stopping the card')" -eq 1
	has_logged 'AER: device recovery successful'
}

add_case "a fatal PCI error" survives_error $DATA_LINK_ERROR
add_case "a PCI error that is not fatal" survives_error $COMPLETION_TIMEOUT
add_case "a reset through sysfs" survives reset_function
run_cases
