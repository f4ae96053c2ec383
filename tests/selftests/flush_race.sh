#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# One CPU destroys QPs while another announces a dead card's flush.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# Only the sanitizer kernel reports a mutex that is taken with bottom halves off, but does not block.
trace_mutexes_with_bottom_halves_off() {
	local bottom_halves_off=0x80

	mount_tracing
	echo 'p:selftests/mutex mutex_lock' >>$TRACING/kprobe_events
	defer eval "echo -:selftests/mutex >>$TRACING/kprobe_events"
	echo "common_flags & $bottom_halves_off" >$TRACING/events/selftests/mutex/filter
	start_tracing selftests/mutex
}

destroys_during_the_flush() {
	if [[ -e /proc/lockdep ]]; then
		dies_under destroy_qps_during_the_flush
	else
		fabric_with_recovery 0
		trace_mutexes_with_bottom_halves_off
		dies_under destroy_qps_during_the_flush
		expect_no_match "mutexes taken with bottom halves off" "$(<$TRACING/trace)" ' mutex: '
	fi
	expect_no_kernel_report
}

(($(nproc) > 1)) || skip_all "needs two CPUs"
require_model_for_all
use_consumer

add_case "QPs can be destroyed while the flush is announced" destroys_during_the_flush
run_cases
