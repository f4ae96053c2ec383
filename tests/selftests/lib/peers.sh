# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Programs that come as a server and a client.

# The port on which both rdma-core's examples and perftest meet.
MEETING_PORT=18515

is_listening() {
	local table pattern

	printf -v pattern ':%04X +[0-9A-F:]+ 0A ' "$1"
	for table in /proc/net/tcp{,6}; do
		[[ ! -e $table || ! $(<"$table") =~ $pattern ]] || return 0
	done
	return 1
}

# start_server READY_CHECK COMMAND...
start_server() {
	local ready=$1
	shift

	background timeout $((PATIENCE * 2)) "$@" >"$SCRATCH/server" 2>&1
	SERVER=$JOB
	wait_until eval "$ready || has_exited $SERVER"
}

# run_client COMMAND...: also waits for the server. Sets OUTPUT to what both printed.
run_client() {
	local client=0 server=0

	timeout $((PATIENCE * 2)) "$@" >"$SCRATCH/client" 2>&1 || client=$?
	((client == 0)) || kill "$SERVER" 2>/dev/null || true
	wait "$SERVER" || server=$?
	OUTPUT=$(<"$SCRATCH/server")$'\n'$(<"$SCRATCH/client")
	echo "$OUTPUT"
	expect "client's status" $client -eq 0
	expect "server's status" $server -eq 0
}

# run_pair CLIENT_CARD PROGRAM [OPTION...]: the server is on the other card.
run_pair() {
	local client=$1
	shift

	find_devices
	start_server "is_listening $MEETING_PORT" "$@" -d "${DEVICES[1 - client]}"
	run_client "$@" -d "${DEVICES[client]}" 127.0.0.1
}

# pingpong CLIENT_CARD PROGRAM [OPTION...]
pingpong() {
	run_pair "$@" -n 50
	[[ $OUTPUT == *$'\n50 iters in'*$'\n50 iters in'* ]] || fail "not both sides have finished"
	# With -c, bad data is reported but does not change the status.
	[[ $OUTPUT != *'invalid data'* ]] || fail "the data is wrong"
}

# perftest CLIENT_CARD PROGRAM [OPTION...]
perftest() {
	run_pair "$@" -F -n 100
	expect_perftest_result
}

# On a busy host perftest can fail to calibrate its clock. The traffic is the same, but has no times.
has_no_clock() {
	[[ $(<"$SCRATCH/client") == *'Correlation coefficient'* ]]
}

expect_perftest_result() {
	local figure='[0-9.]+'

	! has_no_clock || figure="($figure|inf)"
	expect_match "result row" "$(<"$SCRATCH/client")" "^ *[0-9]+\s+100\s+$figure\s"
}

# The cards that take a turn as the client: both, if their drivers differ.
client_cards() {
	echo 0
	[[ ${DRIVERS[0]} == "${DRIVERS[1]}" ]] || echo 1
}
