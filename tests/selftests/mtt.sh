#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The buddy allocator of the translation table.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# Small enough to fill at every segment size, and mostly free beside the driver's queues.
LOG_SEGMENTS=13

# Pages that can be registered now, as found by filling the table.
measured_capacity() {
	run_program translation measure_capacity "$1"
}

works_with_segment_size() {
	local log=$1 segment=$((1 << $1)) pages previous

	arrange rust c "log_mtts_per_seg=$log" log_num_mtt=$LOG_SEGMENTS
	start_sm 0 1
	run_program translation carry_data 1 $((segment > 1 ? segment - 1 : 1)) $segment \
		$((segment + 1)) $((4 * segment + 3))

	pages=$(measured_capacity $((64 * segment)))
	note "log_mtts_per_seg=$log: $pages of $((segment << LOG_SEGMENTS)) pages can be registered"
	expect "pages, against debugfs" "$pages" -eq $(($(debug_value mtt free_segments) * segment))
	expect "pages" "$pages" -lt $((segment << LOG_SEGMENTS))
	expect "pages" "$pages" -gt $((segment << LOG_SEGMENTS >> 1))

	# What the driver holds does not grow faster than the segments, so at least double.
	echo "$pages" >"$SCRATCH/pages$log"
	[[ -e $SCRATCH/pages$((log - 1)) ]] || return 0
	previous=$(<"$SCRATCH/pages$((log - 1))")
	expect "pages, against the step before" "$pages" -ge $((2 * previous))
}

registers_twice_the_ram() {
	local ram_pages

	restore_fabric
	ram_pages=$(awk '$1 == "MemTotal:" { print int($2 / 4) }' /proc/meminfo)
	run_program translation register_pages $((2 * ram_pages))
}

has_a_segment_for_each_region() {
	restore_fabric
	expect "free segments" "$(debug_value mtt free_segments)" -ge \
		"$(ibv_devinfo -v -d "$(ib_device 0)" | awk '$1 == "max_mr:" { print $2 }')"
}

# More than a table of 2^20 entries would hold.
large_segments_hold_many_small_regions() {
	arrange rust c log_mtts_per_seg=7
	start_sm 0 1
	run_program translation register_small_regions 9000
}

carries_huge_pages() {
	local pool=/proc/sys/vm/nr_hugepages

	restore_fabric
	defer eval "echo $(<$pool) >$pool"
	echo $(($(<$pool) + 2)) >$pool
	run_program translation carry_data_in_huge_pages
}

debugfs_follows_use() {
	local before

	restore_fabric
	before=$(debug_value mtt free_segments)
	start_program events hold_objects holding
	expect "free segments" "$(debug_value mtt free_segments)" -lt "$before"
	expect "segments, summed by order" \
		"$(debug_file mtt | awk '$1 == "order" { sum += $5 * 2 ^ $2 } END { printf "%d", sum }')" \
		-eq "$(debug_value mtt free_segments)"
	kill "$JOB"
	wait "$JOB" || true
	expect "free segments" "$(debug_value mtt free_segments)" -eq "$before"
}

# sized_for_host LOG_BYTES: the table that a host with so much memory gets by default.
sized_for_host() {
	local log_segments=$(($1 + 1 - 12 - 3))

	arrange rust c log_num_mtt=$log_segments
	start_sm 0 1
	run_program translation carry_data 1 100
	expect_fits_or_says_so $log_segments
}

expect_fits_or_says_so() {
	if has_ib_device 0 && (($(debug_value mtt segments) == 1 << $1)); then
		return
	fi
	expect_match "the log" "$(case_kernel_log warn)" 'log_num_mtt'
	note "$(case_kernel_log warn | grep log_num_mtt)"
}

too_large_for_the_card() {
	arrange rust none log_num_mtt=31 log_mtts_per_seg=7
	expect_match "the log" "$(case_kernel_log warn)" 'log_num_mtt'
	expect_match "the log" "$(case_kernel_log warn)" 'log_mtts_per_seg'
	! has_ib_device 0 || expect "segments" "$(debug_value mtt segments)" -lt $((1 << 31))
}

add_case "twice the RAM can be registered by default" registers_twice_the_ram
add_case "by default there is a segment for each region" has_a_segment_for_each_region
add_case "data arrives intact through huge pages" carries_huge_pages
add_case "debugfs follows the table's use" debugfs_follows_use
for log in {0..7}; do
	add_case "log_mtts_per_seg=$log carries data, runs out and refills" works_with_segment_size "$log"
done
add_case "log_mtts_per_seg=7 alone holds 9,000 small regions" large_segments_hold_many_small_regions
add_case "the table of a 1 TiB host works" sized_for_host 40
add_case "the table of a 16 TiB host works, or is reduced with a warning" sized_for_host 44
add_case "a table too large for the card is reduced or refused by name" too_large_for_the_card
run_cases
