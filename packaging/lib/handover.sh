# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Moves a card between the drivers. Whatever fails, it ends up with one of them.

# bind_card ADDRESS DRIVER
bind_card() {
	local device=$PCI/devices/$1

	echo "$2" >"$device/driver_override"
	[[ $(driver_of "$1") == "$2" || ! -e $device/driver ]] || echo "$1" >"$device/driver/unbind"
	echo "$1" >"$PCI/drivers_probe"
	[[ $(driver_of "$1") == "$2" ]]
}

give_back() {
	local status=0

	modprobe --all mlx4_core mlx4_ib && bind_card "$1" mlx4_core || status=$?
	echo >"$PCI/devices/$1/driver_override"
	! has_ethernet "$1" || modprobe mlx4_en || status=$?
	return $status
}

# load_for ADDRESS: prints why, if it fails.
load_for() {
	local other complaint

	[[ ! -d /sys/module/rust_hca ]] || return 0
	if ! modinfo rust_hca &>/dev/null; then
		echo "rust_hca is not built for $(uname -r); run $LIBEXEC/install-module to see why"
		return 1
	fi
	# On loading, the module would take any card that has no driver yet.
	[[ $(driver_of "$1") != none ]] || echo rust_hca >"$PCI/devices/$1/driver_override"
	for other in $(cards); do
		[[ $other == "$1" || $(driver_of "$other") != none ]] || modprobe mlx4_core || true
	done
	complaint=$(modprobe rust_hca 2>&1) && return
	echo -n "the kernel has refused rust_hca: ${complaint%%$'\n'*}"
	! demands_signatures || echo -n "; rust-hca check has the steps for Secure Boot"
	echo
	return 1
}

# take_card ADDRESS
take_card() {
	local reason

	if reason=$(load_for "$1"); then
		! bind_card "$1" rust_hca || return 0
		reason=$(dmesg | sed -n "s/.*rust_hca $1: probe failed: //p" | tail -n 1)
		give_back "$1" || die "rust_hca cannot run $1, and mlx4_core did not take it back: $reason"
		die "rust_hca cannot run $1, which mlx4_core has again: $reason"
	fi
	[[ $(driver_of "$1") != none ]] || give_back "$1" || true
	die "$reason"
}
