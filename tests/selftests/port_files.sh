#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# mlx4_portN and mlx4_portN_mtu in the PCI device's folder, under either driver.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

FOLDER=$PCI/devices/${CARDS[0]}

# probe_with KEY=VALUE,...
probe_with() {
	restore_fabric
	stop_sm
	unbind_card 0
	set_figures "$1"
	probe_card 0
	reset_stats
}

# refuses FILE TEXT ERROR
refuses() {
	local before

	before=$(<"$FOLDER/$1")
	expect_failure tee "$FOLDER/$1" <<<"$2" 2>"$SCRATCH/error"
	expect_match "the error" "$(<"$SCRATCH/error")" "$3"
	expect "$1" "$(<"$FOLDER/$1")" = "$before"
}

max_mtus() {
	ibv_devinfo -d "$(ib_device 0)" | awk '$1 == "max_mtu:" { print $2 }' | xargs
}

writing_the_same_type_disturbs_nothing() {
	restore_fabric
	reset_stats
	expect "the type" "$(<"$FOLDER/mlx4_port1")" = ib
	echo ib >"$FOLDER/mlx4_port1"
	expect_stat commands.CLOSE_PORT -eq 0
	ports_are_active 1
}

bad_values_are_refused() {
	restore_fabric
	refuses mlx4_port1 eth 'not supported'
	refuses mlx4_port1 auto 'not supported'
	refuses mlx4_port1 roce 'Invalid argument'
	refuses mlx4_port1_mtu 1500 'Invalid argument'
	refuses mlx4_port1_mtu large 'Invalid argument'
}

mtu_limits_its_port() {
	restore_fabric
	stop_sm
	defer unbind_card 0
	echo 0x400 >"$FOLDER/mlx4_port1_mtu"
	expect "the files" "$(cat "$FOLDER"/mlx4_port[12]_mtu | xargs)" = '1024 4096'
	expect "the ports' MTUs" "$(max_mtus)" = '1024 4096'
	start_sm 1 1
	pingpong 0 ibv_rc_pingpong -c
}

sensing_can_be_turned_off_and_on() {
	probe_with port1=vpi,port2=vpi
	expect "the type" "$(<"$FOLDER/mlx4_port1")" = 'auto (ib)'
	echo ib >"$FOLDER/mlx4_port1"
	expect "the types" "$(cat "$FOLDER"/mlx4_port[12] | xargs)" = 'ib auto (ib)'
	echo auto >"$FOLDER/mlx4_port1"
	expect "the type" "$(<"$FOLDER/mlx4_port1")" = 'auto (ib)'
	expect_stat commands.CLOSE_PORT -eq 0
}

one_port_has_two_files() {
	probe_with ports=1
	expect "the files" "$(cd "$FOLDER" && echo mlx4_port*)" = 'mlx4_port1 mlx4_port1_mtu'
}

require_model_for_all

add_case "writing the type that a port has disturbs nothing" writing_the_same_type_disturbs_nothing
add_case "bad values are refused, and change nothing" bad_values_are_refused
add_case "an MTU limits its own port, which carries traffic" mtu_limits_its_port
add_case "ib ends the sensing of a dual-protocol port, and auto resumes it" sensing_can_be_turned_off_and_on
add_case "a card with one port has no files for a second" one_port_has_two_files
run_cases
