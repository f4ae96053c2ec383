# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the benchmarks time.

# The first ones run with a driver on each card. They take the turns in a round, and print a line
# for each of SHORT_ROUNDS: the nanoseconds on the first card, and on the second.

# time_program TURNS CASE [NUMBER...]
time_program() {
	run_program timing "$2" "$SHORT_ROUNDS" "$1" "${@:3}"
}

time_program_on_all_cpus() {
	find_devices
	taskset --cpu-list 0,1 "$HERE/timing" "$2" "${DEVICES[@]}" "$SHORT_ROUNDS" "$1" "${@:3}"
}

# alternate TURNS FUNCTION [ARG...]: FUNCTION TURNS ARG... times the first of CARDS.
# shellcheck disable=SC2034 # CARDS is for the selftests' libraries
alternate() {
	local both=("${CARDS[@]}") round side times
	local CARDS

	for ((round = 0; round < SHORT_ROUNDS; round++)); do
		for side in $((round % 2)) $((1 - round % 2)); do
			CARDS=("${both[side]}" "${both[1 - side]}")
			times[side]=$("$2" "$1" "${@:3}")
		done
		echo "${times[*]}"
	done
}

# ib_core rereads a table in this function, after the event that announces a change.
watch_refreshes() {
	mount_tracing
	printf '%s ib_core:ib_cache_event_task\n' p:bench/begin r:bench/end >"$TRACING/kprobe_events"
	echo 1 >"$TRACING/events/bench/enable"
}

# refresh_after CHANGE...: the change waits for the query below, so that no process runs beside it.
refresh_after() {
	hca-ctl change "$@" --after PortInfo --card "${MODEL_CARD[${CARDS[0]}]}"
	read_port 0 1 lid
	nap 0.5
}

# With no turn, it sends only the two queries that set the changes off.
time_refresh() {
	local line total=0 count=0

	if (($1 == 0)); then
		read_port 0 1 lid
		read_port 0 1 lid
		return
	fi
	: >"$TRACING/trace"
	refresh_after guid 1 $((RANDOM + 1))
	refresh_after pkey 1 $((0x8001 + RANDOM % 0x7000))
	wait_until has_refreshed_twice
	while read -r line; do
		[[ $line =~ \ ([0-9]+)\.([0-9]{6}):\ (begin|end): ]] || continue
		# Begins and ends alternate.
		total=$((total + (++count % 2 ? -1 : 1) * 10#${BASH_REMATCH[1]}${BASH_REMATCH[2]}))
	done <<<"$(<"$TRACING/trace")"
	expect "begins and ends" $count -eq 4
	echo $((total * 1000))
}

has_refreshed_twice() {
	[[ $(<"$TRACING/trace") == *' end: '*' end: '* ]]
}

# time_consumer TURNS CASE [NUMBER...]
time_consumer() {
	run_consumer "$2" "$1" "${@:3}"
	printf '%s\n' "$(</sys/module/hca_consumer/parameters/nanoseconds)"
}

# The rest have both cards under one driver. They take the turns, and print their nanoseconds.

# Both drivers leave the card alone for so long after its reset.
RESET_WAIT_US=1000000

# time_until_registered TURNS COMMAND...
time_until_registered() {
	local start=${EPOCHREALTIME/./}

	(($1)) || { echo 0; return; }
	"${@:2}"
	has_ib_device 0
	echo $(((${EPOCHREALTIME/./} - start - RESET_WAIT_US) * 1000))
}

# With the driver already loaded.
time_probe() {
	time_until_registered "$1" probe_card 0
}

time_insmod() {
	time_until_registered "$1" insert_modules
}

# Sets MODULES to copies of the measured driver's files, in memory and in the order of loading.
# Checking a signature and BTF would count against mlx4 alone, so the copies have neither.
stage_modules() {
	local originals=("$RUST_HCA_KO") original

	[[ ${MEASURED[0]} == rust ]] || mapfile -t originals < <(modinfo --filename mlx4_core mlx4_ib)
	MODULES=()
	for original in "${originals[@]}"; do
		MODULES+=("/run/${original##*/}")
		[[ -e ${MODULES[-1]} ]] ||
			strip --strip-debug --remove-section .BTF -o "${MODULES[-1]}" "$original"
	done
}

insert_modules() {
	local module

	for module in "${MODULES[@]}"; do
		insmod "$module"
	done
}

remove_modules() {
	local index

	for ((index = ${#MODULES[@]} - 1; index >= 0; index--)); do
		rmmod "${MODULES[index]}"
	done
}

# From here on, a turn is a MiB.

time_ipoib() {
	local start port=5001

	choose_client 0
	start_server "[[ \$(${ON_SERVER[*]} ss -Hltn) ]]" "${ON_SERVER[@]}" \
		socat -u -b 262144 "TCP4-LISTEN:$port,bind=$SERVER_ADDRESS" OPEN:/dev/null
	start=${EPOCHREALTIME/./}
	run_client socat -u -b 262144 "OPEN:/dev/zero,readbytes=$(($1 * 1048576 + 1))" \
		"TCP4:$SERVER_ADDRESS:$port" >/dev/null
	echo $(((${EPOCHREALTIME/./} - start) * 1000))
}

time_nvme() {
	(($1)) || { echo 0; return; }
	fio --name=bench --filename="$DISK" --direct=1 --ioengine=libaio --iodepth=8 --rw=read \
		--bs=128k --io_size="$1M" --output-format=json | jq '.jobs[0].read.runtime * 1000000'
}

time_perftest() {
	(($1)) || { echo 0; return; }
	for _ in {1..5}; do
		run_pair 0 ib_write_bw -F -s 65536 -n $(($1 * 16)) >/dev/null
		has_no_clock || break
	done
	awk -v size="$1" '$1 == 65536 { printf "%.0f\n", size / $4 * 1e9 }' "$SCRATCH/client"
}

# Half of the bytes go each way.
time_tcp() {
	local start=${EPOCHREALTIME/./}

	ip_traffic 4 tcp $(($1 * 1048576 / 2))
	echo $(((${EPOCHREALTIME/./} - start) * 1000))
}

# A turn is a datagram of 1 to 50 bytes, and one back.
time_udp() {
	local start=${EPOCHREALTIME/./} sizes=()

	while ((${#sizes[@]} < $1 / 25)); do
		sizes+=(1 50)
	done
	ip_traffic 4 udp "${sizes[@]}"
	echo $(((${EPOCHREALTIME/./} - start) * 1000))
}

# With the caches dropped, and the free pages that each CPU keeps counted as free.
used_kibibytes() {
	echo 3 >/proc/sys/vm/drop_caches
	nap 2
	awk '$1 == "MemFree:" { free += $2 } $1 == "count:" { free += 4 * $2 } $1 == "MemTotal:" { total = $2 }
		END { print total - free }' /proc/meminfo /proc/zoneinfo
}
