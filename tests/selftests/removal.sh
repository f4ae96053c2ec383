#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The card is taken from a program that is using it.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

unplug() {
	SLOT=$(realpath "$PCI/devices/${CARDS[0]}/../pci_bus/${CARDS[0]%:*}")
	echo 1 >"$PCI/devices/${CARDS[0]}/remove"
}

# The card loses power before the kernel hears of it.
pull_out() {
	hca-ctl inject catastrophic
	inject all-ones
	unplug
}

plug_in() {
	! has_model || hca-ctl inject clear
	set_file $PCI/drivers_autoprobe 0
	# On arm64 a full rescan renumbers the other card's bus for a moment, and QEMU drops its MSIs.
	echo 1 >"$SLOT/rescan"
	reset_function
	echo rust_hca >"$PCI/devices/${CARDS[0]}/driver_override"
	probe_card 0
}

# taken_away 'COMMAND' 'COMMAND THAT BRINGS IT BACK'
# The program writes to its old doorbell pages once the card works again, for someone else.
taken_away() {
	[[ $1 != pull_out ]] || require_model
	survivable_fabric
	start_program events ring_without_a_card sending
	timed "$1" eval "$1"
	expect_failure has_ib_device 0
	[[ $1 == pull_out ]] || ! has_model || expect_nothing_lent 0

	eval "$2"
	has_ib_device 0
	! has_model || quiet_card_0
	kill -s USR1 "$JOB"
	wait "$JOB"
	# The program makes at least 128. A late query of the port by the kernel makes 8.
	! has_model || expect_stat mmio_writes -lt 64
}

is_left_alone() {
	reset_stats
	nap 1
	(($(hca-ctl count mmio_writes --card 0) == 0))
}

# With no link, the kernel has next to nothing to tell it.
quiet_card_0() {
	inject link-down
	wait_until file_is "$(ib_path 0 1)/state" '*DOWN'
	wait_until is_left_alone
}

add_case "unbind" taken_away 'unbind_card 0' 'probe_card 0'
add_case "orderly hot-unplug" taken_away unplug plug_in
add_case "surprise hot-unplug" taken_away pull_out plug_in
add_case "rmmod" taken_away remove_rust_hca insert_rust_hca
run_cases
