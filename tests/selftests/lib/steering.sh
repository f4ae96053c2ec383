# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the files that source this one
# The steering mode, which both drivers choose by log_num_mgm_entry_size when they are loaded.

# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

MANAGED=-1
STATIC=-7

uses_driver() {
	[[ " ${DRIVERS[*]} " == *" $1 "* ]]
}

remove_drivers() {
	remove_rust_hca
	! uses_driver c || modprobe -r mlx4_en mlx4_ib mlx4_core
}

# load_with_steering VALUE: the drivers of both cards.
load_with_steering() {
	remove_drivers
	if uses_driver c; then
		modprobe mlx4_core "log_num_mgm_entry_size=$1"
		load_modules mlx4_ib mlx4_en
	fi
	! uses_driver rust || insert_rust_hca "log_num_mgm_entry_size=$1"
}

# is_loaded_with VALUE
is_loaded_with() {
	file_is "/sys/module/${PCI_DRIVER[${DRIVERS[0]}]}/parameters/log_num_mgm_entry_size" "$1" 2>/dev/null
}

# add_steering_case DESCRIPTION VALUE [KEY=VALUE,...] FUNCTION [ARG...]: as add_ethernet_case.
add_steering_case() {
	if [[ $3 == *=* ]]; then
		add_case "$1" with_steering "${@:2}"
	else
		add_case "$1" with_steering "$2" '' "${@:3}"
	fi
}

with_steering() {
	defer hca-ctl set "rules=$(profile_figure rules)"
	if ! is_loaded_with "$1"; then
		release_interfaces
		load_with_steering "$1"
		rm -f "$SCRATCH/interfaces" "$FIT_CARDS" "$USED_CARDS"
	fi
	with_link "${@:2}"
}

use_steering_cards() {
	use_ethernet_cards
	has_late_firmware || skip_all "needs late firmware"
}

# expect_rules programs|ethtool|rfs COUNT: those that card 0 has, by the domain of their priority.
expect_rules() {
	expect_stat "rules.$1" -eq "$2"
}

# on_link PROGRAM CASE [NUMBER...]: for programs that take the two interfaces.
on_link() {
	"$HERE/$1" "$2" "${INTERFACES[@]}" "${@:3}"
}

# Turns accelerated RFS on for card 0, with a queue for each of two CPUs. Sets INTERRUPTS.
accelerate_flows() {
	local queue cpu

	# RFS needs a flow's hash, and the model gives none to a frame that passes no RSS QP.
	ethtool -K "${INTERFACES[0]}" ntuple on rxhash off
	set_file /proc/sys/net/core/rps_sock_flow_entries 4096
	for queue in "/sys/class/net/${INTERFACES[0]}"/queues/rx-*; do
		echo 1024 >"$queue/rps_flow_cnt"
	done
	# The kernel picks the queue whose interrupt is on the reader's CPU. The first is firmware's.
	mapfile -t INTERRUPTS < <(cd "$PCI/devices/${CARDS[0]}/msi_irqs" && printf '%s\n' * | sort -n)
	for cpu in 0 1; do
		echo $cpu >"/proc/irq/${INTERRUPTS[cpu + 1]}/smp_affinity_list"
	done
}

# After a recovery or a new probe. The C driver's interface is then a new one, and down.
raise_interface() {
	wait_until find_interface 0 "$PORT"
	INTERFACES[0]=$REPLY
	save_interfaces
	wait_until ip link set "${INTERFACES[0]}" up
	wait_for_link
}
