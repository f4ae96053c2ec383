# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For cases that break card 0. Card 1 runs the subnet manager, and no fault reaches it.

TRACING=/sys/kernel/tracing

survivable_fabric() {
	fabric_with_recovery 1
}

# The same, under the drivers of HCA_DRIVERS.
survivable_fabric_of_any_driver() {
	restore_fabric
	: >"$REARRANGED"
	start_sm 1 1
}

# fabric_with_recovery 0|1: both cards under rust_hca. Reloads only if it must.
fabric_with_recovery() {
	if [[ ! -e $SM_FOLDER/survives || $(</sys/module/rust_hca/parameters/internal_err_reset) != "$1" ]]; then
		arrange rust rust "internal_err_reset=$1"
		start_sm 1 1
		: >"$SM_FOLDER/survives"
	fi
	card_0_answers || rebind_card 0
	activate_ports
}

card_0_answers() {
	has_ib_device 0 && read_port 0 1 lid 2>/dev/null
}

rebind_card() {
	unbind_card "$1"
	probe_card "$1"
}

activate_ports() {
	sweep_until ports_are_active 1
}

# Without a switch to send a trap, OpenSM would see a new link only at its next sweep.
sweep_until() {
	local polls=0

	wait_until holds_or_sweeps "$@"
}

# A request starts a sweep that is under way anew, so each gets twice as long as the last.
holds_or_sweeps() {
	! "$@" || return 0
	((++polls & (polls - 1))) || kill -s HUP "$(<"$SM_PID")"
	nap 0.3
	return 1
}

# For cases that only probe card 0: rust_hca is loaded, and has no card.
idle_driver() {
	if [[ ! -e $IDLE_DRIVER ]]; then
		arrange none none
		insert_rust_hca
		: >"$IDLE_DRIVER"
	fi
	echo rust_hca >"$PCI/devices/${CARDS[0]}/driver_override"
	unbind_card 0
}

reset_function() {
	echo 1 >"$PCI/devices/${CARDS[0]}/reset"
}

# A card that has read as all ones has lost its state too, and comes back with a reset.
power_cycle() {
	hca-ctl inject catastrophic
	hca-ctl inject clear
	reset_function
}

has_fired() {
	[[ $(hca-ctl count faults_armed --card 0) == 0 ]]
}

log_count() {
	case_kernel_log | grep -cE -- "$1" || true
}

has_logged() {
	(($(log_count "$1")))
}

expect_no_kernel_report() {
	expect_no_match "the kernel's log" "$(case_kernel_log warn)" '^(BUG|WARNING|Oops)'
}

# finishes COMMAND...: fails, where the command itself would hang in the kernel.
finishes() {
	local JOB

	background "$@"
	wait_until has_exited "$JOB"
	wait "$JOB"
}

# rust_hca announces a card when it has registered it, and mlx4_core when it has restarted it.
announcements() {
	log_count "${CARDS[0]}: (firmware .* registrable|mlx4_restart_one was ended)"
}

has_announced() {
	(($(announcements) > $1))
}

# recovers_from COMMAND...: every consumer must let go before the new device can appear.
recovers_from() {
	local before

	before=$(announcements)
	"$@"
	wait_until has_announced "$before"
	activate_ports
}

# expect_refused_probe REGEX: one line says why, and the card has nothing of ours.
expect_refused_probe() {
	expect_failure has_ib_device 0
	expect "lines that explain" "$(log_count "${CARDS[0]}: probe failed: ")" -eq 1
	expect_match "the log" "$(case_kernel_log err)" "$1"
	expect_nothing_lent 0
}

# timed WHAT COMMAND...: notes the time that it took.
timed() {
	local start=${EPOCHREALTIME/./}

	"${@:2}"
	note "$1: $(((${EPOCHREALTIME/./} - start) / 1000)) ms"
}

# set_file FILE VALUE: until the case ends.
set_file() {
	defer eval "echo '$(<"$1")' >'$1'"
	echo "$2" >"$1"
}

mount_tracing() {
	[[ -e $TRACING/trace ]] || mount -t tracefs tracefs $TRACING
}

# start_tracing EVENT...: such as dma/dma_alloc, until the case ends.
start_tracing() {
	local event

	mount_tracing
	: >$TRACING/trace
	for event; do
		set_file "$TRACING/events/$event/enable" 1
	done
}

# What card 0 holds for objects. The few idle chunks of ICM that the driver keeps do not count.
card_holdings() {
	local idle idle_bytes=0 lent objects

	while read -r _ _ idle _; do
		[[ $idle == idle_chunks ]] || ((idle_bytes += idle << 18)) || true
	done <"/sys/kernel/debug/rust_hca/${CARDS[0]}/icm"
	objects=$(hca-ctl count lent_bytes objects.{qp,cq,srq,eq,mpt,mtt_entries,multicast_groups} --card 0)
	read -r lent objects <<<"$objects"
	echo -n "lent bytes $((lent - idle_bytes)), objects $objects, free segments "
	debug_value mtt free_segments
}

# leaks_nothing COMMAND...
leaks_nothing() {
	local before

	before=$(card_holdings)
	"$@"
	expect "the card's holdings" "$(card_holdings)" = "$before"
}
