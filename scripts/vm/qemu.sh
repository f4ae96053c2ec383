# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest's hardware and kernel arguments.

# shellcheck disable=SC2034,SC2054 # added for a shell; the commas are QEMU's
QEMU_TERMINAL=(-chardev stdio,id=terminal,signal=off -device virtconsole,chardev=terminal)

# Each card has a root port, as in a real machine, and so a bus, to itself.
card_address() {
	printf '0000:%02x:00.0\n' $(($1 + 1))
}

# Sets QEMU.
qemu_command() {
	local card

	if [[ $ARCH == arm64 ]]; then
		QEMU=(qemu-system-aarch64 -machine "virt,memory-backend=ram,gic-version=3" -accel tcg
			-cpu neoverse-n1)
	else
		x86_machine
	fi
	QEMU+=(-nodefaults -no-user-config -display none -no-reboot -smp "$CPUS"
		-m "$MEMORY" -object "memory-backend-file,id=ram,size=$MEMORY,mem-path=/run/memory,share=on"
		-kernel "$KERNEL_IMAGE" -initrd "$INITRAMFS" -append "$(kernel_arguments)"
		-serial "file:$LOGS/kernel.log")
	[[ -z $DISK ]] || QEMU+=(-drive "file=/src/$DISK,format=raw,if=virtio,cache=unsafe")

	export_folder root "/${CROSS:+guest}" ,readonly=on
	export_folder lab "$EXCHANGE"
	[[ -z $SHARE ]] || export_folder share /share

	QEMU+=(-device "virtio-serial-pci,max_ports=4"
		-chardev "socket,id=control,path=$SOCKETS/control.sock"
		-device "virtserialport,chardev=control,name=hca-ctl"
		-chardev "pipe,id=stdin,path=$SOCKETS/stdin"
		-device "virtserialport,chardev=stdin,name=stdin")

	for ((card = 0; card < CARDS; card++)); do
		attach_card "$card"
	done
}

x86_machine() {
	QEMU=(qemu-system-x86_64 -machine "q35,memory-backend=ram,sata=off,smbus=off,i8042=off")
	if ((CACHE_LINE == 128)); then
		# Linux doubles the cache line of an Intel CPU of that family.
		QEMU+=(-accel tcg -cpu "Nehalem,+rdrand,family=15")
	# Some virtual machines offer a /dev/kvm under which guests hang.
	elif [[ -z $PLUGIN && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
		QEMU+=(-accel kvm -cpu host)
	else
		QEMU+=(-accel tcg -cpu "Nehalem,+rdrand")
	fi
	[[ -z $PLUGIN ]] || QEMU+=(-plugin "/src/$PLUGIN")
	! $IOMMU || QEMU+=(-device "intel-iommu,caching-mode=on,intremap=off")
}

# export_folder TAG FOLDER [OPTIONS]
export_folder() {
	QEMU+=(-fsdev "local,id=$1,path=$2,security_model=none,multidevs=remap${3-}"
		-device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

attach_card() {
	# A busy host can keep the model from answering within QEMU's usual 5 s.
	local device='{"driver": "vfio-user-pci", "id": "card%d", "bus": "slot%d",
		"x-msg-timeout": 120000, "socket": {"type": "unix", "path": "%s"}}'
	# A faster port promises to show when its link is up, and after a bus reset it never does.
	local port=pcie-root-port,x-speed=2_5

	# shellcheck disable=SC2059
	QEMU+=(-device "$port,id=slot$1,chassis=$(($1 + 1)),addr=$(printf %x $((16 + $1)))"
		-device "$(printf "$device" "$1" "$1" "$SOCKETS/card$1.sock")")
}

kernel_arguments() {
	local arguments=(loglevel=7 panic=-1 oops=panic log_buf_len=4M
		printk.devkmsg=on mitigations=off)

	if [[ $ARCH == arm64 ]]; then
		arguments+=(console=ttyAMA0)
	else
		# On a busy host the kernel's checks of its timers fail, and its calibration can be
		# out by a factor of twenty. The guest's TSC is the host's, which BogoMIPS counts twice.
		arguments+=(console=ttyS0 no_timer_check tsc=reliable
			"$(awk '/^bogomips/ { printf "tsc_early_khz=%.0f", $3 * 500; exit }' /proc/cpuinfo)")
	fi
	[[ -z $DISK ]] || arguments+=(root=/dev/vda rw fastboot)
	! $IOMMU || arguments+=(intel_iommu=on iommu.strict=1)
	echo "${arguments[*]}$APPEND"
}
