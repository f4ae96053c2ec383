# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# NVMe over RDMA from one card to the other.

# shellcheck source=tests/selftests/lib/disks.sh
source "$HERE/lib/disks.sh"

NVMET=/sys/kernel/config/nvmet
SUBSYSTEM=nqn.2014-08.org.nvmexpress:rust-hca-selftest

# start_target CARD: exports a RAM disk.
start_target() {
	local subsystem=$NVMET/subsystems/$SUBSYSTEM port=$NVMET/ports/1

	make_ram_disk
	modprobe nvmet-rdma
	defer modprobe -r nvmet-rdma

	mkdir "$subsystem" "$subsystem/namespaces/1" $port
	defer rmdir $port "$subsystem/namespaces/1" "$subsystem"
	echo 1 >"$subsystem/attr_allow_any_host"
	echo -n /dev/ram0 >"$subsystem/namespaces/1/device_path"
	echo 1 >"$subsystem/namespaces/1/enable"
	echo rdma >$port/addr_trtype
	echo ipv4 >$port/addr_adrfam
	echo "${ADDRESSES[$1]}" >$port/addr_traddr
	echo 4420 >$port/addr_trsvcid
	ln -s "$subsystem" $port/subsystems/
	defer rm "$port/subsystems/$SUBSYSTEM"
	[[ ! -e /proc/lockdep || -v HCA_KEEP_FABRIC ]] || defer remove_listener_with_card "$1"
}

# nvmet destroys a listener under nvmet_config_sem, which it also takes in a connection's handler.
# Under any driver lockdep sees a cycle in that, and turns itself off. A listener that goes with its
# device is destroyed without the semaphore.
remove_listener_with_card() {
	stop_sm
	unbind_card "$1"
}

find_disk() {
	local subsystem

	subsystem=$(grep -lx $SUBSYSTEM /sys/block/nvme*n1/device/subsysnqn 2>/dev/null) || return
	subsystem=${subsystem%/device/*}
	DISK=/dev/${subsystem##*/}
	[[ -b $DISK ]]
}

# connect_host CARD
connect_host() {
	nvme connect --transport rdma --nqn $SUBSYSTEM --traddr "${ADDRESSES[1 - $1]}" \
		--host-traddr "${ADDRESSES[$1]}" --trsvcid 4420 --queue-size 32 --keep-alive-tmo 60 \
		--reconnect-delay 1
}

# start_nvme HOST_CARD: over IPoIB. Sets DISK.
start_nvme() {
	connect_in_one_namespace
	export_and_connect "$1"
}

# export_and_connect HOST_CARD: the same, between interfaces that have their addresses.
export_and_connect() {
	start_target $((1 - $1))
	modprobe nvme-rdma
	defer modprobe -r nvme-rdma
	connect_host "$1"
	defer nvme disconnect --nqn $SUBSYSTEM
	wait_until find_disk
}
