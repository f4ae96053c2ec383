#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NFS, SRP and iSER across the cable, and through a recovery of the client's card.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# shellcheck source=tests/selftests/lib/disks.sh
source "$HERE/lib/disks.sh"
# shellcheck source=tests/selftests/lib/scsi.sh
source "$HERE/lib/scsi.sh"

# The NFS client holds a dead card for two minutes, until its request to disconnect has timed out.
PATIENCE=$((PATIENCE + 180))

route_through_card_0() {
	ip route replace "${ADDRESSES[1]}" dev "${INTERFACES[0]}"
}

# These clients name no source address, and would reach a local server without leaving its card.
# So the server's address is local only for what arrives on its interface.
make_server_remote() {
	connect_in_one_namespace
	ip route delete table local "${ADDRESSES[1]}"
	ip route add table 100 local "${ADDRESSES[1]}" dev "${INTERFACES[1]}"
	ip rule add iif "${INTERFACES[1]}" table 100
	defer ip rule delete table 100
	route_through_card_0
}

restore_route() {
	raise_new_interface datagram
	route_through_card_0
	ip neighbour flush dev "${INTERFACES[1]}"
}

# The C driver's recovery warns when a QP is drained, and waits for ever for NFS.
can_recover() {
	[[ ${DRIVERS[0]} != c ]]
}

# The job is in flight when the card dies. Sets JOB.
recover_under() {
	background run_fio --minimal --do_verify=1 --randseed=2 --offset=16M --size=12M --rate=,1m
	wait_for_traffic 1
	expect_failure has_exited "$JOB"
	recovers_from inject catastrophic
}

# carries_on START: the client reconnects by itself, and the program sees no error.
carries_on() {
	make_server_remote
	"$1"
	crosses_the_cable $((15 << 20)) run_fio --minimal --do_verify=1
	can_recover || return 0
	recover_under
	restore_route
	wait_until has_exited "$JOB"
	wait "$JOB"
	run_fio --minimal --verify_only
}

# An SRP disk goes with its device. srp_daemon would log in again.
srp_logs_in_again() {
	start_srp
	crosses_the_cable $((15 << 20)) run_fio --minimal --do_verify=1
	can_recover || return 0
	recover_under
	wait_until has_exited "$JOB"
	expect_failure wait "$JOB"
	# The first tries meet the target's end of the old connection.
	wait_until log_in_with_srp
	wait_until find_scsi_disk
	run_fio --minimal --verify_only
}

# then_unloads COMMAND...
then_unloads() {
	local card

	survivable_fabric_of_any_driver
	(run_case "$*")
	stop_sm
	[[ ! -d /sys/module/rust_hca ]] || finishes rmmod rust_hca
	[[ ! -d /sys/module/mlx4_ib ]] || finishes rmmod mlx4_ib mlx4_core
	for card in 0 1; do
		expect_nothing_lent $card
	done
	expect_no_kernel_report
}

require_model_for_all
require_programs ip fio rpc.nfsd iscsid

WHEN=''
! can_recover || WHEN=' after a recovery too'
add_case "NFS carries data$WHEN, and the driver unloads" then_unloads carries_on start_nfs
add_case "SRP carries data$WHEN, and the driver unloads" then_unloads srp_logs_in_again
add_case "iSER carries data$WHEN, and the driver unloads" then_unloads carries_on start_iser
run_cases
