# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# TAP results for the tests that run on the host.

# plan COUNT OUTPUT
plan() {
	OUTPUT=$2 NUMBER=0 FAILURES=0
	echo "TAP version 13"
	echo "1..$1"
}

# check DESCRIPTION COMMAND...: the command reads the output.
check() {
	((++NUMBER))
	if "${@:2}" <<<"$OUTPUT"; then
		echo "ok $NUMBER $1"
	else
		((FAILURES++)) || tail -n 80 <<<"$OUTPUT" | sed 's/^/# /'
		echo "not ok $NUMBER $1"
	fi
}

all_passed() {
	((FAILURES == 0))
}
