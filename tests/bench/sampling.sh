# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Turns a workload into JSON lines of samples and counts, or with PROFILES set into perf's data.

COUNTS=(commands mmio_reads mmio_writes interrupts descriptor_fetches)

# emit DRIVER JSON_MEMBERS
emit() {
	printf '{"work": "%s", "settings": "%s", "unit": "%s", "latency_us": %d, "driver": "%s", %s}\n' \
		"$WORK" "$SETTINGS" "$UNIT" "$LATENCY" "$1" "$2" >&"$SAMPLES"
}

# emit_time DRIVER NANOSECONDS TURNS
emit_time() {
	emit "$1" "\"total\": $2, \"divisor\": $(($3 * 1000))"
}

# Sets COUNTED to the counts of each card since the last call.
take_counts() {
	COUNTED=("$(hca-ctl count "${COUNTS[@]}" --card 0)" "$(hca-ctl count "${COUNTS[@]}" --card 1)")
	hca-ctl stats --reset >/dev/null
}

# counted ALL_TURNS FUNCTION TURNS [ARG...]: runs the function, and sets RESULT to its output.
# What it costs with no turns is that of setting up, and is taken off the counts.
counted() {
	local setup card all base index members

	take_counts
	"$2" 0 "${@:4}" >/dev/null
	take_counts
	setup=("${COUNTED[@]}")
	RESULT=$("${@:2}")
	take_counts
	for card in "${!MEASURED[@]}"; do
		read -ra all <<<"${COUNTED[card]}"
		read -ra base <<<"${setup[card]}"
		members=
		for index in "${!COUNTS[@]}"; do
			members+="${members:+, }\"${COUNTS[index]}\": $((all[index] - base[index]))"
		done
		emit "${MEASURED[card]}" "\"turns\": $1, \"counts\": {$members}"
	done
}

# profile DRIVER COMMAND...: samples the first CPU, unless PROFILE_OPTIONS names others.
profile() {
	local data="$PROFILES/${WORK//[^[:alnum:]]/-}.$1"

	rm -f "$SCRATCH"/{control,ready}
	mkfifo "$SCRATCH"/{control,ready}
	background taskset --cpu-list 1 perf record --quiet --cpu 0 --event cpu-clock --freq 997 \
		--no-buildid --no-bpf-event --delay -1 --control "fifo:$SCRATCH/control,$SCRATCH/ready" \
		"${PROFILE_OPTIONS[@]}" --output "$SCRATCH/perf.data"
	echo enable >"$SCRATCH/control"
	read -r <"$SCRATCH/ready"
	"${@:2}" >/dev/null
	echo stop >"$SCRATCH/control"
	wait "$JOB"
	cp "$SCRATCH/perf.data" "$data.data"
	cp /proc/kallsyms "$data.kallsyms"
}

# compare WORK TURNS FUNCTION [ARG...]: with one driver on each card, in many short rounds.
# shellcheck disable=SC2034 # CARDS is for the selftests' libraries
compare() {
	local WORK=$1 UNIT=us both=("${CARDS[@]}") card times

	echo "bench: $WORK, at $LATENCY us"
	if [[ -v PROFILES ]]; then
		local CARDS
		for card in 0 1; do
			CARDS=("${both[card]}" "${both[card]}")
			profile "${MEASURED[card]}" "$3" "$2" "${@:4}"
		done
		return
	fi
	counted $((SHORT_ROUNDS * $2)) "$3" "$2" "${@:4}"
	while read -ra times; do
		for card in 0 1; do
			emit_time "${MEASURED[card]}" "${times[card]}" "$2"
		done
	done <<<"$RESULT"
}

# measure WORK UNIT TURNS FUNCTION: one sample of the only driver. The first round also counts.
measure() {
	local WORK=$1 UNIT=$2

	if [[ -v PROFILES ]]; then
		profile "${MEASURED[0]}" "$4" "$3"
		return
	fi
	if ((ROUND == 1)); then
		counted "$3" "$4" "$3"
	else
		RESULT=$("$4" "$3")
	fi
	emit_time "${MEASURED[0]}" "$RESULT" "$3"
}
