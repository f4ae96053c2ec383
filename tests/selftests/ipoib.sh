#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# IP over InfiniBand, with the data checked. IPOIB_MEGABYTES sets how much.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

MEGABYTES=${IPOIB_MEGABYTES:-100}

# Half of the data goes each way.
carry_tcp() {
	local client port=5001 bytes=$((MEGABYTES * 500000))
	# Behind a strict IOMMU, half of a slow core is too little for the usual patience.
	local PATIENCE=$((4 * PATIENCE))

	[[ -e $SCRATCH/sent ]] || head -c $bytes /dev/urandom >"$SCRATCH/sent"
	for client in 0 1; do
		choose_client $client
		start_server "[[ \$(${ON_SERVER[*]} ss -Hltn) ]]" "${ON_SERVER[@]}" \
			socat -u -b 262144 "TCP4-LISTEN:$port,bind=$SERVER_ADDRESS" "CREATE:$SCRATCH/received"
		run_client "${ON_CLIENT[@]}" socat -u -b 262144 "OPEN:$SCRATCH/sent" "TCP4:$SERVER_ADDRESS:$port"
		cmp "$SCRATCH"/{sent,received}
	done
}

# carries_traffic MODE [P_KEY]
carries_traffic() {
	local size

	start_ipoib "$@"
	# One by one: `ping -c 3` gives its last reply only twice the time that the others took, and
	# concurrent pings fill their raw sockets with each other's replies.
	for size in {56,2016,60000}{,,}; do
		ping -q -c 1 -W $PATIENCE -s "$size" "${ADDRESSES[1]}"
	done
	[[ $1 == datagram ]] ||
		expect_match "QPs" "$(rdma resource show qp link "$(ib_device 0)/1")" 'type RC .*state RTS'
	carry_tcp
}

carries_a_partition() {
	touch "$REARRANGED"
	printf '%s\n' 'Default=0x7fff,ipoib : ALL=full ;' 'Blue=0x0123,ipoib : ALL=full ;' \
		>"$SCRATCH/partitions"
	start_sm 0 1 --Pconfig "$SCRATCH/partitions"
	carries_traffic datagram 0x8123
}

# What a card segments, the other receives as more packets than the first was given.
offloads_checksum_and_segmentation() {
	local features sent received

	start_ipoib datagram
	features=$(ethtool -k "${INTERFACES[0]}")
	expect_match "features" "$features" '^rx-checksumming: on'
	expect_match "features" "$features" '^tx-checksumming: on'
	expect_match "features" "$features" '^tcp-segmentation-offload: on'

	# The peer's kernel then checks the sums that this card has made.
	on_card 1 ethtool -K "${INTERFACES[1]}" rx off
	MEGABYTES=4
	SCRATCH=$(mktemp -d -p "$SCRATCH")
	carry_tcp
	expect_match "bad checksums" "$(on_card 1 nstat -asz TcpInCsumErrors)" '^TcpInCsumErrors +0 '
	sent=$(<"/sys/class/net/${INTERFACES[0]}/statistics/tx_packets")
	received=$(on_card 1 cat "/sys/class/net/${INTERFACES[1]}/statistics/rx_packets")
	expect "packets received, against $sent sent" "$received" -gt $((sent + 200))
}

require_programs ip ping socat ethtool rdma
use_fabric

add_case "datagram mode carries ping and $MEGABYTES MB of TCP" carries_traffic datagram
add_case "connected mode carries ping and $MEGABYTES MB of TCP" carries_traffic connected
add_case "checksum and segmentation offload" offloads_checksum_and_segmentation
add_case "a P_Key child interface carries ping and $MEGABYTES MB of TCP" carries_a_partition
run_cases
