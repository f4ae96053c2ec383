#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The rest of rdma-core's examples and of perftest.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

xsrq_pingpong() {
	run_pair "$1" ibv_xsrq_pingpong -n 20
	expect "sides that succeeded" "$(grep -c '^success' <<<"$OUTPUT")" -eq 2
}

on_port_2() {
	activate_port_2
	pingpong 0 ibv_rc_pingpong -c -i 2
	pingpong 1 ibv_ud_pingpong -c -i 2
}

require_programs ibv_rc_pingpong ib_write_bw
use_fabric

for card in $(client_cards); do
	add_case "ibv_uc_pingpong from card $card" pingpong "$card" ibv_uc_pingpong -c
	add_case "ibv_srq_pingpong from card $card" pingpong "$card" ibv_srq_pingpong -c
	add_case "ibv_xsrq_pingpong from card $card" xsrq_pingpong "$card"
	for program in ib_send_bw ib_write_lat ib_read_lat ib_atomic_bw ib_atomic_lat \
		"ib_send_bw -c UD" "ib_write_bw -c UC" "ib_send_bw --use-srq"; do
		# shellcheck disable=SC2086 # a program and its options
		add_case "$program from card $card" perftest "$card" $program
	done
done
add_case "port 2 carries traffic" on_port_2
run_cases
