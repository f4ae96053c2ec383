# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# In the guest: loads the drivers that were asked for and brings an InfiniBand port up.

PCI=/sys/bus/pci
ACTIVE_TIMEOUT=120

bring_up_fabric() {
	read -ra ADDRESSES <<<"$HCA_CARDS"
	modprobe --all ib_uverbs ib_umad rdma_ucm || fail "cannot load the RDMA core"
	[[ ! -v RUST_HCA_KO ]] || load_dependencies "$RUST_HCA_KO"

	if [[ " ${DRIVERS[*]} " =~ ^(\ ${DRIVERS[0]})+\ $ ]]; then
		load_drivers
	else
		load_mixed_drivers
	fi
	check_devices
	! $START_SM || start_subnet_managers
}

# What modprobe would do before insmod.
load_dependencies() {
	local modules

	IFS=, read -ra modules < <(modinfo -F depends "$1")
	((${#modules[@]} == 0)) || modprobe --all "${modules[@]}" || fail "cannot load ${modules[*]}"
}

can_do_ethernet() {
	[[ $PROFILE =~ ,port[12]=(eth|vpi) ]]
}

wants() {
	[[ " ${DRIVERS[*]} " == *" $1 "* ]]
}

declares() {
	modinfo -F parmtype "$1" | grep -q "^${2%%=*}:"
}

load_drivers() {
	local parameter known core=() ib=() en=() rust=()

	for parameter in "${PARAMETERS[@]}"; do
		known=false
		if wants c; then
			declares mlx4_core "$parameter" && core+=("$parameter") && known=true
			declares mlx4_ib "$parameter" && ib+=("$parameter") && known=true
			declares mlx4_en "$parameter" && en+=("$parameter") && known=true
		fi
		if wants rust && declares "$RUST_HCA_KO" "$parameter"; then
			rust+=("$parameter")
			known=true
		fi
		$known || fail "the driver has no parameter ${parameter%%=*}"
	done

	if wants c; then
		modprobe mlx4_core "${core[@]}" || fail "cannot load mlx4_core"
		modprobe mlx4_ib "${ib[@]}" || fail "cannot load mlx4_ib"
		! can_do_ethernet || modprobe mlx4_en "${en[@]}" || fail "cannot load mlx4_en"
	fi
	if wants rust; then
		insmod "$RUST_HCA_KO" "${rust[@]}" || fail "cannot load rust_hca.ko"
	fi
}

# Probing one card at a time makes card N the device mlx4_N.
load_mixed_drivers() {
	local -A pci_driver=([rust]=rust_hca [c]=mlx4_core [none]=none)
	local card

	echo 0 >$PCI/drivers_autoprobe
	load_drivers
	for card in "${!ADDRESSES[@]}"; do
		echo "${pci_driver[${DRIVERS[card]}]}" >"$PCI/devices/${ADDRESSES[card]}/driver_override"
		echo "${ADDRESSES[card]}" >$PCI/drivers_probe
	done
	echo 1 >$PCI/drivers_autoprobe
}

check_devices() {
	local card device problem

	for card in "${!ADDRESSES[@]}"; do
		device=$PCI/devices/${ADDRESSES[card]}
		[[ ${DRIVERS[card]} != none && ! -d $device/infiniband && ! -d $device/net ]] || continue
		problem="card $card (${ADDRESSES[card]}) has no InfiniBand device"
		! can_do_ethernet || problem+=" and no network interface"
		! $START_SM || fail "$problem"
		echo "hca-vm: $problem"
	done
}

# find_infiniband_port CARD: sets REPLY to the folder of its first.
find_infiniband_port() {
	for REPLY in "$PCI/devices/${ADDRESSES[$1]}"/infiniband/*/ports/*; do
		[[ ! -e $REPLY || $(<"$REPLY/link_layer") != InfiniBand ]] || return 0
	done
	return 1
}

# Each cabled pair of cards is a subnet of its own.
start_subnet_managers() {
	local card near port guid ports=() deadline=$((SECONDS + ACTIVE_TIMEOUT))

	for ((card = 0; card + 1 < ${#ADDRESSES[@]}; card += 2)); do
		find_infiniband_port $card || continue
		near=$REPLY
		find_infiniband_port $((card + 1)) || continue
		ports+=("$near" "$REPLY")
		guid=$(<"$near/gids/0")
		guid=${guid:20}
		mkdir "/run/opensm$card"
		OSM_TMP_DIR=/run/opensm$card OSM_CACHE_DIR=/run/opensm$card \
			setsid opensm --guid "0x${guid//:/}" --timeout 2000 \
			--log_file "$LAB/opensm$card.log" </dev/null &>/dev/null &
		echo $! >"/run/opensm$card.pid"
		disown
	done
	for port in "${ports[@]}"; do
		until [[ $(<"$port/state") == *ACTIVE ]]; do
			((SECONDS < deadline)) ||
				fail "$port is '$(<"$port/state")', not ACTIVE, after $ACTIVE_TIMEOUT s"
			sleep 0.1
		done
	done
}
