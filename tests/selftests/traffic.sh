#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Unmodified rdma-core and perftest programs between the two cards.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

require_programs ibv_rc_pingpong ib_write_bw
use_fabric

for card in $(client_cards); do
	for program in ibv_rc_pingpong ibv_ud_pingpong; do
		add_case "$program -c from card $card" pingpong "$card" $program -c
		add_case "$program -c -e from card $card" pingpong "$card" $program -c -e
	done
	for program in ib_write_bw ib_read_bw ib_send_lat; do
		add_case "$program from card $card" perftest "$card" $program
	done
done
run_cases
