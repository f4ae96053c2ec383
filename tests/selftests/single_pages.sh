#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A host whose memory is so fragmented that only single pages can be had.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# Only those for DMA: with KASAN's red zones, the slabs themselves need more than a page.
refuse_larger_blocks() {
	local range

	read -ra range < <(code_range dma_alloc_attrs)
	set_fault_injection fail_page_alloc "require-start=${range[0]}" "require-end=${range[1]}" \
		min-order=1 times=-1 probability=100
}

larger_requests() {
	grep " dma_alloc: ${CARDS[0]} " $TRACING/trace | grep -v ' size=4096 '
}

works() {
	survivable_fabric
	unbind_card 0
	refuse_larger_blocks
	start_tracing dma/dma_alloc
	probe_card 0
	has_ib_device 0
	activate_ports
	run_program translation carry_data 1 100 40000
	run_program shared_queues qps_share_an_srq
	pingpong 0 ibv_rc_pingpong -c -e

	expect_match "larger blocks that were asked for" "$(larger_requests)" GFP_NOWAIT
	expect "those that were granted" "$(larger_requests | grep -v ' virt_addr=0* ')" = ""
	expect "those that would have waited" "$(larger_requests | grep -v GFP_NOWAIT)" = ""
}

require_model_for_all

add_case "probe and verbs work, and never wait for a larger block" works
run_cases
