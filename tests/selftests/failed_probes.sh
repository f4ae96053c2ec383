#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each allocation and each command of the probe fails in turn. A probe sleeps for two seconds, so
# all cards share the work. PROBE_STRIDES=A,C tries only every Ath allocation and Cth command,
# from a first one that SEED picks.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

IFS=, read -r ALLOCATION_STRIDE COMMAND_STRIDE <<<"${PROBE_STRIDES:-1,1}"

# probe_with_failed_KIND CARD N: prints whether the probe had N of them, as true or false.
probe_with_failed_allocation() {
	"$HERE/failures" probe "${CARDS[$1]}" - "$2"
}

probe_with_failed_command() {
	local armed

	hca-ctl inject command-fail --nth "$2" --card "$1" >&2
	probe_card "$1"
	armed=$(hca-ctl count faults_armed --card "$1")
	((armed)) && echo false || echo true
}

# sweep_card KIND CARD FIRST STEP: prints a word for each probe.
sweep_card() {
	local kind=$1 card=$2 nth=$3 reached=true

	while $reached; do
		reached=$("probe_with_failed_$kind" "$card" "$nth")
		# A card with an Ethernet port goes on without its RDMA device.
		if is_bound_to "$card" rust; then
			if ! has_ib_device "$card"; then
				$reached || fail "$kind $nth was not reached, and yet RDMA is missing"
				[[ $(profile_figure port1) == eth || $(profile_figure port2) == eth ]] ||
					fail "$kind $nth left an InfiniBand card bound without RDMA"
			fi
			! $reached || echo survived
			hca-ctl inject clear --card "$card"
			unbind_card "$card"
		else
			$reached || fail "$kind $nth was not reached, and yet the probe failed"
			echo refused
		fi
		echo "$kind $nth on card $card" >&2
		expect_nothing_lent "$card"
		((nth += $4))
	done
}

# sweep KIND STRIDE
sweep() {
	local card workers=() first refused survived

	use_seed
	first=$((1 + RANDOM % $2))
	idle_driver
	[[ $1 != allocation ]] || allow_failed_allocations 6
	for card in "${!CARDS[@]}"; do
		echo rust_hca >"$PCI/devices/${CARDS[card]}/driver_override"
		background sweep_card "$1" "$card" $((first + card * $2)) $((${#CARDS[@]} * $2)) \
			>"$SCRATCH/$1$card"
		workers+=("$JOB")
	done
	for card in "${workers[@]}"; do
		wait "$card"
	done

	read -r refused survived < <(awk '{ count[$1]++ } END { print count["refused"] + 0, count["survived"] + 0 }' \
		"$SCRATCH/$1"*)
	note "from $1 $first on, $refused probes were refused, and $survived did without"
	expect "refused probes" "$refused" -gt 0
	# A failed allocation can also stop a probe before the driver is called.
	[[ $1 != command ]] || expect "lines that explain" "$(log_count ': probe failed: ')" -eq "$refused"
}

require_model_for_all

add_case "commands, 1 in $COMMAND_STRIDE" sweep command "$COMMAND_STRIDE"
add_case "allocations, 1 in $ALLOCATION_STRIDE" sweep allocation "$ALLOCATION_STRIDE"
run_cases
