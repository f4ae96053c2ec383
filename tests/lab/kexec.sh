#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A second kernel takes over cards that the first has left running. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=scripts/lib/common.sh
source scripts/lib/common.sh

# The crash that starts the last kernel makes hca-vm's verdict 125, so its output decides.
output=$(scripts/hca-vm --install "$(test_packages)" --driver none \
	--append crashkernel=256M --timeout 900 -- tests/lab/kexec-guest </dev/null 2>&1)
failures=0

# check NUMBER DESCRIPTION COMMAND...
check() {
	if "${@:3}" <<<"$output"; then
		echo "ok $1 $2"
	else
		((failures++)) || tail -n 80 <<<"$output" | sed 's/^/# /'
		echo "not ok $1 $2"
	fi
}

only_the_crash_is_reported() {
	local complaints

	complaints=$(grep -E -A 1 '^hca-vm: (the (kernel|model|guest)|timed out)')
	[[ $(wc -l <<<"$complaints") == 2 && $complaints == *'Kernel panic'*'sysrq triggered crash'* ]]
}

echo "TAP version 13"
echo "1..4"
check 1 "shutdown stops all DMA" grep -qx 'passed: shutdown'
check 2 "the cards work after kexec" grep -qx 'passed: kexec'
check 3 "a kdump kernel with 256 MB resets the cards and uses small tables" grep -qx 'passed: kdump'
check 4 "the model and the kernels report nothing else" only_the_crash_is_reported
((failures == 0))
