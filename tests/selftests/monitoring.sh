#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# node_exporter's InfiniBand collector, which gives up on all cards if one file is not as it expects.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

scrape() {
	METRICS=$(curl --silent --show-error --fail --noproxy '*' http://127.0.0.1:9100/metrics)
	expect_match "the collector" "$METRICS" '^node_scrape_collector_success\{collector="infiniband"\} 1$'
}

start_exporter() {
	background prometheus-node-exporter --web.listen-address=127.0.0.1:9100 \
		--collector.disable-defaults --collector.infiniband
	wait_until is_listening 9100
	scrape
}

# metric NAME: of card 0's first port.
metric() {
	awk -v name="node_infiniband_$1{device=\"$(ib_device 0)\",port=\"1\"}" \
		'$1 == name { printf "%d\n", $2 }' <<<"$METRICS"
}

# metric_names CARD
metric_names() {
	sed -n "s/{.*device=\"$(ib_device "$1")\".*//p" <<<"$METRICS"
}

counts_traffic() {
	local before sent

	start_exporter
	expect "the port's state" "$(metric state_id)" -eq 4
	before=$(metric port_data_transmitted_bytes_total)
	pingpong 0 ibv_rc_pingpong -c -s 65536
	scrape
	sent=$(($(metric port_data_transmitted_bytes_total) - before))
	expect "bytes sent" $sent -ge $((50 << 16))
	expect "bytes sent, with headers" $sent -le $((60 << 16))
}

both_cards_have_the_same_metrics() {
	start_exporter
	expect "metrics" "$(metric_names 0 | wc -l)" -ge 30
	diff <(metric_names 0) <(metric_names 1)
}

require_programs prometheus-node-exporter curl
use_fabric

add_case "the collector counts what a program sends" counts_traffic
add_case "both cards have the same metrics" both_cards_have_the_same_metrics
run_cases
