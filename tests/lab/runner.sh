#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The verdicts of scripts/run-tests, in a copy whose guests and cargo only replay a log.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
unset CASES
cp -R scripts "$copy"
cd "$copy" || exit 1
mkdir -p tests/unit
touch tests/unit/Cargo.toml
echo 'model:' >Makefile
echo 'guest | | first second' | tee tests/{,quick-,soak-}guests >/dev/null
printf '%s\n' 'guest/first | may skip | A reason.' 'guest/first | has no reason |' >tests/expected-skips
printf '#!/bin/sh\ncat log\n' >scripts/selftest
printf '#!/bin/sh\ncase "$*" in *"cargo test"*) cat log ;; esac\n' >scripts/in-root

# ends STATUS TOTALS ARGUMENT...
ends() {
	local status=0

	OUTPUT=$(scripts/run-tests "${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $OUTPUT == *"$2" ]]
}

# guest_prints 'LINES OF THE FIRST SELFTEST' ['LINES OF THE SECOND']
guest_prints() {
	printf '%b\n' 'selftests: rust_hca: first.sh' "$1" 'selftests: rust_hca: second.sh' "${2-ok 1 works}" |
		sed 's/^/# /' >log
}

plan 14 ''
guest_prints 'ok 1 works\nok 2 may skip # SKIP why'
check "an expected skip is counted as a skip" ends 0 '2 passed, 0 failed, 1 skipped' guest
guest_prints 'ok 1 works\nok 2 must run # SKIP why'
for tier in '' --quick --soak; do
	check "an unexpected skip fails run-tests $tier" ends 1 '2 passed, 1 failed, 0 skipped' $tier guest
done
CASES=. check "so it does when CASES picks it" ends 1 '2 passed, 1 failed, 0 skipped' guest
guest_prints 'ok 1 works' 'ok 1 works\nok 2 may skip # SKIP why'
check "an entry holds for its own suite only" ends 1 '2 passed, 1 failed, 0 skipped' guest
guest_prints 'ok 1 works\nok 2 has no reason # SKIP why'
check "an entry needs a reason" ends 1 '2 passed, 1 failed, 0 skipped' guest
guest_prints '1..0 # SKIP fio is not installed'
check "a selftest that skips as a whole fails" ends 1 '1 passed, 1 failed, 0 skipped' guest
guest_prints 'ok 1 may skip # SKIP why'
check "so does one of only expected skips" ends 1 '1 passed, 1 failed, 1 skipped' guest
guest_prints '1..0 # SKIP no case matches CASES'
CASES=works check "CASES may leave a selftest without a case" ends 0 '1 passed, 0 failed, 0 skipped' guest
check "nothing else may" ends 1 '1 passed, 1 failed, 0 skipped' guest
guest_prints '1..0 # SKIP no case matches CASES' '1..0 # SKIP no case matches CASES'
CASES=typo check "CASES must match some case" ends 1 '0 passed, 0 failed, 0 skipped' guest
check "each pattern must match a suite" ends 1 "no suite matches 'typo'; try --list" guest typo
printf '%s\n' 'test slow ... ignored' 'test result: ok. 2 passed; 0 failed; 1 ignored' >log
check "an ignored unit test fails" ends 1 '2 passed, 1 failed, 0 skipped' cargo
all_passed
