# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The cards, their drivers and the subnet manager. Card 0 is the one under test;
# card 1, cabled to it, is its peer.

PCI=/sys/bus/pci
declare -A PCI_DRIVER=([rust]=rust_hca [c]=mlx4_core [none]=none)
# Exists while the cards are not as use_fabric wants them.
REARRANGED=/run/rust_hca-selftests.rearranged
# Exists while rust_hca is loaded as idle_driver wants it.
IDLE_DRIVER=/run/rust_hca-selftests.idle
SM_FOLDER=/run/opensm0
SM_PID=/run/opensm0.pid

find_cards() {
	[[ -v HCA_CARDS ]] || HCA_CARDS=$(lspci -Dn -d 15b3: |
		awk '$3 ~ /:(1003|1007|6340|634a|6354|6732|673c|6746)$/ { print $1 }' | xargs)
	read -ra CARDS <<<"$HCA_CARDS"
	read -ra DRIVERS <<<"${HCA_DRIVERS:-rust rust}"
	((${#CARDS[@]} >= 2)) || skip_all "needs two ConnectX cards, cabled port to port"
}

# find_device CARD: sets DEVICES[CARD] to the name that its InfiniBand device has now.
find_device() {
	local path=("$PCI/devices/${CARDS[$1]}"/infiniband/*)

	[[ -e ${path[0]} ]] || fail "card $1 has no InfiniBand device"
	DEVICES[$1]=${path[0]##*/}
}

find_devices() {
	find_device 0
	find_device 1
}

ib_device() {
	find_device "$1"
	echo "${DEVICES[$1]}"
}

has_ib_device() {
	compgen -G "$PCI/devices/${CARDS[$1]}/infiniband/*" >/dev/null
}

# ib_path CARD [PORT]
ib_path() {
	find_device "$1"
	echo "/sys/class/infiniband/${DEVICES[$1]}${2:+/ports/$2}"
}

# read_port CARD PORT FILE: sets REPLY.
read_port() {
	read -r <"$PCI/devices/${CARDS[$1]}"/infiniband/*/"ports/$2/$3"
}

port_lid() {
	read_port "$1" "${2:-1}" lid
	echo $((REPLY))
}

port_guid() {
	read_port "$1" "${2:-1}" gids/0
	REPLY=${REPLY:20}
	echo "0x${REPLY//:/}"
}

is_bound_to() {
	[[ -e $PCI/drivers/${PCI_DRIVER[$2]}/${CARDS[$1]} ]]
}

vector_count() {
	find "$PCI/devices/${CARDS[0]}/" -path '*/msi_irqs/*' | wc -l
}

parameter() {
	printf '%s\n' "$(<"/sys/module/rust_hca/parameters/$1")"
}

# debug_file NAME: the driver's debugfs file for card 0.
debug_file() {
	cat "/sys/kernel/debug/rust_hca/${CARDS[0]}/$1"
}

# debug_value NAME KEY
debug_value() {
	local key value

	while read -r key value _; do
		[[ $key != "$2:" ]] || { echo "$value"; return; }
	done <<<"$(<"/sys/kernel/debug/rust_hca/${CARDS[0]}/$1")"
	echo "debugfs has no $2 in $1" >&2
	return 1
}

load_modules() {
	local name

	for name; do
		[[ -d /sys/module/$name ]] || modprobe "$name"
	done
}

require_module() {
	modprobe --dry-run --quiet "$1" || skip "needs the module $1"
}

insert_rust_hca() {
	if [[ -v RUST_HCA_KO ]]; then
		insmod "$RUST_HCA_KO" "$@"
	else
		modprobe rust_hca "$@"
	fi
}

# On a machine that is not a test rig, HCA_KEEP_FABRIC is set.
require_own_fabric() {
	[[ ! -v HCA_KEEP_FABRIC ]] || skip "would disturb the fabric"
}

remove_rust_hca() {
	require_own_fabric
	: >$REARRANGED
	[[ ! -e $IDLE_DRIVER ]] || rm $IDLE_DRIVER
	stop_sm
	[[ ! -d /sys/module/rust_hca ]] || rmmod rust_hca
}

unbind_card() {
	local driver=$PCI/devices/${CARDS[$1]}/driver

	: >$REARRANGED
	[[ ! -e $driver ]] || echo "${CARDS[$1]}" >"$driver/unbind"
}

# The probe's own result shows only in whether the card gets an InfiniBand device.
probe_card() {
	echo "${CARDS[$1]}" >$PCI/drivers_probe
}

# arrange DRIVER0 DRIVER1 [PARAMETER...]
# Loads rust_hca afresh. A card that is to stay with the C driver is left running.
arrange() {
	local wanted=("$1" "$2") card
	shift 2

	remove_rust_hca
	for card in "${!CARDS[@]}"; do
		echo "${PCI_DRIVER[${wanted[card]:-none}]}" >"$PCI/devices/${CARDS[card]}/driver_override"
		is_bound_to "$card" "${wanted[card]:-none}" || unbind_card "$card"
	done
	load_modules ib_uverbs ib_umad rdma_ucm
	[[ " ${wanted[*]} " != *" c "* ]] || load_modules mlx4_ib
	for card in 0 1; do
		[[ ${wanted[card]} != c ]] || probe_card $card
	done
	[[ " ${wanted[*]} " != *" rust "* ]] || insert_rust_hca "$@"
}

# start_sm CARD PORT [OPENSM OPTION...]: waits until both ends of the cable are active.
# Debug level 2 only flushes the log.
start_sm() {
	local card=$1 port=$2
	shift 2

	require_own_fabric
	stop_sm
	[[ -d $SM_FOLDER ]] || mkdir $SM_FOLDER
	OSM_TMP_DIR=$SM_FOLDER OSM_CACHE_DIR=$SM_FOLDER setsid opensm --timeout 2000 \
		--guid "$(port_guid "$card" "$port")" --log_file $SM_FOLDER/log --erase_log_file \
		--debug 2 "$@" \
		</dev/null &>/dev/null {KTAP_OUTPUT}>&- 3>&- 4>&- &
	echo $! >$SM_PID
	disown
	wait_until subnet_is_up
	wait_until ports_are_active "$port"
}

subnet_is_up() {
	[[ -e $SM_FOLDER/log && $(<$SM_FOLDER/log) == *'SUBNET UP'* ]]
}

stop_sm() {
	local pid

	[[ -e $SM_PID ]] || return 0
	pid=$(<$SM_PID)
	# OpenSM takes seconds over an orderly exit.
	kill -s KILL "$pid" 2>/dev/null || true
	wait_until has_exited "$pid"
	rm -f $SM_PID $SM_FOLDER/{log,survives}
}

has_exited() {
	local status

	{ read -rd '' status <"/proc/$1/status" || true; } 2>/dev/null
	[[ -z ${status-} || $status == *$'State:\tZ'*$'Threads:\t1\n'* ]]
}

# port_is CARD PORT STATE
port_is() {
	has_ib_device "$1" && read_port "$1" "$2" state && [[ $REPLY == *"$3" ]]
}

ports_are_active() {
	port_is 0 "$1" ACTIVE && port_is 1 "$1" ACTIVE
}

# Gives the cards to the drivers of HCA_DRIVERS, with port 1 active, unless they are so.
restore_fabric() {
	[[ -e $REARRANGED ]] || ! is_bound_to 0 "${DRIVERS[0]}" || ! is_bound_to 1 "${DRIVERS[1]}" ||
		! ports_are_active 1 || return 0
	arrange "${DRIVERS[@]:0:2}"
	start_sm 0 1
	rm $REARRANGED
}

# For the top of a script whose cases all use that fabric.
use_fabric() {
	(run_case restore_fabric)
	# shellcheck disable=SC2181 # a condition would turn errexit off
	(($? == 0)) || ktap_exit_fail_msg "cannot bring the fabric up"
}

# For cases that count what the card is asked: OpenSM's sweeps would add to it.
pause_sm() {
	kill -s STOP "$(<$SM_PID)"
	defer kill -s CONT "$(<$SM_PID)"
	nap 0.3
}

# Gives both cables a subnet manager, until the case ends.
activate_port_2() {
	SM_FOLDER=/run/opensm-port2 SM_PID=/run/opensm-port2.pid
	defer stop_sm
	start_sm 0 2
}
