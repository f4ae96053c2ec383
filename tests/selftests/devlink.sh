#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# devlink: ports, parameters and reload under either driver, and rust_hca's info and health reporter.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

INSTANCE=pci/${CARDS[0]}

# with_ports COMMAND...: card 0 has InfiniBand on port 1, and Ethernet on a dual-protocol port 2.
with_ports() {
	arrange none none
	set_figures port1=ib,port2=vpi,cable=eth
	defer unbind_card 0
	[[ ${DRIVERS[0]} != c ]] || load_modules mlx4_en
	arrange "${DRIVERS[0]}" none
	"$@"
}

# port_field PORT KEY
port_field() {
	devlink -j port show "$INSTANCE/$1" | jq -r ".port[].$2"
}

port_is_of() {
	[[ $(port_field "$1" type) == "$2" ]]
}

# values NAME: for each mode.
values() {
	devlink -j dev param show "$INSTANCE" name "$1" | jq -r '[.param[][].values[].value] | join(" ")'
}

# set_parameter NAME VALUE MODE
set_parameter() {
	devlink dev param set "$INSTANCE" name "$1" value "$2" cmode "$3"
}

health() {
	devlink -j health show "$INSTANCE" reporter fw_fatal | jq -r '.health[][] | "\(.state) \(.error) \(.recover)"'
}

health_is() {
	[[ $(health) == "$1" ]]
}

ports_name_their_devices_and_change() {
	expect "port 1" "$(port_field 1 type) $(port_field 1 ibdev)" = "ib $(ib_device 0)"
	wait_until port_is_of 2 eth
	[[ -e $PCI/devices/${CARDS[0]}/net/$(port_field 2 netdev) ]]
	expect_failure devlink port set "$INSTANCE/1" type eth
	devlink port set "$INSTANCE/2" type ib
	wait_until port_is_of 2 ib
	expect "mlx4_port2" "$(<"$PCI/devices/${CARDS[0]}/mlx4_port2")" = ib
	devlink port set "$INSTANCE/2" type auto
	wait_until port_is_of 2 eth
}

reload_takes_the_parameters() {
	expect "internal_error_reset" "$(values internal_error_reset)" = "true true"
	expect "the others" "$(values max_macs) $(values enable_64b_cqe_eqe)" = "128 true"
	expect_failure set_parameter max_macs 256 driverinit
	expect_failure set_parameter max_macs 3 driverinit 2>"$SCRATCH/error"
	expect_match "the error" "$(<"$SCRATCH/error")" 'power of (2|two)'
	defer devlink dev reload "$INSTANCE"
	defer set_parameter enable_64b_cqe_eqe true driverinit
	set_parameter enable_64b_cqe_eqe false driverinit
	expect_stat cqe_stride -eq 64
	devlink dev reload "$INSTANCE"
	expect_stat cqe_stride -eq 32
	port_is_of 1 ib
	wait_until port_is_of 2 eth
}

# Further unicast addresses find no room, so the port becomes promiscuous instead.
max_macs_limits_the_table() {
	local name

	set_parameter max_macs 2 driverinit
	devlink dev reload "$INSTANCE"
	name=$(port_field 2 netdev)
	ip link set "$name" up
	bridge fdb add 00:00:5e:00:53:01 dev "$name" self
	bridge fdb add 00:00:5e:00:53:02 dev "$name" self
	wait_until eval "[[ \$(hca-ctl count port2.{macs,promiscuous} --card 0) == '2 1' ]]"
}

a_failed_reload_can_be_repeated() {
	inject command-fail INIT_HCA
	expect_failure devlink dev reload "$INSTANCE"
	expect_nothing_lent 0
	devlink dev info "$INSTANCE"
	wait_until health_is 'error 0 0'
	devlink dev reload "$INSTANCE"
	port_is_of 1 ib
	wait_until health_is 'healthy 0 0'
}

tells_its_firmware() {
	local running

	running=$(devlink -j dev info "$INSTANCE" | jq -r '.info[].versions.running | "\(.fw) \(."fw.psid")"')
	expect "the versions" "$running" = "$(<"$(ib_path 0)/fw_ver") $(<"$(ib_path 0)/board_id")"
}

dumps_and_recovers() {
	local dump name

	name=$(port_field 2 netdev)
	echo renamed >"$(ib_path 0)/node_desc"
	inject catastrophic
	wait_until health_is 'healthy 1 1'
	dump=$(devlink -j health dump show "$INSTANCE" reporter fw_fatal)
	expect_match "the log" "$(case_kernel_log err)" \
		"catastrophic error .$(jq -r '[.error_buffer[].word] | join(", ")' <<<"$dump")"
	expect_match "the last commands" "$(jq -r '.last_commands[] | "\(.name) \(.status)"' <<<"$dump")" '^SET_NODE 0x00$'
	expect "the ports" "$(port_field 1 ibdev) $(port_field 2 netdev)" = "$(ib_device 0) $name"
}

waits_for_the_owner() {
	set_parameter internal_error_reset false runtime
	expect "the module's parameter" "$(parameter internal_err_reset)" -eq 0
	inject catastrophic
	wait_until has_logged 'the card stays stopped'
	health_is 'error 1 0'
	devlink health recover "$INSTANCE" reporter fw_fatal
	health_is 'healthy 1 1'
	card_0_answers
	inject catastrophic
	wait_until health_is 'error 2 1'
	reset_function
	wait_until health_is 'healthy 2 1'
}

# word REGION OFFSET: of the region's only snapshot.
word() {
	local id

	id=$(devlink -j region show "$INSTANCE/$1" | jq '.regions[].snapshot[]')
	devlink region read "$INSTANCE/$1" snapshot "$id" address $(($2)) length 4 | cut -d ' ' -f 2-5 | tr -d ' '
}

snapshot_count() {
	devlink -j region show | jq "[.regions[\"$INSTANCE/cr-space\", \"$INSTANCE/fw-health\"].snapshot[]] | length"
}

has_recovered() {
	(($(hca-ctl count commands.INIT_HCA --card 0) == $1)) && port_is_of 1 ib
}

# In the model, a register without a meaning holds its own offset.
keeps_the_registers_if_asked() {
	expect "region_snapshot_enable" "$(values region_snapshot_enable)" = "false false"
	reset_stats
	inject catastrophic
	wait_until has_recovered 1
	expect snapshots "$(snapshot_count)" -eq 0

	# Each word is a round trip to the model, and on a busy host they add up to minutes.
	set_file /proc/sys/kernel/hung_task_timeout_secs 0
	set_parameter region_snapshot_enable true runtime
	inject catastrophic
	PATIENCE=300 wait_until has_recovered 2
	expect snapshots "$(snapshot_count)" -eq 2
	expect "the error buffer" "$(word cr-space 0x1f024)" = dead0001
	expect "the last register" "$(word cr-space 0xffffc)" = 000ffffc
	expect "the reset's semaphore" "$(word cr-space 0xf03fc)" = badacce5
	expect "the health buffer" "$(word fw-health 0x3c)" = 0001e03c
}

require_model_for_all
require_programs devlink bridge

add_case "ports name their devices, and change their type" with_ports ports_name_their_devices_and_change
add_case "a reload takes the parameters" with_ports reload_takes_the_parameters
[[ -z ${REGISTER_DUMPS-} ]] ||
	add_case "a fatal error leaves the registers, if asked" with_ports keeps_the_registers_if_asked
if [[ ${DRIVERS[0]} == rust ]]; then
	add_case "max_macs limits the MAC table" with_ports max_macs_limits_the_table
	add_case "a reload that has failed can be repeated" with_ports a_failed_reload_can_be_repeated
	add_case "info has the firmware and the board" with_ports tells_its_firmware
	add_case "a fatal error leaves a dump, and the instance stays" with_ports dumps_and_recovers
	add_case "without automatic recovery, the owner asks for it" with_ports waits_for_the_owner
fi
run_cases
