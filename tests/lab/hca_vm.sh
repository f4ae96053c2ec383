#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The promises of scripts/hca-vm, on which every other verdict rests. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
number=0 failures=0

# vm STATUS [OPTION...]: runs a guest without drivers, and checks the exit status.
vm() {
	local wanted=$1 status
	shift

	scripts/hca-vm --driver none --no-module --cpus 1 "$@" >"$scratch/stdout" 2>"$scratch/stderr"
	status=$?
	((status == wanted)) || ! echo "# status $status, not $wanted, from: $*"
}

said() {
	grep -qE -- "$1" "$scratch/stderr" || ! echo "# standard error lacks: $1"
}

check() {
	((++number))
	if "$1" </dev/null; then
		echo "ok $number ${1//_/ }"
	else
		tail -n 20 "$scratch/stderr" | sed 's/^/# /'
		echo "not ok $number ${1//_/ }"
		((++failures))
	fi
}

bad_options_are_refused() {
	vm 125 --frobnicate && said "unknown option" &&
		vm 125 --cards 0 && said "takes 1 to" &&
		vm 125 --driver none,c --cards 3 && said "2 drivers for 3 cards" &&
		vm 125 --cpus 9 && said "takes 1 to" &&
		vm 125 --memory lots && said "such as 512M" &&
		vm 125 --cache-line 32 && said "64 or 128" &&
		vm 125 --module build/absent.ko -- true && said "cannot read build/absent.ko" &&
		vm 125 --timeout && said "needs a value" &&
		vm 125 --share "$scratch/absent" && said "not a folder" &&
		vm 125 --install ../x && said "not a package name" &&
		vm 125 --card connectx9 -- true && said connectx9 &&
		vm 125 true && said "put -- before"
}

streams_arguments_and_status_pass_through() {
	mkdir "$scratch/a folder"
	head -c 300000 /dev/urandom >"$scratch/input"
	# shellcheck disable=SC2016 # the guest expands it
	vm 42 --share "$scratch/a folder" -- \
		sh -c 'tee /share/copy; echo "[$1]" >&2; sleep 1000 & exit 42' - "two  'words'" \
		<"$scratch/input" &&
		cmp "$scratch"/{input,stdout} && cmp "$scratch"/{input,"a folder/copy"} &&
		said "^\[two  'words'\]$"
}

guest_is_as_asked() {
	# shellcheck disable=SC2016
	vm 0 --cards 3 --card connectx --cpus 3 --memory 512M --append lab.mark=1 --iommu -- bash -exc '
		[ "$(lspci -n -d 15b3:6732 | wc -l)" = 3 ]
		[ "$(awk "/MemTotal/ { print \$2 }" /proc/meminfo)" -lt 524288 ]
		[ "$(nproc)" = 3 ]
		grep -qw lab.mark=1 /proc/cmdline
		[ "$(cat /sys/bus/pci/devices/0000:01:00.0/iommu_group/type)" = DMA ]
		[ "$(ls /sys/class/net)" = lo ]
		[ "$(ulimit -l)" = unlimited ]
		[ -d /sys/module/rdma_ucm ] && [ ! -d /sys/module/mlx4_core ]'
}

each_pair_of_cards_becomes_active() {
	vm 0 --driver c --cards 4 --param log_mtts_per_seg=5 -- sh -c \
		'cat /sys/module/mlx4_core/parameters/log_mtts_per_seg /sys/class/infiniband/*/ports/1/state' &&
		[[ $(xargs <"$scratch/stdout") == "5 4: ACTIVE 4: ACTIVE 4: ACTIVE 4: ACTIVE" ]]
}

unknown_parameter_is_125() {
	vm 125 --driver c --param no_such=1 -- true && said "no parameter no_such"
}

silence_after_a_report_is_125() {
	vm 125 --timeout 300 -- sh -c 'echo "WARNING: planted" >/dev/kmsg; sleep 1000' && said "fell silent"
}

timeout_is_125() {
	vm 125 --timeout 2 -- sleep 1000 && said "timed out"
}

# A warning that the console did not show still leaves its taint.
silent_warning_is_125() {
	vm 125 -- sh -c 'echo 512 >/proc/sys/kernel/tainted' && said "reported a bug"
}

kernel_panic_is_125() {
	vm 125 -- sh -c 'echo c >/proc/sysrq-trigger' && said "Kernel panic"
}

# Sets the GO bit of the command register, on a card that nobody has claimed or reset.
violation_is_125() {
	# shellcheck disable=SC2016
	vm 125 -- bash -ec '
		cd /sys/bus/pci/devices/0000:01:00.0
		echo 1 >enable
		busybox devmem $(($(head -c 18 resource) + 0x80698)) 32 0xff0fa000' &&
		said "^ *violation:"
}

checks=(
	bad_options_are_refused streams_arguments_and_status_pass_through guest_is_as_asked
	each_pair_of_cards_becomes_active unknown_parameter_is_125 timeout_is_125
	silence_after_a_report_is_125 silent_warning_is_125 kernel_panic_is_125 violation_is_125
)
echo "TAP version 13"
echo "1..${#checks[@]}"
for name in "${checks[@]}"; do
	check "$name"
done
((failures == 0))
