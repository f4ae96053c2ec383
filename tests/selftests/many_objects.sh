#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Very many objects at once. The times are shown, and not judged.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

QPS=50000 REGIONS=100000

hold_and_release() {
	local line

	background "$HERE/stress" hold_many_objects "$(ib_device 0)" "$(ib_device 1)" $QPS $REGIONS \
		>"$SCRATCH/program"
	PATIENCE=1500 wait_until eval "sleep 2; grep -q ^holding '$SCRATCH/program' || has_exited $JOB"
	expect_stat objects.qp -gt $QPS
	expect_stat objects.mpt -gt $REGIONS
	while read -r line; do
		[[ $line == holding ]] || note "$line"
	done <"$SCRATCH/program"
	kill "$JOB"
	wait "$JOB" || true
}

require_model_for_all
use_fabric

add_case "$QPS QPs and $REGIONS regions carry traffic, and leave nothing" leaks_nothing hold_and_release
run_cases
