# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Finds the cards, and tells who has them and what stands in the way of moving them.

PCI=/sys/bus/pci
DEVICE_IDS=(1003 1005 1006 1007 1008 1009 100A 100B 100C 100D 100E 100F 1010
	6340 634A 6354 6368 6372 6732 673C 6746 6750 675A 6764 676E)

say() {
	echo "rust-hca: $*" >&2
}

die() {
	say "$@"
	exit 1
}

cards() {
	local device id

	for device in "$PCI"/devices/*; do
		id=$(<"$device/modalias")
		if [[ $id == pci:v000015B3d* && " ${DEVICE_IDS[*]} " == *" ${id:18:4} "* ]]; then
			echo "${device##*/}"
		fi
	done
}

# pick_cards [ADDRESS]: that card, or all.
pick_cards() {
	local all address=${1-}

	mapfile -t all < <(cards)
	((${#all[@]})) || die "this machine has no ConnectX, ConnectX-2 or ConnectX-3 card"
	[[ $address ]] || { echo "${all[*]}"; return; }
	[[ $address == *:*:* ]] || address=0000:$address
	[[ " ${all[*]} " == *" ${address,,} "* ]] || die "$1 is not one of the cards: ${all[*]}"
	echo "${address,,}"
}

# pick_card [ADDRESS]
pick_card() {
	local picked

	picked=$(pick_cards "$@") || exit
	[[ $picked != *' '* ]] || die "name one of the cards: $picked"
	echo "$picked"
}

driver_of() {
	local link=$PCI/devices/$1/driver

	if [[ -e $link ]]; then basename "$(readlink "$link")"; else echo none; fi
}

ib_device_of() {
	local path

	for path in "$PCI/devices/$1"/infiniband/*; do
		echo "${path##*/}"
	done
}

has_ethernet() {
	grep -qs eth "$PCI/devices/$1"/mlx4_port[0-9] </dev/null
}

# Prints a reason for each thing that the card does and rust_hca cannot.
missing_features() {
	local device=$PCI/devices/$1

	if grep -qsvx 0 "$device/sriov_numvfs" || [[ $(options_of mlx4_core | grep ^num_vfs= | tail -n 1) == *[1-9]* ]]; then
		echo "it is set up for SR-IOV, which rust_hca does not run"
	fi
}

# Prints a reason for each user of the card.
users_of() {
	local device=$PCI/devices/$1 path files=() name

	for path in "$device"/net/*; do
		(($(<"$path/flags") & 1)) && echo "the interface ${path##*/} is up"
	done
	for path in "$device"/infiniband_{verbs,mad}/*; do
		files+=(-o -lname "/dev/infiniband/${path##*/}")
	done
	{ find /proc/[0-9]*/fd \( -false "${files[@]}" \) 2>/dev/null || true; } | cut -d / -f 3 | sort -u |
		while read -r path; do
			echo "process $path ($(cat "/proc/$path/comm" 2>/dev/null)) has it open"
		done
	name=$(ib_device_of "$1")
	if [[ $name ]] && command -v rdma >/dev/null; then
		rdma resource show qp | sed -n "s|^link $name/.* type RC .* comm \[\(.*\)\].*|\1 has a connection|p" | sort -u
	fi
}

# addresses_on INTERFACE: with those of the bridges, bonds and VLANs on top of it.
addresses_on() {
	local upper

	ip -oneline address show dev "$1" up scope global | awk '{ print $4 }'
	for upper in "/sys/class/net/$1"/upper_*; do
		addresses_on "${upper##*/upper_}"
	done
}

warn_of_addresses() {
	local path addresses

	for path in "$PCI/devices/$1"/net/*; do
		addresses=$(addresses_on "${path##*/}" | xargs)
		[[ -z $addresses ]] || say "warning: ${path##*/} is up and carries $addresses." \
			"Moving the card cuts that off until the interface is set up again, so have another way in."
	done
}

# refuse ADDRESS REASONS
refuse() {
	[[ -z $2 ]] || $FORCE || die "not touching $1, because ${2//$'\n'/, and }; --force overrides this"
}
