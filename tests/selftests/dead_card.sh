#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A catastrophic error: what becomes of its requests, and of a card that stays dead.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

expect_stopped_until_rmmod() {
	wait_until has_logged 'the card stays stopped'
	remove_rust_hca
	expect_nothing_lent 0
}

# flushes_once WITH_SRQ
flushes_once() {
	dies_under dead_card_flushes_each_request_once "$1"
	expect_match "the log" "$(case_kernel_log err)" 'catastrophic error \[([0-9a-f]{8}, ){15}'
	wait_until has_logged 'the card stays stopped'
	expect_stat lent_bytes -eq 0
}

# qp1_count KEY
qp1_count() {
	rdma -j -dd resource show qp link "$(ib_device 0)/1" lqpn 1 | jq -e ".[0].drv_$1"
}

qp1_has_sends_outstanding() {
	(($(qp1_count sq_posted) > $(qp1_count sq_completed)))
}

# A dead card's QPs cannot be queried, so the rdma tool lists none. 5 is IB_WC_WR_FLUSH_ERR.
qp1_has_flushed_a_send() {
	grep -q 'QP1 : SEND WC Status 5 ' "$TRACING/trace"
}

# ib_mad's sender waits for each completion, so one that is lost would also hang the unloading.
flushes_qp1() {
	local peer

	fabric_with_recovery 0
	peer=$(port_lid 1)
	defer hca-ctl resume --card 0
	hca-ctl pause --card 0
	background perfquery -C "$(ib_device 0)" -P 1 -t 3000 "$peer" 1
	wait_until qp1_has_sends_outstanding
	start_tracing ib_mad/ib_mad_send_done_handler
	hca-ctl inject catastrophic
	wait_until qp1_has_flushed_a_send
	expect_stopped_until_rmmod
}

failed_recovery_leaves_it_stopped() {
	survivable_fabric
	start_program events outlive_the_card sending
	inject command-fail RUN_FW
	hca-ctl inject catastrophic
	wait "$JOB"
	wait_until has_logged 'recovery failed: starting the firmware: RUN_FW'
	expect_failure has_ib_device 0
	expect_stopped_until_rmmod
}

require_model_for_all
require_programs rdma perfquery
use_consumer

add_case "each kernel request is flushed once" flushes_once 0
add_case "with an SRQ, sends are flushed once and the SRQ keeps its requests" flushes_once 1
add_case "QP1 is flushed, and a stopped card can be unloaded" flushes_qp1
add_case "a card whose recovery fails stays stopped" failed_recovery_leaves_it_stopped
run_cases
