#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Other people's XDP programs: the kernel's xskxceiver, and xdp-bench and xdpdump from xdp-tools.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"
# shellcheck source=tests/selftests/lib/xdp.sh
source "$HERE/lib/xdp.sh"

TREE=$HERE/../../kernel-net/$(uname -r)
XSKXCEIVER=$TREE/tools/testing/selftests/bpf/xskxceiver
LIBRARIES=$TREE/xdp-tools/usr/lib/$(uname -m)-linux-gnu
export PATH=$TREE/xdp-tools/usr/sbin:$PATH LD_LIBRARY_PATH=$LIBRARIES LIBXDP_OBJECT_PATH=$LIBRARIES/bpf

# By mode. The first wants a receive ring of 128 entries, and neither driver has one below 256. The
# second expects a frame in the fill ring's next buffer, where the card skips the rest of a scatter list.
declare -A NOT_FOR_THESE_CARDS=([drv]=HW_SW_MIN_RING_SIZE
	[zc]='HW_SW_MIN_RING_SIZE UNALIGNED_INV_DESC_MULTI_BUFF')

# The kernel frees a closed socket's buffers late, and until then they forbid a larger MTU.
has_no_socket() {
	ip link set "${INTERFACES[0]}" mtu 9000 2>/dev/null
}

# passes_xskxceiver MODE: it sends on the interface and expects the frames back there, on queue 0.
passes_xskxceiver() {
	local name=${INTERFACES[0]} number test

	defer ip link set "$name" mtu 1500
	defer ip link set "$name" xdpdrv off
	defer ip link set "$name" promisc off
	ip link set "$name" promisc on
	defer ethtool -K "$name" loopback off
	ethtool -K "$name" loopback on
	# For its unaligned buffers.
	set_file /proc/sys/vm/nr_hugepages 64
	: >"$SCRATCH/log"
	while IFS=': ' read -r number test; do
		[[ $test && " ${NOT_FOR_THESE_CARDS[$1]} " != *" $test "* ]] || continue
		ip link set "$name" xdpdrv off
		wait_until has_no_socket
		ip link set "$name" mtu 1500
		"$XSKXCEIVER" -i "$name" -i "$name" -m "$1" -t "$number" </dev/null &>>"$SCRATCH/log" ||
			echo "failed: $test" >>"$SCRATCH/log"
	done < <("$XSKXCEIVER" -l || true)
	sed -E '/^(ok|1\.\.1|# Totals)/d' "$SCRATCH/log" | cut -c -200
	note "$(grep -c '^ok.*PASS' "$SCRATCH/log") pass; it skips $(awk '/^ok.*SKIP/ { print $NF }' "$SCRATCH/log" | xargs)"
	expect_no_match "its results" "$(<"$SCRATCH/log")" '^(failed|not ok)'
	expect "cases that pass" "$(grep -c '^ok.*PASS' "$SCRATCH/log")" -ge 25
}

has_program() {
	! has_no_program
}

# benches STATISTIC ARGUMENT...: xdp-bench and the driver agree on what became of the frames.
benches() {
	local before

	defer wait_until has_no_program
	background xdp-bench "${@:2}" -m native --interval 1 >"$SCRATCH/log" 2>&1
	wait_until eval "has_program || has_exited $JOB"
	has_program || fail "$(<"$SCRATCH/log")"
	wait_until carrier_is 1
	wait_until peer_is_running
	before=$(statistic "$1")
	xdp_case xdp_frames sends 200
	wait_until statistic_is "$1" -eq $((before + 200))
	wait_until grep -Eq ' [1-9][0-9,]* rx/s' "$SCRATCH/log"
	kill -s INT "$JOB"
	wait "$JOB"
}

benches_on_its_port() {
	benches "$1" "$2" "${INTERFACES[0]}" "${@:3}"
}

benches_redirect() {
	benches rx_xdp_redirect "$1" "${INTERFACES[0]}" "${INTERFACES[0]}"
}

dumps() {
	start_xdp_case attached xdp_frames stays 0
	# Its status is 1 whatever it lists.
	expect_match "the programs" "$(xdpdump -D 2>&1 || true)" "${INTERFACES[0]} .* native"
	kill "$XDP_JOB"
	wait_until has_no_program
	background xdpdump -i "${INTERFACES[0]}" --load-xdp-program --load-xdp-mode native --use-pcap \
		-w "$SCRATCH/dump" 2>"$SCRATCH/log"
	wait_until grep -q listening "$SCRATCH/log"
	wait_until carrier_is 1
	wait_until peer_is_running
	expect "frames that arrive, of 20" "$(frames burst 20 1000)" -eq 20
	nap 2
	kill -s INT "$JOB"
	wait "$JOB"
	expect "captured frames" "$(tcpdump -qnr "$SCRATCH/dump" greater 1000 | grep -c 'length 1000')" -eq 20
}

[[ -x $XSKXCEIVER ]] || skip_all "needs the kernel's selftests, which scripts/selftest builds"
use_ethernet_cards
require_programs xdp-bench xdpdump tcpdump
mountpoint -q /sys/fs/bpf || mount -t bpf bpf /sys/fs/bpf

add_ethernet_case "xdp-bench drop" benches_on_its_port rx_xdp_drop drop
add_ethernet_case "xdp-bench tx" benches_on_its_port rx_xdp_tx tx
add_ethernet_case "xdp-bench redirect-cpu" benches_on_its_port rx_xdp_redirect redirect-cpu --cpu 0 -p touch
add_ethernet_case "xdpdump" dumps
if is_ours; then
	add_ethernet_case "xdp-bench redirect-map" benches_redirect redirect-map
	add_ethernet_case "xskxceiver, copying" passes_xskxceiver drv
	add_ethernet_case "xskxceiver, zero-copy" passes_xskxceiver zc
fi
run_cases
