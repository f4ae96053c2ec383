#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A second kernel takes over cards that the first has left running. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=scripts/lib/common.sh
source scripts/lib/common.sh
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

# The crash that starts the last kernel makes hca-vm's verdict 125, so its output decides.
output=$(scripts/hca-vm --install "$(test_packages)" --driver none \
	--append crashkernel=256M --timeout 900 -- tests/lab/kexec-guest </dev/null 2>&1)

only_the_crash_is_reported() {
	local complaints

	complaints=$(grep -E -A 1 '^hca-vm: (the (kernel|model|guest)|timed out)')
	[[ $(wc -l <<<"$complaints") == 2 && $complaints == *'Kernel panic'*'sysrq triggered crash'* ]]
}

plan 4 "$output"
check "shutdown stops all DMA" grep -qx 'passed: shutdown'
check "the cards work after kexec" grep -qx 'passed: kexec'
check "a kdump kernel with 256 MB resets the cards and uses small tables" grep -qx 'passed: kdump'
check "the model and the kernels report nothing else" only_the_crash_is_reported
all_passed
