# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2153 # shared with record, and the libraries
# The work that both drivers are recorded on under device-managed steering.

# shellcheck source=tests/selftests/lib/steering.sh
source "$HERE/lib/steering.sh"

# load_steering DRIVER VALUE
load_steering() {
	local COMMON_PARAMETERS=("${COMMON_PARAMETERS[@]}" "log_num_mgm_entry_size=$2")

	load_driver "$1"
	[[ $1 != c ]] || modprobe mlx4_en
}

unload_steering() {
	[[ $1 != c ]] || rmmod mlx4_en
	unload_driver "$1"
}

add_ethtool_rules() {
	local rule

	for rule in 'tcp4 src-ip 192.0.2.2 dst-ip 192.0.2.1 src-port 1 dst-port 2 action 1' \
		'udp4 dst-ip 233.252.0.1 vlan 100 m 0xf000 action -1' "ip4 src-ip 192.0.2.2 dst-mac $OTHER action 0" \
		"ether dst $OTHER proto 0x88b5 action 0"; do
		# shellcheck disable=SC2086 # its words
		ethtool -N "${INTERFACES[0]}" flow-type $rule loc 5
	done
	ethtool -N "${INTERFACES[0]}" delete 5
}

use_raw_packets() {
	local work

	for work in 'raw_packets frames_cross_in_both_directions' 'flows '{each_field_counts,default_rules_take_the_rest} \
		'flows '{lower_priority_wins_and_equals_share,sniffer_sees_both_directions,dont_trap_takes_copies} \
		'work_queues '{frames_follow_toeplitz,queue_changes_state_under_its_rule,queue_can_keep_the_fcs}; do
		setarch --addr-no-randomize "$HERE/${work% *}" "${work#* }" "${INTERFACES[@]}" </dev/null
	done
}

use_a_tunnel() {
	local card ADDRESSES=(198.51.100.{1,2})

	for card in 0 1; do
		ip_batch $card "link add tunnel up type vxlan id 42 dstport 8472 remote 192.0.2.$((2 - card))" \
			"address add ${ADDRESSES[card]}/24 dev tunnel"
	done
	wait_until model_count_is steering.vxlan_port -eq 8472
	send_every_shape
	on_both 'link delete tunnel'
	wait_until model_count_is port1.vxlan -eq 0
}

set_traffic_classes() {
	local name=${INTERFACES[0]} rate

	dcb ets set dev "$name" prio-tc all:0 3:1 7:7 tc-tsa all:ets 6:strict 7:strict tc-bw all:0 0:70 1:30
	dcb maxrate set dev "$name" tc-maxrate all:0 0:150000bps 1:30000000bps
	dcb pfc set dev "$name" prio-pfc all:off 3:on
	"$HERE/congestion" set "${INTERFACES[@]}"
	for rate in 100 5000 0; do
		echo $rate >"/sys/class/net/$name/queues/tx-0/tx_maxrate"
	done
	tc qdisc add dev "$name" root mqprio num_tc 8 map 0 1 2 3 4 5 6 7 hw 1
	wait_for_link
}

steer_frames() {
	local PORT=1

	mark ethernet/managed
	load_steering "$1" -1
	take_interfaces
	open_port "${INTERFACES[@]}"
	open_port "${SECOND_INTERFACES[@]}"
	ethtool -C "${INTERFACES[0]}" adaptive-rx off rx-usecs 16 rx-frames 44
	change_filters
	mark ethernet/rules
	add_ethtool_rules
	mark ethernet/raw
	use_raw_packets
	mark ethernet/vxlan
	on_both 'address add 192.0.2.%/24 dev @'
	send_every_shape
	use_a_tunnel
	mark ethernet/rfs
	accelerate_flows
	on_link flow_queues follow_their_reader 6
	mark ethernet/dcb
	set_traffic_classes
	mark ethernet/unload
	release_interfaces
	unload_steering "$1"
}

steer_infiniband() {
	hca-ctl set port1=ib port2=ib
	defer hca-ctl set port1=eth port2=eth
	mark ethernet/static-infiniband
	load_steering "$1" -7
	start_sm 0 1 --sweep 0
	run_program multicast members_receive_until_they_leave
	(run_case exchange_ip)
	stop_sm
	unload_steering "$1"
}

change_port_types() {
	local type

	hca-ctl set port1=ib port2=vpi
	defer hca-ctl set port1=eth port2=eth
	mark ethernet/port-types
	load_steering "$1" -7
	for type in eth ib auto; do
		echo $type >"$PCI/devices/${CARDS[0]}/mlx4_port2"
		wait_until has_ib_device 0
	done
	reset_stats
	wait_until model_count_is commands.SENSE_PORT -gt 1
	unload_steering "$1"
}

# The other recordings have all else that InfiniBand takes.
record_steering() {
	load_modules 8021q vxlan sch_mqprio
	hca-ctl record start
	steer_frames "$1"
	hca-ctl record stop | grep '^0 ' >"$FOLDER/$1"
	hca-ctl record start
	steer_infiniband "$1"
	hca-ctl record stop | grep -E '^0 (mark|command (INIT_HCA|\w*FLOW_STEERING\w*)) ' >>"$FOLDER/$1"
	hca-ctl record start
	(run_case "change_port_types $1")
	hca-ctl record stop | grep -E '^0 (mark|command (SENSE|SET|INIT|CLOSE)_PORT) ' >>"$FOLDER/$1"
}
