#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Cards that the driver cannot run, and firmware that talks nonsense.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# refuses_figure KEY=VALUE REGEX
refuses_figure() {
	idle_driver
	set_figures "$1"
	probe_card 0
	expect_refused_probe "$2"
}

refuses_an_owned_card() {
	idle_driver
	inject owned
	reset_stats
	probe_card 0
	expect_refused_probe 'another driver .* owns the card; unload that driver'
	expect_stat resets -eq 0
}

waits_for_a_flash_update() {
	idle_driver
	defer unbind_card 0
	inject flash-update --ms 3000
	probe_card 0
	has_ib_device 0
	expect_stat violations -eq 0
}

gives_way_to_a_long_flash_update() {
	idle_driver
	inject flash-update --ms 3600000
	reset_stats
	probe_card 0
	expect_refused_probe 'a flash update holds the card; try again'
	expect_stat resets -eq 0
}

# refuses_reply COMMAND OFFSET BYTES REGEX
refuses_reply() {
	idle_driver
	inject reply "$1" "$2" "$3"
	probe_card 0
	expect_refused_probe "$4"
}

add_reply_case() {
	add_case "firmware reports $1" refuses_reply "${@:2}"
}

require_model_for_all

add_case "another driver owns the card" refuses_an_owned_card
add_case "a flash update is about to end" waits_for_a_flash_update
add_case "a flash update goes on" gives_way_to_a_long_flash_update
add_case "an older command interface" \
	refuses_figure command_revision=2 'command interface 2 and this driver needs 3; update'

add_reply_case "no firmware area" QUERY_FW 0x00 0000 'reports 0 as the pages'
add_reply_case "2^255 commands at once" QUERY_FW 0x0f ff 'reports 255 as log2 of the outstanding'
add_reply_case "an error buffer beyond its BAR" QUERY_FW 0x30 fffffffffffffffc 'not inside BAR 0'
add_reply_case "a huge error buffer" QUERY_FW 0x38 ffffffff 'reports 4294967295 as the words'
add_reply_case "an error buffer in a BAR that is absent" QUERY_FW 0x3c c0 'not inside BAR 6'
add_reply_case "capabilities of all zeros" QUERY_DEV_CAP 0x00 "$(printf '00%.0s' {1..256})" 'reports 0 as'
add_reply_case "capabilities of all ones" QUERY_DEV_CAP 0x00 "$(printf 'ff%.0s' {1..256})" 'reports 15 as'
add_reply_case "a QP table of one entry" QUERY_DEV_CAP 0x13 00 'log_num_qp=18 leaves nothing free'
add_reply_case "queues 2^255 deep" QUERY_DEV_CAP 0x11 ff 'reports 255 as log2 of the QP depth'
add_reply_case "more UARs than its BAR holds" QUERY_DEV_CAP 0x49 0b 'bytes of UARs, and BAR 2 has'
add_reply_case "contexts of no size" QUERY_DEV_CAP 0x82 0000 'entries of 0 bytes'
add_reply_case "no context memory" QUERY_DEV_CAP 0xa0 0000000000000000 'the card has 0 MiB'
run_cases
