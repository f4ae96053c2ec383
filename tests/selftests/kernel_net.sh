#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The kernel's own selftests of network drivers, on a pair of cards under each driver.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

SUITE=$HERE/../../kernel-net/$(uname -r)/tools/testing/selftests/drivers/net
KNOWN=$HERE/kernel_net.known
declare -A FIRST_CARD=([rust]=0 [c]=2)

# Most tests take one interface and a peer in another namespace, and get port 1 of the two cards.
# The others want both ends of a cable, and get port 2, where they use 192.0.2.0/24.
connect_pair() {
	local card port names=() near=$1-near far=$1-far

	for port in 1 2; do
		for card in 0 1; do
			wait_until find_interface $((FIRST_CARD[$1] + card)) $port
			names+=("$REPLY")
		done
	done
	ip_batch 0 "netns add $near" "netns add $far" \
		"link set ${names[0]} netns $near name near" "link set ${names[1]} netns $far name far" \
		"link set ${names[2]} netns $near name end1" "link set ${names[3]} netns $near name end2"
	raise_end "$near" near 1
	raise_end "$far" far 2
	wait_until ip netns exec "$near" ping -c 1 -W 1 198.51.100.2
}

# raise_end NAMESPACE INTERFACE HOST
raise_end() {
	ip netns exec "$1" sysctl -qw net.ipv6.conf.all.keep_addr_on_down=1
	ip -n "$1" -batch - <<-EOF
	link set lo up
	link set $2 up
	address add 198.51.100.$3/24 dev $2
	address add 2001:db8::$3/64 dev $2 nodad
	EOF
}

# Probing anew also undoes what a test has left behind.
disconnect_pair() {
	local card

	for card in "${FIRST_CARD[$1]}" $((FIRST_CARD[$1] + 1)); do
		rebind_card "$card"
	done
	ip_batch 0 "netns delete $1-near" "netns delete $1-far"
}

# run_file DRIVER FILE: the namespace has a sysfs of its own, without a place for pinned programs.
run_file() {
	local arguments=()

	[[ $2 == *.py ]] || grep -q DRIVER_TEST_CONFORMANT "$SUITE/$2" || arguments=(end1 end2)
	NETIF=near LOCAL_V4=198.51.100.1 LOCAL_V6=2001:db8::1 REMOTE_V4=198.51.100.2 REMOTE_V6=2001:db8::2 \
		REMOTE_TYPE=netns REMOTE_ARGS=$1-far KSFT_MACHINE_SLOW=yes \
		timeout $((30 * PATIENCE)) ip netns exec "$1-near" env -C "$(dirname "$SUITE/$2")" \
		sh -c 'mount -t bpf bpf /sys/fs/bpf && exec "$@"' - "$SUITE/$2" "${arguments[@]}"
}

# Prints "CASE ok|failed|skipped" for each result in either of the suite's formats.
read_results() {
	sed -nE -e 's/^(not )?ok [0-9]+ (- )?([^#]*[^# ]) *# (SKIP|XFAIL).*/\3|skipped/p;t' \
		-e 's/^ok [0-9]+ (- )?(.*)/\2|ok/p;t' \
		-e 's/^not ok [0-9]+ (- )?(.*)/\2|failed/p;t' \
		-e 's/^TEST: (.*[^ ]) +\[ OK \]$/\1|ok/p;t' \
		-e 's/^TEST: (.*[^ ]) +\[FAIL\]$/\1|failed/p;t' \
		-e 's/^TEST: (.*[^ ]) +\[(SKIP|XFAIL)\]$/\1|skipped/p' | tr ' |' '_ ' | sort
}

counts() {
	awk '{ count[$2]++ } END { print count["ok"] + 0, count["failed"] + 0, count["skipped"] + 0 }' \
		"$SCRATCH/results-$1"
}

compare_file() {
	local driver worse

	for driver in c rust; do
		# The status says nothing: a test may fail under both drivers.
		run_file $driver "$1" >"$SCRATCH/log-$driver" 2>&1 || true
		read_results <"$SCRATCH/log-$driver" >"$SCRATCH/results-$driver"
		if grep -q ' failed$' "$SCRATCH/results-$driver"; then
			disconnect_pair $driver
			connect_pair $driver
		fi
	done
	note "$1: passed, failed, skipped: rust_hca $(counts rust), C $(counts c)"

	grep -av '^ok ' "$SCRATCH/log-rust" | tail -n 30 || true
	for driver in c rust; do
		[[ -s $SCRATCH/results-$driver ]] || grep -qx '1\.\.0' "$SCRATCH/log-$driver" ||
			fail "it has given no results under $driver"
	done
	worse=$(join -a 2 -e absent -o 0,1.2,2.2 "$SCRATCH"/results-{rust,c} |
		awk '$2 != "ok" && $3 == "ok" || $2 == "failed" && $3 != "failed" { print $1 }')
	expect "cases that do worse under rust_hca" "$(comm -23 <(echo "$worse") <(sort "$KNOWN") | xargs)" = ""
	# XDP goes beyond mlx4_en, so a failure there is no excuse.
	[[ $1 != *xdp* ]] || expect_no_match "the results" "$(<"$SCRATCH/results-rust")" ' (failed|skipped)$'
	grep -q ' ok$' "$SCRATCH"/results-{rust,c} || skip "nothing in it passes under either driver"
}

[[ -d $SUITE ]] || skip_all "needs the kernel's selftests, which scripts/selftest builds"
[[ ${DRIVERS[*]} == 'rust rust c c' ]] || skip_all "needs --cards 4 --driver rust,rust,c,c"
has_two_ethernet_ports || skip_all "needs cards with two Ethernet ports"
trap '(run_case "disconnect_pair rust; disconnect_pair c"); rm -rf "$SCRATCH"' EXIT
(run_case 'connect_pair rust; connect_pair c') >/dev/null
# shellcheck disable=SC2181 # a condition would turn errexit off
(($? == 0)) || ktap_exit_fail_msg "cannot connect the cards"

for file in "$SUITE"/{,hw/}*.{py,sh}; do
	name=${file#"$SUITE"/}
	[[ ! -x $file || $name == *_lib.* ]] || grep -qFx "$name" "$KNOWN" || add_case "$name" compare_file "$name"
done
run_cases
