# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The table of the cases that may skip.

SKIP_TABLE=tests/expected-skips

# check_skip SUITE CASE: fails, and says so, unless the table has it.
check_skip() {
	local suite name reason

	while IFS='|' read -r suite name reason; do
		# shellcheck disable=SC2053 # patterns
		[[ -z $reason || $1 != $suite || $2 != $name ]] || return 0
	done < <(sed '/^#/d; s/\s*|\s*/|/g' "$CHECKOUT/$SKIP_TABLE")
	echo "$1: '$2' has skipped, and $SKIP_TABLE does not expect that"
	return 1
}
