#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Caching attributes, as the kernel's own records have them.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

CONTEXTS=4

# Sets BARS, the start and end of BARs 0 and 2, and BLUEFLAME, where BAR 2's upper half starts.
read_bars() {
	mapfile -t BARS < <(sed -n '1p; 3p' "$PCI/devices/${CARDS[0]}/resource" | cut -d ' ' -f 1,2 | xargs -n 1)
	BLUEFLAME=$(((BARS[2] + BARS[3] + 1) / 2))
}

# Sets PAGES to lines "NAME ADDRESS CACHING" and RANGES to the card's "FIRST END CACHING".
take_snapshot() {
	local snapshot first end caching

	read_bars
	set_file /proc/sys/kernel/kptr_restrict 1
	snapshot=$(run_program user_pages describe $CONTEXTS)
	PAGES=$(sed -n 's/^page //p' <<<"$snapshot")
	RANGES=$(sed -nE 's/^PAT: \[mem (0x[0-9a-f]+)-(0x[0-9a-f]+)\] /\1 \2 /p' <<<"$snapshot" |
		while read -r first end caching; do
			if ((first <= BARS[1] && end > BARS[0] || first <= BARS[3] && end > BARS[2])); then
				echo "$first $end ${caching%-minus}"
			fi
		done)
	printf '%s\n' "$PAGES" "$RANGES"
}

caching_due_at() {
	if (($1 >= BLUEFLAME && $1 <= BARS[3])); then
		echo write-combining
	else
		echo uncached
	fi
}

# is_recorded ADDRESS CACHING
is_recorded() {
	local first end caching

	while read -r first end caching; do
		(($1 >= first && $1 < end)) && [[ $caching == "$2" ]] && return
	done <<<"$RANGES"
	fail "the kernel has no $2 range at $1"
}

# Since an address decides its attribute, no page can be listed with two.
kernel_records_each_attribute() {
	local first end caching

	take_snapshot
	while read -r first end caching; do
		expect "range at $first" "$caching" = "$(caching_due_at "$first")"
		expect "range up to $end" "$caching" = "$(caching_due_at $((end - 1)))"
	done <<<"$RANGES"
	expect "write-combining ranges" "$(grep -c write-combining <<<"$RANGES")" -gt $CONTEXTS
	expect "uncached ranges" "$(grep -c uncached <<<"$RANGES")" -gt $CONTEXTS
}

page_tables_agree() {
	local name address caching

	take_snapshot
	while read -r name address caching; do
		expect "$name page" "$caching" = "$(caching_due_at "$address")"
		[[ $name != blueflame ]] || expect "$name page" "$caching" = write-combining
		is_recorded "$address" "$caching"
	done <<<"$PAGES"
	expect "BlueFlame pages" "$(grep -c ^blueflame <<<"$PAGES")" -eq $CONTEXTS
}

contexts_share_no_page() {
	local name address

	take_snapshot
	expect "distinct pages" "$(grep -v ^clock <<<"$PAGES" | cut -d ' ' -f 2 | sort -u | wc -l)" \
		-eq $((2 * CONTEXTS))
	# Nor with the kernel, which would be a second record of the page.
	while read -r name address _; do
		[[ $name == clock ]] ||
			expect "records of $address" "$(grep -c "^0x0*${address#0x} " <<<"$RANGES")" -eq 1
	done <<<"$PAGES"
}

debugfs_agrees() {
	local lines range caching

	take_snapshot
	lines=$(debug_file mappings)
	expect_match "mappings" "$lines" ' bar0 .* uncached$'
	expect_match "mappings" "$lines" ' bar2 .* write-combining$'
	while read -r _ _ range caching; do
		is_recorded "${range%-*}" "$caching"
		is_recorded "${range#*-}" "$caching"
	done <<<"$lines"
}

# Firmware places its error buffer, which must be uncached, in the kernel's BlueFlame page.
conflict_is_refused() {
	local range size=00000010 in_bar_2=40

	require_model
	read_bars
	range=$(debug_file mappings | awk '$4 == "write-combining" { print $3 }' | sed -n 1p)
	inject reply QUERY_FW 0x30 "$(printf %016x $((${range%-*} - BARS[2])))$size$in_bar_2"
	arrange rust none
	expect_failure has_ib_device 0
	expect_match "the log" "$(case_kernel_log err)" 'write-combining.*uncached|uncached.*write-combining'
	expect_nothing_lent 0
}

use_fabric
use_consumer

add_case "the kernel records BlueFlame as write-combining, and all else as uncached" \
	kernel_records_each_attribute
add_case "a process's page tables agree" page_tables_agree
add_case "no context has another's page, or the kernel's" contexts_share_no_page
add_case "debugfs lists ranges that the kernel has on record" debugfs_agrees
add_program_cases user_pages
add_case "a request for a conflicting attribute is refused" conflict_is_refused
run_cases
