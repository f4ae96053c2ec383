#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A host whose memory is so fragmented that only single pages can be had.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

works() {
	local larger

	use_seed
	survivable_fabric
	unbind_card 0
	refuse_larger_blocks
	start_tracing dma/dma_alloc
	probe_card 0
	has_ib_device 0
	activate_ports
	run_program translation carry_data 1 $((2 + RANDOM % 200)) $((33000 + RANDOM % 10000))
	run_program shared_queues qps_share_an_srq
	pingpong 0 ibv_rc_pingpong -c -e

	larger=$(awk -v card=" dma_alloc: ${CARDS[0]} " 'index($0, card) && !/ size=4096 /' $TRACING/trace)
	expect_match "larger blocks that were asked for" "$larger" GFP_NOWAIT
	expect "those that were granted" "$(sed '/ virt_addr=0* /d' <<<"$larger")" = ""
	expect "those that would have waited" "$(sed /GFP_NOWAIT/d <<<"$larger")" = ""
}

require_model_for_all

add_case "probe and verbs work, and never wait for a larger block" works
run_cases
