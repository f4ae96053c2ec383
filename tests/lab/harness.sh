#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The selftests' harness loses no failure. Runs on the host.
# shellcheck disable=SC2016 # the cases expand them
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT

# ends STATUS CASE: in a shell of its own, since a condition would turn errexit off.
ends() {
	OUTPUT=$(SCRATCH=$SCRATCH PATIENCE=10 bash -c \
		'source tests/selftests/lib/harness.sh; (run_case "$1"); exit' - "$2" 2>&1)
	(($? == $1))
}

failing=(
	'false; true'
	'false | true; true'
	'expect_no_match output "$(false)" bad'
	'expect output "$(false | cat)" = ""'
	'f() { local output=$(false); }; f'
	'for name in $(false); do :; done'
	'diff <(false) <(true)'
	'f() { (($(echo null; false) == 0)); }; wait_until f'
	'expect_no_match output text "("'
	'expect_failure no_such_program'
)
passing=(
	'expect_no_match output "$(echo good)" bad'
	'expect count "$(grep -c bad <<<good || true)" -eq 0'
	'f() { false; }; expect_failure f'
	'f() { false; }; background f; expect_failure wait "$JOB"'
	'f() { [[ $(false) ]] || ((tries++)); }; wait_until f'
	'f() { false | cat; (false); echo "$(false)"; ((tries++)); }; wait_until eval "false || f"'
	'wait_until eval "echo \$(false) | false || ((tries++))"'
)
plan $((${#failing[@]} + ${#passing[@]})) ''
for commands in "${failing[@]}"; do
	check "fails: $commands" ends 1 "$commands"
done
for commands in "${passing[@]}"; do
	check "passes: $commands" ends 0 "$commands"
done
all_passed
