#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# An unprivileged program rings the doorbells of root's QP and CQ. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=scripts/lib/common.sh
source scripts/lib/common.sh
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

install=(--install "$(test_packages)")
scripts/in-root "${install[@]}" scripts/lib/build-selftests stock >&2 || exit 1
# Those doorbells make hca-vm's verdict 125, so its output decides.
output=$(scripts/hca-vm "${install[@]}" --cpus 1 -- sh -c \
	'build/kselftest/rust_hca/isolation doorbells_reach_no_other_user mlx4_0 mlx4_1 && echo passed' \
	</dev/null 2>&1)

only_those_doorbells_are_reported() {
	local violations

	mapfile -t violations < <(grep '^ *violation:')
	((${#violations[@]} == 2)) && [[ ${violations[0]} == *'ForeignDoorbell: QP '* &&
		${violations[1]} == *'ForeignDoorbell: CQ '* ]]
}

kernel_is_sound() {
	! grep -qE '^hca-vm: (the (kernel|guest)|timed out)'
}

plan 3 "$output"
check "the owner gets no event, and its QP still works" grep -qx passed
check "the card can tell that both are foreign" only_those_doorbells_are_reported
check "the kernel reports nothing" kernel_is_sound
all_passed
