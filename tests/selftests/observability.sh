#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What an operator can see: debugfs, the rdma tool and tracepoints.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# column FILE FIRST_FIELD N: the value in a row of a debugfs table, or 0.
column() {
	debug_file "$1" | awk -v row="$2" -v n="$3" '$1 == row { value = $n } END { print value + 0 }'
}

column_sum() {
	debug_file "$1" | awk -v n="$2" 'NR > 1 { sum += $n } END { printf "%d\n", sum }'
}

command_counts_match_the_card() {
	local before errors

	require_model
	pause_sm
	before=$(column commands SW2HW_CQ 2) errors=$(column commands SW2HW_CQ 3)
	reset_stats
	run_program completions every_vector_delivers
	inject command-fail SW2HW_CQ
	expect_failure run_program attributes nothing
	expect "count" $(($(column commands SW2HW_CQ 2) - before)) -eq "$(hca-ctl count commands.SW2HW_CQ --card 0)"
	expect "errors" "$(column commands SW2HW_CQ 3)" -eq $((errors + 1))
}

latency_is_recorded() {
	require_model
	inject command-late SW2HW_SRQ --ms 300
	run_program shared_queues failed_qp_leaves_the_srq_alone
	expect "longest, in microseconds" "$(column commands SW2HW_SRQ 5)" -ge 250000
}

icm_follows_use() {
	local bytes lent

	require_model
	bytes=$(column_sum icm 5) lent=$(hca-ctl count lent_bytes --card 0)
	expect "mapped bytes" "$bytes" -gt 0
	start_program events hold_many_qps holding
	expect "growth" $(($(column_sum icm 5) - bytes)) -gt 0
	expect "growth, against the card's" $(($(column_sum icm 5) - bytes)) \
		-eq $(($(hca-ctl count lent_bytes --card 0) - lent))
}

event_queues_count() {
	local events interrupts

	events=$(column_sum event_queues 4) interrupts=$(column_sum event_queues 5)
	run_program completions one_event_for_each_request
	expect "events" "$(column_sum event_queues 4)" -ge $((events + 6))
	expect "interrupts" "$(column_sum event_queues 5)" -ge $((interrupts + 6))
}

rdma_tool_lists_hardware_state() {
	local qpn device kind

	start_program events hold_objects holding
	read -r _ qpn _ <"$SCRATCH/program"
	device=$(ib_device 0)
	expect_match "QP" "$(rdma -dd resource show qp link "$device/1" lqpn "$qpn")" 'state RTS'
	# The driver's part of an entry is what -dd adds to -d.
	for kind in "qp link $device/1" "cq dev $device" "mr dev $device" "srq dev $device"; do
		# shellcheck disable=SC2086 # words
		expect "driver's details of ${kind%% *}" \
			"$(rdma -dd resource show $kind pid "$JOB" | wc -w)" -gt \
			"$(rdma -d resource show $kind pid "$JOB" | wc -w)"
	done
}

srqs_hold() {
	rdma -j -dd resource show srq dev "$(ib_device 0)" | jq -e "map(.drv_pending) | unique == [$1]"
}

# IPoIB fills an SRQ for each port, and replaces each request that connected mode takes.
kernel_srq_counts_its_requests() {
	start_ipoib connected
	ping -q -c 8 -i 0.05 -s 8000 -w "$PATIENCE" "${ADDRESSES[1]}"
	wait_until srqs_hold "$(</sys/module/ib_ipoib/parameters/recv_queue_size)"
}

tracepoints_fire() {
	local trace

	start_tracing rust_hca
	run_program completions one_event_for_each_request
	trace=$(<$TRACING/trace)
	expect_match "commands" "$trace" 'rust_hca_command.* opcode=0x16 '
	expect_match "events" "$trace" 'rust_hca_event'
}

vectors_are_spread_over_cpus() {
	local irq cpus=()

	for irq in "$PCI/devices/${CARDS[0]}"/msi_irqs/*; do
		cpus+=("$(<"/proc/irq/${irq##*/}/smp_affinity_list")")
	done
	expect "completion vectors" \
		"$(ibv_devinfo -v -d "$(ib_device 0)" | awk '/num_comp_vectors/ { print $2 }')" -ge "$(nproc)"
	expect "CPUs with a vector of their own" \
		"$(printf '%s\n' "${cpus[@]}" | grep -x '[0-9]*' | sort -u | wc -l)" -eq "$(nproc)"
}

require_programs rdma ip ping
# Slow commands hold each destruction open for many listings.
objects_are_listed_while_they_go() {
	local kind

	find_devices
	defer hca-ctl latency 0
	hca-ctl latency 20000
	: >"$SCRATCH/turns"
	background "$HERE/stress" churn "${DEVICES[@]}" 1 >>"$SCRATCH/turns"
	while (($(wc -l <"$SCRATCH/turns") < 8)); do
		expect_failure has_exited "$JOB"
		for kind in qp cq srq; do
			rdma -dd resource show $kind >/dev/null
		done
	done
}

use_fabric

add_case "command counts and errors match the card's" command_counts_match_the_card
add_case "a slow command shows in the latencies" latency_is_recorded
add_case "ICM use follows what the card has been lent" icm_follows_use
add_case "event queues count events and interrupts" event_queues_count
add_case "rdma resource -dd shows hardware numbers and state" rdma_tool_lists_hardware_state
add_case "rdma resource lists objects while they are destroyed" objects_are_listed_while_they_go
add_case "a kernel SRQ counts its pending requests" kernel_srq_counts_its_requests
add_case "tracepoints report commands and events" tracepoints_fire
add_case "each CPU has a completion vector" vectors_are_spread_over_cpus
run_cases
