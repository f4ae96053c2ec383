#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Eight processes that are killed at random, random faults, and then many reloads.
# SOAK_MINUTES and SOAK_RELOADS set the length.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

WORKER_COUNT=8
# Less than a reload's smallest table, were that to leak each time.
SLACK_KIB=2048
KILLED=$((128 + 9))

# start_worker INDEX
start_worker() {
	"$HERE/stress" churn "${DEVICES[@]}" "$RANDOM" >>"$SCRATCH/turns" 2>>"$SCRATCH/errors" &
	WORKERS[$1]=$!
}

# kill_worker INDEX [STATUS THAT IS ALSO ALLOWED]
kill_worker() {
	local status=0

	kill -s KILL "${WORKERS[$1]}" 2>/dev/null || true
	wait "${WORKERS[$1]}" 2>/dev/null || status=$?
	((++KILLS))
	((status == KILLED || status == ${2:-$KILLED})) ||
		fail "a worker ended with status $status: $(tail -n 3 "$SCRATCH/errors")"
}

turns() {
	wc -l <"$SCRATCH/turns"
}

# With no fault, a worker may end only by being killed.
work_calmly() {
	local goal=$(($(turns) + 5 * WORKER_COUNT)) victim

	for _ in {1..12}; do
		sleep 0.$((RANDOM % 10))
		victim=$((RANDOM % WORKER_COUNT))
		kill_worker $victim
		start_worker $victim
	done
	wait_until eval "((\$(turns) >= $goal))"
}

fault_catastrophic_error() {
	recovers_from hca-ctl inject catastrophic
}

# A refused destruction also resets the card.
fault_failed_command() {
	hca-ctl inject command-fail --nth $((1 + RANDOM % 10))
	wait_until has_fired
	sleep 3
	! has_logged 'stopping the card' || wait_until has_announced 0
}

fault_late_command() {
	hca-ctl inject command-late --ms $((RANDOM % 5000 + 1))
	wait_until has_fired
}

fault_hung_command() {
	PATIENCE=$((60 + PATIENCE)) recovers_from hca-ctl inject command-hang
}

fault_pulled_cable() {
	hca-ctl inject link-down
	sleep 2
	hca-ctl inject link-up
}

fault_event_flood() {
	hca-ctl inject event $((0x30 + RANDOM % 8)) --count 5000
}

fault_unbinding() {
	rebind_card 0
}

fault_pci_reset() {
	recovers_from reset_function
}

fault_all_ones() {
	hca-ctl inject all-ones
	wait_until has_logged 'the card stays stopped'
	recovers_from power_cycle
}

# Each kind comes once before any comes again.
next_fault() {
	((${#FAULTS[@]})) || mapfile -t FAULTS < <(compgen -A function fault_)
	local index=$((RANDOM % ${#FAULTS[@]}))

	FAULT=${FAULTS[index]}
	FAULTS=("${FAULTS[@]:0:index}" "${FAULTS[@]:index+1}")
}

# churn SECONDS
churn() {
	local deadline faults=0 worker holdings

	survivable_fabric
	holdings=$(card_holdings) deadline=$((SECONDS + $1))
	while ((SECONDS < deadline)); do
		find_devices
		for ((worker = 0; worker < WORKER_COUNT; worker++)); do
			start_worker $worker
		done
		work_calmly
		next_fault
		echo "selftests: $FAULT" >/dev/kmsg
		"$FAULT"
		for worker in "${!WORKERS[@]}"; do
			kill_worker "$worker" 1
		done
		wait_until card_0_answers
		activate_ports
		expect "the card's holdings after $FAULT" "$(card_holdings)" = "$holdings"
		((++faults))
	done
	note "$(turns) turns, $KILLS kills and $faults faults so far"
}

# reload TIMES
reload() {
	local time

	for ((time = 0; time < $1; time++)); do
		remove_rust_hca
		expect_nothing_lent 0
		insert_rust_hca
		has_ib_device 0
	done
	remove_rust_hca
}

# What no process owns and no cache will give back. Pages on the CPUs' free lists are free.
kernel_kib() {
	sleep 2
	echo 3 >/proc/sys/vm/drop_caches
	tee /sys/kernel/slab/*/shrink <<<1 >/dev/null
	echo 1 >/proc/sys/vm/stat_refresh
	awk '$1 == "MemTotal:" { used += $2 } $1 == "count:" { used -= 4 * $2 }
		$1 ~ /^(MemFree|Buffers|Cached|AnonPages|SReclaimable|PageTables):$/ { used -= $2 }
		END { print used }' /proc/meminfo /proc/zoneinfo
}

soak() {
	local before after

	use_seed
	KILLS=0 FAULTS=()
	: >"$SCRATCH/turns"
	# The kernel keeps some of what it allocates on first use.
	churn 1
	reload 2
	before=$(kernel_kib)
	churn $((60 * ${SOAK_MINUTES:-30}))
	reload "${SOAK_RELOADS:-100}"
	after=$(kernel_kib)
	note "the kernel held $before KiB before, and $after KiB after"
	# The sanitizers keep records that only grow. There, kmemleak gives the verdict.
	[[ -e /sys/kernel/debug/kmemleak ]] || expect "growth in KiB" $((after - before)) -lt $SLACK_KIB
}

require_model_for_all
add_case "random faults under load, and then reloads" soak
run_cases
