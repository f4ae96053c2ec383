# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Allocations that fail: by the kernel's fault injection, or without it by hca_saboteur.ko.

FAULT_INJECTION=/sys/kernel/debug

has_fault_injection() {
	[[ -e /proc/self/fail-nth ]]
}

# code_range NAME: the start and end of a function, or of the functions of a [module].
code_range() {
	grep -F -A 1 -- "$1" /proc/kallsyms | awk -v name="$1" '$2 !~ /^[tT]$/ { next }
		$3 == name || $4 == name || follows {
			if (!first || $1 "" < first) first = $1 ""
			if ($1 "" > last) last = $1 ""
		}
		{ follows = $3 == name }
		END { print "0x0" first, "0x0" last }'
}

# set_fault_injection KIND SETTING=VALUE...: quietly, and also where the caller could wait.
set_fault_injection() {
	local setting

	[[ -e $FAULT_INJECTION/$1/require-start ]] || skip "needs $1 and its stack trace filter"
	for setting in ignore-gfp-wait=0 verbose=0 "${@:2}"; do
		set_file "$FAULT_INJECTION/$1/${setting%=*}" "${setting#*=}"
	done
}

# load_saboteur PARAMETER...: until the case ends.
load_saboteur() {
	local module

	module=$HERE/$(uname -r)/hca_saboteur.ko
	[[ -e $module ]] || skip "needs CONFIG_FAULT_INJECTION or hca_saboteur.ko"
	insmod "$module" "$@"
	defer rmmod hca_saboteur
}

# allow_failed_allocations DEPTH: lets the file $FAIL_NTH reach those within DEPTH frames of the
# loaded rust_hca. Further down, ACPI and procfs do not survive a failure. DMA debugging would turn
# itself off. hca_saboteur.ko has a depth of its own.
allow_failed_allocations() {
	local ours spared filter

	read -ra ours < <(code_range '[rust_hca]')
	if ! has_fault_injection; then
		load_saboteur "require_start=${ours[0]}" "require_end=${ours[1]}"
		export FAIL_NTH=$FAULT_INJECTION/hca_saboteur/fail-nth
		return
	fi
	read -ra spared < <(code_range add_dma_entry)
	filter=("require-start=${ours[0]}" "require-end=${ours[1]}"
		"reject-start=${spared[0]}" "reject-end=${spared[1]}")
	set_fault_injection failslab "${filter[@]}" "stacktrace-depth=$1"
	set_fault_injection fail_page_alloc "${filter[@]}" stacktrace-depth=13 min-order=0
	export FAIL_NTH=/proc/thread-self/fail-nth
}

# Only those for DMA: with KASAN's red zones, the slabs themselves need more than a page.
refuse_larger_blocks() {
	local range

	if ! has_fault_injection; then
		load_saboteur single_pages=1
		return
	fi
	read -ra range < <(code_range dma_alloc_attrs)
	set_fault_injection fail_page_alloc "require-start=${range[0]}" "require-end=${range[1]}" \
		min-order=1 times=-1 probability=100
}
