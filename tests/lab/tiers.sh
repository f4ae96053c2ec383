#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# No selftest is left out of the tables of guests. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

# runs_in SUITES SELFTEST...
runs_in() {
	local name status=0

	for name in "${@:2}"; do
		grep -q "/$name\$" <<<"$1" || { echo "# no guest runs $name"; status=1; }
	done
	return $status
}

full=$(scripts/run-tests --list) && soak=$(scripts/run-tests --soak --list) || exit 1
full=$(grep -vE '^(cargo|lint|lab|conformance)/' <<<"$full")
mapfile -t selftests < <(basename -s .sh tests/selftests/*.sh)
mapfile -t sanitized < <(sed -n 's|^debug-.*/||p' <<<"$full")

plan 2 ''
check "each selftest is in make test or make soak" runs_in "$full"$'\n'"$soak" "${selftests[@]}"
check "what make test runs on the sanitizer kernel, it also runs on the stock kernel" \
	runs_in "$(grep -v ^debug- <<<"$full")" "${sanitized[@]}"
all_passed
