# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Programs that find each other through the RDMA connection manager. Each takes the client's card.

server_listens() {
	"${ON_SERVER[@]}" rdma resource show cm_id | grep -q 'state LISTEN'
}

# run_cm_pair CLIENT_CARD SERVER_OPTIONS CLIENT_OPTIONS PROGRAM [OPTION...]
# In the options, @ stands for the server's address.
# shellcheck disable=SC2086 # lists of options
run_cm_pair() {
	local server=$2 client=$3

	choose_client "$1"
	start_server server_listens "${ON_SERVER[@]}" "${@:4}" ${server//@/$SERVER_ADDRESS}
	run_client "${ON_CLIENT[@]}" "${@:4}" ${client//@/$SERVER_ADDRESS}
}

rping_validates() {
	run_cm_pair "$1" "-s -a @" "-c -a @" rping -V -v -C 10 -S 200
	expect "pings seen by the client" "$(grep -c '^ping data' "$SCRATCH/client")" -eq 10
}

connects_and_sends() {
	run_cm_pair "$1" "-b @" "-s @" "$2" -c 3 -C 10
	expect "sides that succeeded" "$(grep -c '^return status 0' <<<"$OUTPUT")" -eq 2
	expect_match "output" "$OUTPUT" 'data transfers complete'
}

perftest_with_cm() {
	local program

	for program in ib_{send,write,read,atomic}_bw; do
		run_cm_pair "$1" "-d $(ib_device $((1 - $1)))" "-d $(ib_device "$1") @" "$program" -R -F -n 100
		expect_perftest_result
	done
}

# The sender waits three seconds after it has joined, then sends.
mckey_reaches_a_member() {
	choose_client "$1"
	start_server "grep -q 'receiving data' $SCRATCH/server" "${ON_SERVER[@]}" \
		stdbuf -oL mckey -m 239.1.2.3 -b "$SERVER_ADDRESS" -C 10
	run_client "${ON_CLIENT[@]}" mckey -m 239.1.2.3 -b "$CLIENT_ADDRESS" -C 10 -s
	expect "sides that succeeded" "$(grep -c '^return status 0' <<<"$OUTPUT")" -eq 2
}
