# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# From a suite's log to its counts. Each reader prints a line "pass|fail|skip SUITE CASE" for each
# case. A selftest that skips as a whole has the case "all".

# shellcheck source=scripts/lib/skips.sh
source "$CHECKOUT/scripts/lib/skips.sh"

# read_cargo_log SUITE
read_cargo_log() {
	awk -v suite="$1" '/^test .* \.\.\. ignored/ { print "skip", suite, $2 }
		/^test result:/ {
			for (i = 0; i < $4; i++) print "pass", suite
			for (i = 0; i < $6; i++) print "fail", suite
		}'
}

# read_ktap_log SUITE: "# skipped: NAME" is a part of a case, such as a workload of conformance.
read_ktap_log() {
	awk -v suite="$1" 'BEGIN { guest = suite }
		/^# selftests: rust_hca: / { suite = guest "/" $4; sub(/\.sh$/, "", suite) }
		/^1\.\.0 # SKIP no case matches CASES/ && ENVIRON["CASES"] != "" { next }
		/^1\.\.0 # SKIP/ { print "skip", suite, "all" }
		/^# skipped: / { print "skip", suite, $3 }
		/^not ok / { print "fail", suite }
		/^ok / {
			result = sub(/ # SKIP.*/, "") ? "skip" : "pass"
			sub(/^ok [0-9]+ /, "")
			print result, suite, $0
		}'
}

# read_guest_log GUEST: the kernel's runner puts "# " before what each selftest prints.
read_guest_log() {
	sed -n '/^# selftests: rust_hca: /{p; d}; s/^# //p' | read_ktap_log "$1"
}

# count_results: reads a reader's lines. Prints "PASSED FAILED SKIPPED", and on standard error why
# a skip counts as a failure.
count_results() {
	local result suite name passed=0 failed=0 skipped=0
	local -A results=()

	while read -r result suite name; do
		if [[ $result == skip ]] && ! check_skip "$suite" "$name" >&2; then
			result=fail
		fi
		results[$suite]+=" $result"
		case $result in
		pass) ((++passed)) ;;
		skip) ((++skipped)) ;;
		*) ((++failed)) ;;
		esac
	done
	for suite in "${!results[@]}"; do
		[[ -z ${CASES-} && ${results[$suite]} =~ ^(\ skip)+$ ]] || continue
		echo "$suite: every case has skipped" >&2
		((++failed))
	done
	echo "$passed $failed $skipped"
}
