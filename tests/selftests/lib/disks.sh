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
