# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Test cases as shell functions. Each runs in a subshell that stops at the first
# command that fails, and its output is shown only then. A failure whose status the shell drops, as
# in `expect WHAT "$(COMMAND)"`, fails the case at its end.
#
# A fork or an exec costs an emulated CPU tens of milliseconds, and a sanitizer kernel several times
# that. So these libraries prefer the shell's own means, above all in what is polled.

# Every program would load the locale's files, and the library of the runner's stdbuf.
export LC_ALL=C
unset LD_PRELOAD

CASE_NAMES=()
CASE_COMMANDS=()
exec {SILENT_PIPE}<> <(:)

# add_case DESCRIPTION COMMAND...
add_case() {
	[[ $1 =~ ${CASES:-.} ]] || return 0
	CASE_NAMES+=("$1")
	shift
	CASE_COMMANDS+=("${*@Q}")
}

# add_program_cases PROGRAM: one case for each that the program lists.
add_program_cases() {
	local names name

	names=$("$HERE/$1" --list) || ktap_exit_fail_msg "cannot run $1"
	for name in $names; do
		add_case "$1: ${name//_/ }" run_program "$1" "$name"
	done
}

# run_program PROGRAM CASE [ARG...]: on the first card, with the second as its peer.
run_program() {
	find_devices
	"$HERE/$1" "$2" "${DEVICES[@]}" "${@:3}"
}

# start_program PROGRAM CASE WORD: in the background, once it has printed WORD. Sets JOB.
start_program() {
	: >"$SCRATCH/program"
	find_devices
	background "$HERE/$1" "$2" "${DEVICES[@]}" >>"$SCRATCH/program"
	wait_until eval "has_printed '$3' || has_exited $JOB"
	has_printed "$3"
}

# has_printed WORD: the program that was started last, at the start of a line.
has_printed() {
	[[ $'\n'$(<"$SCRATCH/program") == *$'\n'"$1"* ]]
}

run_cases() {
	local index status start

	((${#CASE_NAMES[@]})) || skip_all "no case matches CASES"
	ktap_set_plan "${#CASE_NAMES[@]}"
	for index in "${!CASE_NAMES[@]}"; do
		start=$SECONDS
		echo "selftests: ${CASE_NAMES[index]}" >/dev/kmsg
		(run_case "${CASE_COMMANDS[index]}") </dev/null >"$SCRATCH/output" 2>&1
		status=$?
		((SECONDS - start < 10)) || echo "# took $((SECONDS - start)) s"
		case $status in
		0) ktap_test_pass "${CASE_NAMES[index]}" ;;
		"$KSFT_SKIP")
			__ktap_test ok "${CASE_NAMES[index]}" "SKIP $(sed '/: status 4 from: /d' "$SCRATCH/output" | tail -n 1)"
			KTAP_CNT_SKIP=$((KTAP_CNT_SKIP + 1))
			;;
		*)
			tail -n 40 "$SCRATCH/output" | sed 's/^/# /'
			case_kernel_log | tail -n 15 | sed 's/^/# kernel: /'
			ktap_test_fail "${CASE_NAMES[index]}"
			;;
		esac
	done
	ktap_finished
}

run_case() {
	DEFERRED=() FAILED_COMMANDS=$SCRATCH/failed-commands$BASHPID
	: >"$FAILED_COMMANDS"
	trap run_deferred EXIT
	trap 'report_command "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND"' ERR
	set -eEo pipefail
	shopt -s inherit_errexit
	eval "$1"
	[[ ! -s $FAILED_COMMANDS ]] || fail "the case went on after: $(<"$FAILED_COMMANDS")"
}

# Also runs in subshells. A background job's status is for whoever waits for it.
report_command() {
	echo "$1" >&2
	[[ -v IN_BACKGROUND ]] || echo "$1" >>"$FAILED_COMMANDS"
}

# defer COMMAND...: runs it when the case ends, last first.
defer() {
	DEFERRED=("${*@Q}" "${DEFERRED[@]}")
}

run_deferred() {
	local command

	set +e
	trap - ERR
	for command in "${DEFERRED[@]}"; do
		eval "$command"
	done &>/dev/null
}

# background COMMAND...: sets JOB. The process does not outlive the case.
background() {
	IN_BACKGROUND=1 "$@" &
	JOB=$!
	defer kill "$JOB"
}

skip_all() {
	ktap_skip_all "$@"
	exit "$KSFT_SKIP"
}

skip() {
	echo "$*"
	exit "$KSFT_SKIP"
}

fail() {
	echo "$*" >&2
	exit 1
}

# A measurement, shown whether or not the case passes.
note() {
	echo "# $*" >&"$KTAP_OUTPUT"
}

# For a case that draws from RANDOM.
use_seed() {
	local seed=${SEED:-1}

	[[ $seed =~ ^([1-9][0-9]{0,8}|0)$ ]] || fail "SEED must be a decimal number, not '$seed'"
	note "SEED=$seed"
	RANDOM=$seed
}

require_programs() {
	local program

	for program; do
		command -v "$program" >/dev/null || skip_all "$program is not installed"
	done
}

# expect WHAT ACTUAL OPERATOR EXPECTED, with an operator of test(1).
expect() {
	test "$2" "$3" "$4" || fail "$1: got '$2', expected $3 '$4'"
}

# expect_match WHAT TEXT REGEX
expect_match() {
	grep -qE -- "$3" <<<"$2" || fail "$1: nothing matches '$3' in: $2"
}

expect_no_match() {
	local status=0

	grep -E -- "$3" <<<"$2" || status=$?
	((status == 1)) || fail "$1: the lines above match '$3', or grep has failed"
}

expect_failure() {
	local status=0

	"$@" || status=$?
	case $status in
	0) fail "succeeded, but should not have: $*" ;;
	126 | 127) fail "could not be run: $*" ;;
	esac
}

# wait_until COMMAND...: the limit is generous, for the sake of busy hosts.
wait_until() {
	local deadline=$((SECONDS + PATIENCE)) asked=${EPOCHREALTIME/./} tenths

	until "$@"; do
		((SECONDS < deadline)) || fail "still false after $PATIENCE s: $*"
		# As long as the check took, so that a costly one leaves time for what it waits for.
		tenths=$(((${EPOCHREALTIME/./} - asked) / 100000 + 1))
		nap "0.$((tenths < 9 ? tenths : 9))"
		asked=${EPOCHREALTIME/./}
	done
}

# nap SECONDS
nap() {
	read -rt "$1" -u "$SILENT_PIPE" || true
}

# file_is FILE PATTERN
file_is() {
	local content

	read -r content <"$1" || return 1
	# shellcheck disable=SC2053 # a pattern
	[[ $content == $2 ]]
}

# case_kernel_log [err|warn]: what was logged since the case began, of at least that severity.
case_kernel_log() {
	local -A levels=([err]=3 [warn]=4 [all]=7)

	dmesg --raw | awk -v level="${levels[${1:-all}]}" '
		/^<[0-9]*>\[[^]]*\] selftests: / { count = 0; next }
		/^<[0-7]>/ && substr($0, 2, 1) <= level { lines[count++] = substr($0, index($0, "] ") + 2) }
		END { for (i = 0; i < count; i++) print lines[i] }'
}

expect_clean_kernel_log() {
	expect "kernel warnings and errors" \
		"$(case_kernel_log warn | sed '/taints kernel\|tainting kernel/d')" = ""
}
