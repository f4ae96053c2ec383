# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# hca_consumer.ko, which tests the kernel's verbs.

CONSUMER=/sys/kernel/debug/hca_consumer

# For the top of a script. The module is unloaded when the script ends.
use_consumer() {
	local module

	module=$HERE/$(uname -r)/hca_consumer.ko
	[[ -e $module ]] || skip_all "hca_consumer.ko is not built for this kernel"
	load_modules ib_core
	[[ -d $CONSUMER ]] || insmod "$module" || ktap_exit_fail_msg "cannot load $module"
}

# run_consumer CASE [NUMBER...]: on the first card, with the second as its peer.
# A case that needs what the card lacks says so with EOPNOTSUPP.
run_consumer() {
	local complaint

	find_devices
	echo "$1 ${DEVICES[*]} ${*:2}" 2>"$SCRATCH/complaint$BASHPID" >$CONSUMER/cases && return
	complaint=$(<"$SCRATCH/complaint$BASHPID")
	[[ $complaint != *"not supported" ]] || skip "the card does not offer this"
	echo "$complaint" >&2
	return 1
}

# wait_for_consumer WORDS JOB: until the case that JOB runs has logged them.
wait_for_consumer() {
	wait_until eval "has_logged '$1' || has_exited $2"
	has_logged "$1"
}

cue_consumer() {
	echo 1 >$CONSUMER/cue
}

# consumer_numbers KIND: those of its objects on the first card, as the card knows them.
# An object may go while it is being listed.
consumer_numbers() {
	rdma -j -dd resource show "$1" | jq --arg device "$(ib_device 0)" \
		".[] | select(.ifname == \$device and .comm == \"hca_consumer\").drv_hw_$1n" || true
}

# dies_under CASE [NUMBER...]: card 0 dies when the case asks for it, and stays stopped.
dies_under() {
	fabric_with_recovery 0
	background run_consumer "$@"
	wait_for_consumer 'waiting for the card to die' "$JOB"
	hca-ctl inject catastrophic
	wait "$JOB"
}
