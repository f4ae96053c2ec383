#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's own test suite, on a card under rust_hca and one under the C driver.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/roce.sh
source "$HERE/lib/roce.sh"

SUITE=/usr/share/doc/rdma-core/tests
# Other vendors' direct verbs, and GPUs.
FOREIGN='^test_(mlx5|efa|cuda|irdma)'
# On RoCE, each card's index of its address. libibverbs finds no MAC for any other GID.
GIDS=()

# Debian compresses the larger files.
unpack_suite() {
	cp -r $SUITE "$SCRATCH/suite"
	gunzip "$SCRATCH"/suite/*.gz
	mkdir "$SCRATCH/files"
	mv "$SCRATCH"/suite/test_*.py "$SCRATCH/files"
}

# results_on CARD FILE: prints "TEST RESULT" for each test that ran.
results_on() {
	# The status says nothing: a test may fail under both drivers.
	timeout $((5 * PATIENCE)) python3 "$SCRATCH/suite/run_tests.py" -v --dev "$(ib_device "$1")" \
		--port 1 ${GIDS[$1]+--gid "${GIDS[$1]}"} "$2" >"$SCRATCH/log$1" 2>&1 || true
	awk '/^={70}$/ { exit }
		/^test[a-zA-Z0-9_]* \(/ { name = $2 }
		name && match($0, /(^|\.\.\. )(ok$|FAIL$|ERROR$|skipped )/) {
			result = substr($0, RSTART, RLENGTH)
			gsub(/[. ]/, "", result)
			print substr(name, 8, length(name) - 8), result
			name = ""
		}' "$SCRATCH/log$1" | sort
}

# The suite expects a port to receive its own raw frames, so the other card sends them back.
reflected_results_on() {
	local mirror=${INTERFACES[1 - $1]}

	ip link set "$mirror" promisc on
	tc qdisc add dev "$mirror" ingress
	tc filter add dev "$mirror" ingress protocol ip u32 match u32 0 0 action mirred egress redirect dev "$mirror"
	results_on "$@"
	tc qdisc delete dev "$mirror" ingress
	ip link set "$mirror" promisc off
}

count() {
	grep -cE " ($2)$" "$SCRATCH/results$1" || true
}

# Each file has a process to itself, since some crash the interpreter as it exits.
compare_file() {
	local card jobs=() ran name

	# With the files that it imports.
	for name in "$1" $(sed -nE 's/^from tests\.(test_\w+) import.*/\1/p' "$SCRATCH/files/$1.py"); do
		cp "$SCRATCH/files/$name.py" "$SCRATCH/suite"
		defer rm "$SCRATCH/suite/$name.py"
	done
	for card in 0 1; do
		if [[ -v IS_REFLECTED ]]; then
			reflected_results_on $card "$1" >"$SCRATCH/results$card"
		else
			results_on $card "$1" >"$SCRATCH/results$card" &
			jobs+=($!)
		fi
	done
	for card in "${!jobs[@]}"; do
		wait "${jobs[card]}"
	done
	note "$1: passed, failed, skipped: rust_hca $(count 0 ok) $(count 0 'FAIL|ERROR')" \
		"$(count 0 skipped), C $(count 1 ok) $(count 1 'FAIL|ERROR') $(count 1 skipped)"

	for card in 0 1; do
		sed -n '/^======/,$p' "$SCRATCH/log$card" | tail -n 18
		ran=$(sed -nE 's/^Ran ([0-9]+) tests? in.*/\1/p' "$SCRATCH/log$card")
		expect "results read for card $card" "$(wc -l <"$SCRATCH/results$card")" -eq "${ran:--1}"
	done
	expect "failures under the C driver that have no reason on record" \
		"$(awk 'NR == FNR { known[$0]; next } $2 ~ /^(FAIL|ERROR)$/ && !($1 in known) { print $1 }' \
			"$HERE/rdma_core.known" "$SCRATCH/results1")" = ""
	expect "tests that do worse under rust_hca (ours, then C's)" \
		"$(join -a 2 -e absent -o 0,1.2,2.2 "$SCRATCH"/results{0,1} | awk '$2 != "ok" && $2 != $3')" = ""
	(($(count 1 ok) > 0)) || skip "nothing in it passes under the C driver"
}

# Its connection manager tests need an address on the device.
with_addresses() {
	connect_in_one_namespace
	"$@"
}

# Each card talks only to itself, so each has a network of its own.
on_roce() {
	local card ADDRESSES=(192.0.2.1 198.51.100.1)

	[[ $2 != test_flow ]] || IS_REFLECTED=1
	for card in 0 1; do
		defer ip address flush dev "${INTERFACES[card]}"
		ip address add "${ADDRESSES[card]}/24" dev "${INTERFACES[card]}"
		wait_until find_gid $card "${ADDRESSES[card]}" 1
		GIDS[card]=$REPLY
	done
	"$@"
}

[[ -d $SUITE ]] || skip_all "python3-pyverbs is not installed"
if [[ $(profile_figure port1) == eth ]]; then
	use_roce_cards
	load_modules sch_ingress cls_u32 act_mirred
else
	use_fabric
fi
unpack_suite

for file in "$SCRATCH"/files/*.py; do
	file=$(basename "$file" .py)
	[[ ! $file =~ $FOREIGN ]] || continue
	if [[ $(profile_figure port1) == eth ]]; then
		add_roce_case "$file" on_roce compare_file "$file"
	elif [[ $file == test_rdmacm ]]; then
		add_case "$file" with_addresses compare_file "$file"
	else
		add_case "$file" compare_file "$file"
	fi
done
run_cases
