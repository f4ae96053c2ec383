# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the files that source this one
# SRP and iSER, from card 0 to the kernel's SCSI target on card 1. Each sets DISK.

TARGETS=/sys/kernel/config/target
BACKSTORE=$TARGETS/core/iblock_0/selftest
IQN=iqn.2003-01.org.linux-iscsi:selftest

make_folder() {
	mkdir "$1"
	defer rmdir "$1"
}

# export_disk MODULE FABRIC NAME: sets PORTAL_GROUP.
export_disk() {
	make_ram_disk
	modprobe --all sd_mod target_core_iblock "$1"
	defer modprobe -r "$1"
	make_folder "${BACKSTORE%/*}"
	make_folder $BACKSTORE
	echo udev_path=/dev/ram0 >$BACKSTORE/control
	echo 1 >$BACKSTORE/enable

	PORTAL_GROUP=$TARGETS/$2/$3/tpgt_1
	make_folder "$TARGETS/$2"
	make_folder "$TARGETS/$2/$3"
	make_folder "$PORTAL_GROUP"
	make_folder "$PORTAL_GROUP/lun/lun_0"
	ln -s $BACKSTORE "$PORTAL_GROUP/lun/lun_0/disk"
	defer rm "$PORTAL_GROUP/lun/lun_0/disk"
}

# admit INITIATOR
admit() {
	local rule=$PORTAL_GROUP/acls/$1

	make_folder "$rule"
	make_folder "$rule/lun_0"
	ln -s "$PORTAL_GROUP/lun/lun_0" "$rule/lun_0/disk"
	defer rm "$rule/lun_0/disk"
	echo 1 >"$PORTAL_GROUP/enable"
}

find_scsi_disk() {
	local model

	model=$(grep -l '^IBLOCK' /sys/block/sd*/device/model 2>/dev/null) || return
	model=${model%/device/*}
	DISK=/dev/${model##*/}
	[[ -b $DISK ]]
}

# port_gid CARD: as 32 digits.
port_gid() {
	read_port "$1" 1 gids/0
	echo "${REPLY//:/}"
}

log_in_with_srp() {
	local service

	service=$(</sys/module/ib_srpt/parameters/srpt_service_guid)
	service=${service#0x}
	echo "id_ext=$service,ioc_guid=$service,service_id=$service,dgid=$(port_gid 1),pkey=ffff" \
		>"/sys/class/infiniband_srp/srp-$(ib_device 0)-1/add_target"
}

start_srp() {
	local initiator

	export_disk ib_srpt srpt "0x$(port_gid 1)"
	initiator=$(port_gid 0)
	admit "0x0000000000000000${initiator:16}"
	modprobe ib_srp
	defer modprobe -r ib_srp
	log_in_with_srp
	wait_until find_scsi_disk
}

iscsi_node() {
	iscsiadm --mode node --targetname $IQN --portal "${ADDRESSES[1]}:3260" --interface iser "$@"
}

start_iser() {
	local portal

	export_disk ib_isert iscsi $IQN
	portal=$PORTAL_GROUP/np/${ADDRESSES[1]}:3260
	make_folder "$portal"
	echo 1 >"$portal/iser"
	echo 0 >"$PORTAL_GROUP/attrib/authentication"
	admit $IQN-initiator

	modprobe ib_iser
	defer modprobe -r ib_iser
	echo "InitiatorName=$IQN-initiator" >"$SCRATCH/initiator"
	mkdir -p /run/lock
	# It ends its whole process group with it.
	background setsid iscsid --foreground --initiatorname "$SCRATCH/initiator" --no-pid-file
	iscsi_node --op new
	defer iscsi_node --op delete
	wait_until iscsi_node --login
	defer iscsi_node --logout
	wait_until find_scsi_disk
}
