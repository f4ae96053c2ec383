#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# RoCE under perftest and storage protocols, and with the kernel's soft-RoCE as an independent peer.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/roce.sh
source "$HERE/lib/roce.sh"
# shellcheck source=tests/selftests/lib/nvme.sh
source "$HERE/lib/nvme.sh"

# carries_data COMMAND...: which sets DISK.
carries_data() {
	[[ ! -e /proc/lockdep ]] || spend_cards
	"$@"
	run_fio --minimal --do_verify=1
	expect_stat roce.received -ge $(((15 << 20) / 4096))
	expect_stat roce.sent -ge $(((15 << 20) / 4096))
}

# A card without RoCE leaves those packets to the host, which checks each one's invariant CRC.
talks_to_soft_roce() {
	local near name

	spend_cards
	hca-ctl set --card 1 roce=0 port2=eth
	rebind_card 1
	raise_roce_ports 1
	address_untagged
	# Guests load only the mlx4 provider by themselves.
	export RDMAV_DRIVERS=rxe
	modprobe rdma_rxe
	rdma link add soft type rxe netdev "${INTERFACES[1]}"
	defer rdma link delete soft
	near=$(ib_device 0)
	reset_both_stats
	for name in {rc,uc}_{send,write_with_immediate} rc_read atomics ud_drops_a_wrong_qkey \
		sender_waits_for_a_late_receive; do
		HCA_ROCE_VERSION=2 "$HERE/transports" "$name" "$near" soft
		HCA_ROCE_VERSION=2 "$HERE/transports" "$name" soft "$near"
	done
	rping_validates 0
	rping_validates 1
	expect_roce 2 0
	expect "packets that the far card took for itself" "$(hca-ctl count roce.received --card 1)" -eq 0
}

use_roce_cards
require_programs nvme fio ib_write_bw

add_roce_case "perftest with -R" in_version "${VERSIONS[-1]}" for_each_client perftest_with_cm
add_roce_case "NVMe, with fio checking the data" in_version "${VERSIONS[-1]}" carries_data export_and_connect 0
! command -v rpc.nfsd >/dev/null ||
	add_roce_case "NFS, with fio checking the data" in_version "${VERSIONS[-1]}" carries_data start_nfs
[[ ${VERSIONS[-1]} != 2 || -e /proc/lockdep ]] || add_roce_case "soft-RoCE is a peer for version 2" talks_to_soft_roce
run_cases
