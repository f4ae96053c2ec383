#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Which sends go through BlueFlame, by the model's count.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

declare -A QP_TYPE=([RC]=2 [UC]=3 [UD]=4)
SENDS=150

# blueflame_count EXPECTED COMMAND...
blueflame_count() {
	pause_sm
	reset_stats
	"${@:2}"
	expect_stat blueflame_sends -eq "$1"
	expect_stat violations -eq 0
}

is_switched_off() {
	arrange rust c kernel_blueflame=0
	start_sm 0 1
	blueflame_count 0 run_consumer single_sends $SENDS "${QP_TYPE[RC]}" 1
	blueflame_count 200 run_program transports inline_send_of_every_length
}

takes_everything() {
	arrange rust c kernel_blueflame=2
	start_sm 0 1
	blueflame_count $SENDS run_consumer single_sends $SENDS "${QP_TYPE[RC]}" 0
	blueflame_count 0 run_consumer chained_sends 20
	blueflame_count 4 run_consumer one_rdma_of_each_kind
}

nothing_is_write_combining() {
	local mappings pages

	mappings=$(debug_file mappings)
	expect_match "mappings" "$mappings" ' bar2 .* uncached$'
	expect_no_match "mappings" "$mappings" write-combining
	pages=$(run_program user_pages describe 1)
	expect_match "a context's pages" "$pages" '^page .* uncached$'
	expect_no_match "a context's pages" "$pages" '^page blueflame'
	run_program user_pages blueflame_is_refused
}

only_doorbells_are_used() {
	arrange rust c
	start_sm 0 1
	nothing_is_write_combining
	blueflame_count 0 run_program transports inline_send_of_every_length
	blueflame_count 0 run_consumer single_sends $SENDS "${QP_TYPE[RC]}" 1
}

require_model_for_all
use_fabric
use_consumer

if grep -qw nopat /proc/cmdline; then
	add_case "with nopat, BlueFlame is neither offered nor used" only_doorbells_are_used
	run_cases
fi

add_case "small user sends use BlueFlame" \
	blueflame_count 200 run_program transports inline_send_of_every_length
for type in RC UC UD; do
	add_case "kernel $type sends that gather ring the doorbell" \
		blueflame_count 0 run_consumer single_sends $SENDS "${QP_TYPE[$type]}" 0
	add_case "inline kernel $type sends use BlueFlame" \
		blueflame_count $SENDS run_consumer single_sends $SENDS "${QP_TYPE[$type]}" 1
done
add_case "of registrations, writes and reads, only empty writes and reads use BlueFlame" \
	blueflame_count 2 run_consumer one_rdma_of_each_kind
add_case "a list of sends rings the doorbell" blueflame_count 0 run_consumer chained_sends 20
add_case "a send too large for the register rings the doorbell" \
	blueflame_count 0 run_consumer largest_inline_send
add_case "sends from two CPUs do not interleave" \
	blueflame_count $((2 * 20 * 64)) run_consumer parallel_sends 20
add_case "kernel_blueflame=2 sends every small request that way" takes_everything
add_case "kernel_blueflame=0 turns it off for the kernel alone" is_switched_off
add_case "a card without BlueFlame is offered none, and uses doorbells" \
	with_figures blueflame=0 only_doorbells_are_used
run_cases
