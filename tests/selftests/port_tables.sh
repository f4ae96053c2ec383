#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The GID and P_Key tables: what they hold, and what they cost to read.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

mad_count() {
	hca-ctl count "mads.$1" --card 0
}

table_length() {
	find "$(ib_path 0 1)/$1" -type f | wc -l
}

dump_tables() {
	(cd "$(ib_path 0)/ports" && grep -r . ./*/{gids,pkeys} | sort -V)
}

# Gives the last entries, and some at the edges of chunks, values of their own.
plant_entries() {
	local index gids pkeys

	gids=$(profile_figure gids) pkeys=$(profile_figure pkeys)
	for index in 1 7 8 $((gids - 1)); do
		((index > 0 && index < gids)) || continue
		hca-ctl change --card 0 guid $index $((0x1122330000 + index))
		wait_until file_is "$(ib_path 0 1)/gids/$index" "*:2233:$(printf %04x $index)"
	done
	for index in 1 31 32 $((pkeys - 1)); do
		((index > 0 && index < pkeys)) || continue
		hca-ctl change --card 0 pkey $index $((0x8100 + index))
		wait_until file_is "$(ib_path 0 1)/pkeys/$index" "$(printf %#x $((0x8100 + index)))"
	done
}

# The Sets then come over the cable.
start_with_remote_sm() {
	arrange rust c
	start_sm 1 1
}

equal_the_c_drivers() {
	local driver

	for driver in c rust; do
		arrange $driver c
		plant_entries
		dump_tables >"$SCRATCH/$driver"
	done
	diff "$SCRATCH"/{c,rust}
	expect "entries" "$(wc -l <"$SCRATCH/rust")" -ge 4
}

probe_reads_each_chunk_once() {
	local driver

	for driver in c rust; do
		arrange none c
		reset_stats
		arrange $driver c
		note "$driver driver, probe of two ports: $(mad_count GUIDInfo) GUIDInfo," \
			"$(mad_count P_KeyTable) P_KeyTable, $(mad_count PortInfo) PortInfo"
	done
	expect_stat mads.GUIDInfo -eq $((2 * (($(table_length gids) + 7) / 8)))
	expect_stat mads.P_KeyTable -eq $((2 * (($(table_length pkeys) + 31) / 32)))
	expect_match "debugfs" "$(debug_file port_tables)" '^port 1: port_info=1 '
}

# port_1_queries KIND
port_1_queries() {
	debug_file port_tables | sed -nE "s/^port 1:.* $1=([0-9]+).*/\1/p"
}

refresh_reads_each_chunk_once() {
	local before

	arrange rust c
	before=$(port_1_queries port_info)
	reset_stats
	hca-ctl change --card 0 prefix 0xfe80000000000042
	wait_until file_is "$(ib_path 0 1)/gids/0" 'fe80:0000:0000:0042:*'
	sleep 1
	expect_stat mads.GUIDInfo -eq $((($(table_length gids) + 7) / 8))
	expect "PortInfo queries for the prefix" $(($(port_1_queries port_info) - before)) -eq 1
	# The others are ib_core's query_port, and the look at the old LID before a Set.
	expect_stat mads.PortInfo -le 5
}

event_count() {
	grep -cx "$1" "$SCRATCH/program" || true
}

# expect_one_event NAME: and none of the other kind.
expect_one_event() {
	local name

	wait_until grep -qx "$1" "$SCRATCH/program"
	sleep 1
	cat "$SCRATCH/program"
	for name in "P_Key change" "LID change"; do
		expect "$name events" "$(event_count "$name")" -eq "$([[ $name == "$1" ]] && echo 1 || echo 0)"
	done
}

sm_changes_partitions() {
	start_with_remote_sm
	start_program events watch watching
	printf '%s\n' 'Default=0x7fff : ALL=full ;' 'Blue=0x0123 : ALL=full ;' >"$SCRATCH/partitions"
	start_sm 1 1 --Pconfig "$SCRATCH/partitions"
	wait_until grep -qx 0x8123 "$(ib_path 0 1)"/pkeys/*
	expect_one_event "P_Key change"
}

# ib_core keeps this event from programs, but reads the table anew for each one.
sm_changes_prefix() {
	local before

	start_with_remote_sm
	before=$(port_1_queries guid_info)
	start_sm 1 1 --subnet_prefix 0xfe800000000000aa
	wait_until file_is "$(ib_path 0 1)/gids/0" 'fe80:0000:0000:00aa:*'
	sleep 1
	expect "GUIDInfo queries" $(($(port_1_queries guid_info) - before)) -eq $(($(table_length gids) / 8))
}

sm_changes_lid() {
	start_with_remote_sm
	start_program events watch watching
	stop_sm
	printf '%s 0x0077 0x0077\n\n' "$(port_guid 0)" >"$SM_FOLDER/guid2lid"
	defer rm "$SM_FOLDER/guid2lid"
	start_sm 1 1
	wait_until file_is "$(ib_path 0 1)/lid" 0x77
	expect_one_event "LID change"
	pingpong 0 ibv_rc_pingpong -c
}

# The second change hits a chunk just after it has been read for the first.
change_during_a_refresh() {
	arrange rust c
	hca-ctl change --card 0 guid 2 0xbbbb --after GUIDInfo --nth 1
	hca-ctl change --card 0 guid 1 0xaaaa
	wait_until file_is "$(ib_path 0 1)/gids/1" '*:aaaa'
	wait_until file_is "$(ib_path 0 1)/gids/2" '*:bbbb'

	hca-ctl change --card 0 pkey 2 0x8bbb --after P_KeyTable --nth 1
	hca-ctl change --card 0 pkey 1 0x8aaa
	wait_until file_is "$(ib_path 0 1)/pkeys/1" 0x8aaa
	wait_until file_is "$(ib_path 0 1)/pkeys/2" 0x8bbb
}

require_model_for_all

add_case "the probe reads each chunk once" probe_reads_each_chunk_once
add_case "a refresh reads each chunk once" refresh_reads_each_chunk_once
add_case "OpenSM changes the partitions" sm_changes_partitions
add_case "OpenSM changes the subnet prefix" sm_changes_prefix
add_case "OpenSM changes the LID" sm_changes_lid
add_case "a change in the middle of a refresh is not lost" change_during_a_refresh
# The older card differs only in how a change is noticed.
[[ $HCA_PROFILE != connectx ]] && lengths=(128 1 9 33 127) || lengths=(128)
for length in "${lengths[@]}"; do
	add_case "each of $length entries equals the C driver's" \
		with_figures "gids=$length,pkeys=$length" equal_the_c_drivers
done
run_cases
