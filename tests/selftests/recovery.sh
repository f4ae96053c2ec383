#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Traffic resumes after a catastrophic error. RECOVERIES=N sets how many come in a row.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# shellcheck source=tests/selftests/lib/nvme.sh
source "$HERE/lib/nvme.sh"

# Stamps the log first, so that detection_times errs on the long side.
kill_card() {
	echo "card killed" >/dev/kmsg
	hca-ctl inject catastrophic
}

detection_times() {
	dmesg | awk -F '[][]' '/selftests: / { times = "" } /card killed/ { killed = $2 }
		killed && /catastrophic error/ { times = times sprintf(" %d", ($2 - killed) * 1000); killed = 0 }
		END { print times }'
}

# Connected mode has requests on a UD QP, an RC QP and an SRQ.
ipoib_resumes() {
	survivable_fabric
	start_ipoib connected
	background ping -q -i 0.2 -l 8 -s 60000 "${ADDRESSES[1]}" 2>/dev/null
	wait_for_traffic 0
	recovers_from kill_card
	kill "$JOB"
	raise_new_interface connected
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"
}

# reconnect_nvme HOST_CARD: either end's connection has gone with the old device.
reconnect_nvme() {
	raise_new_interface datagram
	ip neighbour flush dev "${INTERFACES[1]}"
	if (($1 == 1)); then
		# The target's listener has gone with its device too.
		rm "$NVMET/ports/1/subsystems/$SUBSYSTEM"
		ln -s "$NVMET/subsystems/$SUBSYSTEM" "$NVMET/ports/1/subsystems/"
	fi
	wait_until connect_host "$1"
	wait_until find_disk
}

# survive_one_error HOST_CARD SEED: the card dies while fio writes, and fio records which writes
# were acknowledged.
survive_one_error() {
	local job=(--name=load --direct=1 --ioengine=libaio --iodepth=8 --rw=write --bs=64k --size=32M
		--verify=pattern "--verify_pattern=%o$2" --verify_fatal=1 --verify_state_save=0)
	local load flood program acknowledged

	rm -f "$SCRATCH"/load_lat.*
	start_program events outlive_the_card sending
	program=$JOB
	background ping -q -i 0.05 -s 8000 -I "${INTERFACES[0]}" "${ADDRESSES[1]}" &>/dev/null
	flood=$JOB
	background fio "${job[@]}" --filename="$DISK" --do_verify=0 --rate=1m --time_based --runtime=1h \
		--write_lat_log="$SCRATCH/load" --log_offset=1 --output-format=json \
		--output="$SCRATCH/load.json" 2>/dev/null
	load=$JOB
	wait_until has_written $((1 << 20))
	recovers_from kill_card
	wait "$program"
	kill "$flood" 2>/dev/null || true
	nvme disconnect --nqn $SUBSYSTEM
	expect_failure wait "$load"

	reconnect_nvme "$1"
	# fio logs a write when it completes without an error.
	awk -F ', ' '{ print $5 }' "$SCRATCH"/load_lat.*.log | sort -nu >"$SCRATCH/offsets"
	acknowledged=$(wc -l <"$SCRATCH/offsets")
	expect "acknowledged writes" "$acknowledged" -ge 8
	{
		printf 'fio version 2 iolog\n%s add\n%s open\n' "$DISK" "$DISK"
		sed "s|.*|$DISK read & 65536|" "$SCRATCH/offsets"
	} >"$SCRATCH/reads"
	expect "writes found intact" "$(fio "${job[@]}" --rw=read --read_iolog="$SCRATCH/reads" \
		--output-format=json | jq '.jobs[0] | select(.error == 0).read.total_ios')" -eq "$acknowledged"
	ping -q -c 1 -W "$PATIENCE" -I "${INTERFACES[0]}" "${ADDRESSES[1]}"
}

has_written() {
	(($(awk '{ print $7 * 512 }' "/sys/block/${DISK#/dev/}/stat") >= $1))
}

# survives_under_load HOST_CARD TIMES [NVMET_RDMA PARAMETER...]
survives_under_load() {
	local round

	survivable_fabric
	modprobe nvmet-rdma "${@:3}"
	if (($1 == 1)); then
		# Only by a timeout does a host learn that its target has gone.
		modprobe nvme-rdma
		set_file /sys/module/nvme_core/parameters/io_timeout 15
		set_file /sys/module/nvme_core/parameters/admin_timeout 15
	fi
	start_nvme "$1"
	for ((round = 1; round <= $2; round++)); do
		survive_one_error "$1" "$(printf '0x%02x%02x' $(($1 + 1)) $round)"
	done
	pingpong 0 ibv_rc_pingpong -c
	note "milliseconds until each error was noticed:$(detection_times)"
}

require_model_for_all
require_programs ip ping nvme fio

add_case "IPoIB's connected mode resumes" ipoib_resumes
add_case "IPoIB, an NVMe host and a program survive ${RECOVERIES:-1} in a row" \
	survives_under_load 0 "${RECOVERIES:-1}"
add_case "so does an NVMe target with an SRQ" survives_under_load 1 1 use_srq=1
run_cases
