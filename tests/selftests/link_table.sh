#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The doorbell link table, as the model reads it. What is due follows from HCA_PROFILE.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

LINK_COMMANDS='^(QUERY_LINK_CAP|CONFIG_LINK_TABLE|(READ|WRITE)_LINK_ENTRY) '

max() {
	echo $(($1 > $2 ? $1 : $2))
}

read_profile() {
	case $HCA_PROFILE in
	extdb-host*) LOCATION=host FIRST=0 COUNT=4096 ;;
	extdb-sram*)
		LOCATION=sram FIRST=$(profile_figure sram_first) COUNT=$(profile_figure sram_count)
		;;
	*) LOCATION=none ;;
	esac
	FUNCTIONS=$(max 1 "$(profile_figure functions)")
	QUEUES=$(($(max 1 "$(profile_figure service_levels)") * FUNCTIONS))
	PAGE_SIZE=$((4096 << $(profile_figure page_shift)))
	MINIMUM=$((4 * QUEUES + 2))
	[[ $LOCATION != sram ]] || MINIMUM=$((2 * QUEUES + 2))
}

# pages_due LOG_NUM_QP
pages_due() {
	local pages=$((((1 << $1) * FUNCTIONS * 8 + PAGE_SIZE - 1) / PAGE_SIZE))

	[[ $LOCATION == host ]] || ((pages += MINIMUM))
	max $MINIMUM $((pages < COUNT ? pages : COUNT))
}

model_value() {
	awk -v key="$1:" '$1 == key { print $2 }' <<<"$TABLE"
}

# The link table commands sent since the last call, repeats folded: "COUNT NAME [enable=N]".
link_commands() {
	hca-ctl trace --card 0 --reset | { grep -E "$LINK_COMMANDS" || true; } |
		sed -E 's/ .*( enable=.).*/\1/; t; s/ .*//' | uniq -c | awk '{ $1 = $1 } 1' | paste -sd ,
}

# table_is_right LOG_NUM_QP
table_is_right() {
	local pages order

	read_profile
	pages=$(pages_due "$1")
	note "$pages pages of $PAGE_SIZE bytes"
	arrange none c
	reset_trace
	reset_stats
	arrange rust c "log_num_qp=$1"
	has_ib_device 0

	order="1 QUERY_LINK_CAP,1 CONFIG_LINK_TABLE enable=0,$pages WRITE_LINK_ENTRY"
	[[ $LOCATION == sram ]] || order="1 QUERY_LINK_CAP"
	expect "commands" "$(link_commands)" = "$order,1 CONFIG_LINK_TABLE enable=1"

	TABLE=$(hca-ctl link-table --card 0)
	expect "location" "$(model_value location)" = $LOCATION
	expect "pages" "$(model_value pages)" -eq "$pages"
	expect "page size" "$(model_value page_size)" -eq $PAGE_SIZE
	expect "first index" "$(model_value first_index)" -eq "$FIRST"
	expect_entry_format "$pages"
	diff <(debug_file link_table | grep -E '^(entry|location|pages|page_size|first_index)') \
		<(grep -E '^(entry|location|pages|page_size|first_index)' <<<"$TABLE")
	[[ $LOCATION == host ]] || expect_stat commands.READ_LINK_ENTRY -ge "$pages"
	reset_trace

	remove_rust_hca
	expect "teardown" "$(link_commands)" = "1 CONFIG_LINK_TABLE enable=0"
	expect_nothing_lent 0
}

# The top 12 bits are the next index, and the rest a page that no other entry has.
expect_entry_format() {
	expect "well-formed entries" "$(awk -v pages="$1" '$1 == "entry" {
		address = substr($3, 6)
		if (substr($3, 3, 3) == sprintf("%03x", ($2 + 1) % pages) &&
		    address !~ /^0*$/ && !seen[address]++)
			good++
	} END { print good + 0 }' <<<"$TABLE")" -eq "$1"
}

bursts_spill_and_wrap() {
	local log_num_qp=11 capacity

	read_profile
	capacity=$(($(pages_due $log_num_qp) * PAGE_SIZE / 8))
	arrange rust c log_num_qp=$log_num_qp
	start_sm 0 1
	pause_sm
	defer hca-ctl resume
	reset_stats
	run_program doorbells bursts_arrive_in_order $((capacity / 1200 + 2))
	expect_stat doorbells_spilled -gt $capacity
	expect_stat doorbells_stalled -eq 0
	expect_stat spill_pages -gt 2
	expect_stat spill_wraps -gt 0
}

# failed_write_fails_the_probe ENTRY
failed_write_fails_the_probe() {
	arrange none c
	inject command-fail WRITE_LINK_ENTRY --nth $(($1 + 1))
	arrange rust c
	expect_refused_probe "entry $1\b"
}

small_window_is_refused() {
	reset_trace
	arrange rust c
	expect_refused_probe 'link table'
	expect_match "the log" "$(case_kernel_log)" 'error -22|EINVAL'
	expect "commands" "$(link_commands)" = "1 QUERY_LINK_CAP"
}

sees_no_link_command() {
	arrange none c
	reset_trace
	arrange rust c
	expect "location" "$(debug_value link_table location)" = none
	remove_rust_hca
	expect_match "the trace" "$(hca-ctl trace --card 0)" '^CLOSE_HCA '
	expect "commands" "$(link_commands)" = ""
}

require_model_for_all
read_profile

case $LOCATION in
none)
	add_case "a real card's profile is sent no link table command" sees_no_link_command
	run_cases
	;;
host)
	add_case "exactly 4,096 pages" table_is_right 21
	add_case "more functions than the window has room for are refused" \
		with_figures functions=128 small_window_is_refused
	;;
sram)
	add_case "a first index other than 0" with_figures sram_first=100 table_is_right 14
	add_case "exactly 4,096 pages" with_figures sram_count=4096 table_is_right 21
	add_case "a window of exactly the minimum" with_figures sram_count=18 table_is_right 18
	add_case "a window smaller than the minimum is refused" \
		with_figures sram_count=17 small_window_is_refused
	for entry in 0 $(($(pages_due 18) / 2)) $(($(pages_due 18) - 1)); do
		add_case "a failed write of entry $entry fails the probe" failed_write_fails_the_probe $entry
	done
	;;
esac
add_case "the default table: format, command order and teardown" table_is_right 18
add_case "no service levels" with_figures service_levels=0 table_is_right 10
add_case "many functions, and larger pages" with_figures functions=16,page_shift=1 table_is_right 14
add_case "bursts spill, wrap, and lose and reorder nothing" \
	with_figures service_levels=1 bursts_spill_and_wrap
run_cases
