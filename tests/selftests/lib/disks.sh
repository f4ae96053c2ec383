# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every storage protocol needs: a disk to export, and fio to check DISK with.

# Also mounts configfs, where the kernel's targets are set up.
make_ram_disk() {
	modprobe brd rd_nr=1 rd_size=32768
	defer rmmod brd
	load_modules configfs
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
}

# run_fio [OPTION...]: the same blocks and contents every time.
run_fio() {
	fio --name=selftest --filename="$DISK" --direct=1 --ioengine=libaio --iodepth=8 \
		--rw=randwrite --bsrange=4k-256k --size=16M --randseed=1 --verify=crc32c \
		--verify_fatal=1 --verify_state_save=0 "$@"
}

# start_nfs: from card 1 to card 0. Sets DISK to a file.
start_nfs() {
	local export=$SCRATCH/export client=$SCRATCH/mounted

	modprobe --all nfsd nfsv4 rpcrdma
	defer modprobe -r rpcrdma
	mkdir -p "$export" "$client"
	mount -t tmpfs tmpfs "$export"
	defer umount "$export"
	mount -t nfsd nfsd /proc/fs/nfsd
	defer umount /proc/fs/nfsd
	exportfs -o rw,insecure,no_root_squash,fsid=0 "*:$export"
	defer exportfs -ua
	background rpc.mountd --foreground --no-udp --no-tcp
	rpc.nfsd --no-nfs-version 3 --grace-time 10 --rdma=20049 2
	defer rpc.nfsd 0
	mount -t nfs -o vers=4.1,proto=rdma,port=20049 "${ADDRESSES[1]}:/" "$client"
	defer umount "$client"
	DISK=$client/file
	# fio would empty a file that it has to extend.
	truncate -s 32M "$DISK"
}
