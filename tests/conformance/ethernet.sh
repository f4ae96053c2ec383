# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The work that both drivers are recorded on when the cards have Ethernet ports.

# shellcheck source=tests/selftests/lib/model.sh
source "$HERE/lib/model.sh"
# shellcheck source=tests/selftests/lib/faults.sh
source "$HERE/lib/faults.sh"
# shellcheck source=tests/selftests/lib/peers.sh
source "$HERE/lib/peers.sh"
# shellcheck source=tests/selftests/lib/roce.sh
source "$HERE/lib/roce.sh"

GROUP=01:00:5e:90:10:01
OTHER=00:00:5e:00:53:01

# Lines for the recording. Of the statistics, only the names are compared.
describe_interface() {
	local option

	for option in k S c g l; do
		ethtool -$option "${INTERFACES[0]}" | awk -v option=$option '
			/^(Pre-set|Current)/ { section = $1 " "; next }
			NR > 1 && NF { if (option == "S") NF = 1; $1 = $1; print "0 shows ethtool -" option, section $0 }'
	done
}

# Short inline, long inline and gathered frames, with and without checksums, and segmentation.
send_every_shape() {
	# A retransmission on a busy host would put SACK blocks into the headers that are compared.
	set_file /proc/sys/net/ipv4/tcp_sack 0
	ip_traffic 4 udp 1 1 40 40 1000 1000 3000 3000
	ip_traffic 4 tcp 300000
}

change_filters() {
	local name=${INTERFACES[0]} mode

	ip maddress add $GROUP dev "$name"
	wait_until passes 1 $GROUP
	ip maddress del $GROUP dev "$name"
	wait_until passes 0 $GROUP
	for mode in allmulticast promisc; do
		ip link set "$name" $mode on
		wait_until passes 1 $GROUP
		ip link set "$name" $mode off
		wait_until passes 0 $GROUP
	done
	bridge fdb add $OTHER dev "$name" self
	wait_until passes 1 $OTHER
	bridge fdb del $OTHER dev "$name" self
	wait_until passes 0 $OTHER
}

# change ARGUMENT...: of ethtool, with the interface after the first.
change() {
	ethtool "$1" "${INTERFACES[0]}" "${@:2}"
	wait_for_link
}

change_settings() {
	local mtu

	change -A rx off
	change -K rxvlan off
	change -G rx 512 tx 512
	change -m
	# Between them, these give each driver receive descriptors of every size, full and padded.
	for mtu in 3000 5000 9000; do
		ip link set "${INTERFACES[0]}" mtu $mtu
		wait_for_link
	done
	has_late_firmware || return 0
	# On older firmware, mlx4_en clears five results in a buffer for three.
	mark ethernet/self-test
	change -t offline
	mark ethernet/settings
	change -X hfunc xor
	change -K rx-all on
	change -s wol g
	change -s wol d
	change -p 1
	change -s speed 10000 autoneg off
	hwstamp_ctl -i "${INTERFACES[0]}" -t 1 -r 1
	wait_for_link
	ethtool -K "${INTERFACES[0]}" loopback on
	# The C driver's contexts show the change only when it next makes its queues.
	ethtool -G "${INTERFACES[0]}" rx 1024 tx 1024
	ethtool -G "${INTERFACES[0]}" rx 512 tx 512
	PROBE=probe_own_port passes 0 $OTHER
}

# open_port INTERFACE PEER_INTERFACE: until the driver has polled the port's counters.
open_port() {
	local INTERFACES=("$@")

	on_both 'link set @ up'
	wait_for_link
	wait_until statistic_is rx_packets_phy -gt 0
}

# use_roce VERSION VLAN: each kind of QP, and the connection manager's packets.
use_roce() {
	local name

	if (($2)); then
		defer ip_batch 0 'link delete near' 'link delete far'
		ip_batch 0 "link add link ${INTERFACES[0]} name near up type vlan id $2" \
			"link add link ${INTERFACES[1]} name far up type vlan id $2"
		INTERFACES=(near far)
	fi
	address_untagged
	use_version "$1"
	rping_validates 0
	rping_validates 1
	(($2 == 0)) || return 0
	for name in uc_send ud_drops_a_wrong_qkey; do
		run_program transports $name
	done
	run_program shared_queues xrc_reaches_each_srq_of_its_domain
	kernel_datagrams "$1" 0
	! has_late_firmware || run_consumer roce_multicast_loopback
	port_counter 0 port_xmit_data
}

record_roce() {
	local version name

	insmod "$HERE/$(uname -r)/hca_consumer.ko"
	# An MTU for which both drivers have receive descriptors of one size.
	raise_roce_ports 1 9000
	for version in "${VERSIONS[@]}"; do
		(run_case "use_roce $version 0")
		(run_case "use_roce $version 100")
	done
	rmmod hca_consumer
	for name in "${INTERFACES[@]}"; do
		ip link set "$name" down mtu 1500
	done
}

record_ethernet() {
	local description PORT=1

	load_modules 8021q
	hca-ctl record start
	mark ethernet/probe
	if [[ $1 == c ]]; then
		modprobe mlx4_core "${COMMON_PARAMETERS[@]}"
		modprobe --all mlx4_en mlx4_ib
	else
		insert_rust_hca "${COMMON_PARAMETERS[@]}"
	fi
	mark ethernet/roce
	record_roce
	mark ethernet/open
	take_interfaces
	open_port "${INTERFACES[@]}"
	open_port "${SECOND_INTERFACES[@]}"
	description=$(describe_interface)
	# Adaptive moderation follows the load.
	ethtool -C "${INTERFACES[0]}" adaptive-rx off rx-usecs 16 rx-frames 44

	mark ethernet/traffic
	on_both 'address add 192.0.2.%/24 dev @'
	send_every_shape
	mark ethernet/vlan
	on_both 'address flush dev @' 'link add link @ name vlan100 up type vlan id 100' \
		'address add 192.0.2.%/24 dev vlan100'
	send_every_shape
	on_both 'link delete vlan100'
	mark ethernet/filters
	change_filters
	mark ethernet/settings
	change_settings

	mark ethernet/unload
	release_interfaces
	if [[ $1 == c ]]; then
		rmmod mlx4_ib mlx4_en mlx4_core
	else
		rmmod rust_hca
	fi
	# Card 1 does a part of the same.
	# shellcheck disable=SC2153 # set by record
	{ hca-ctl record stop | grep '^0 ' && echo "$description"; } >"$FOLDER/$1"
}
