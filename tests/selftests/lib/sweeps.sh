# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Verbs in which each allocation or command fails in turn, and which must leak nothing.
# STEP_STRIDE=N tries only every Nth of a verb, from a first one that SEED picks.

STRIDE=${STEP_STRIDE:-1}

# sweep_program PROGRAM allocation|command [NUMBER...]
sweep_program() {
	local summary seed

	[[ $2 != allocation ]] || allow_failed_allocations 13
	use_seed
	seed=$RANDOM
	summary=$(leaks_nothing run_program "$1" "fail_each_$2" "$STRIDE" "$seed" "${@:3}")
	note "$summary"
}

# The consumer can arm only the kernel's own fault injection. It runs in this shell's process.
fail_each_kernel_allocation() {
	local nth left=0 status failures=0 refusals=0

	use_seed
	for ((nth = 1 + RANDOM % STRIDE; left == 0; nth += STRIDE)); do
		status=0
		echo $nth >"$FAIL_NTH"
		run_consumer create_each_object "$@" || status=$?
		read -r left <"$FAIL_NTH"
		echo 0 >"$FAIL_NTH"
		((left == 0)) || expect "the status when no allocation fails" $status -eq 0
		failures=$((failures + !left)) refusals=$((refusals + status))
	done
	note "$failures allocations, $refusals of them with an error"
	expect "refusals" $refusals -gt 0
}

# sweep_kernel_allocations [GID_INDEX]
sweep_kernel_allocations() {
	allow_failed_allocations 13
	if has_fault_injection; then
		leaks_nothing run_consumer fail_each_allocation "$@"
		note "$(case_kernel_log | sed -n 's/^hca_consumer: failed: //p' | xargs)"
	else
		leaks_nothing fail_each_kernel_allocation "$@"
	fi
}

fail_each_kernel_command() {
	local command

	for command in SW2HW_CQ SW2HW_SRQ SW2HW_MPT RST2INIT_QP INIT2RTR_QP; do
		inject command-fail $command
		expect_failure run_consumer create_each_object "$@"
		expect_stat faults_armed -eq 0
	done
	run_consumer create_each_object "$@"
}

# sweep_kernel_commands [GID_INDEX]
sweep_kernel_commands() {
	leaks_nothing fail_each_kernel_command "$@"
}
