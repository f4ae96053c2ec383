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
