# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the files that source this one
# IP over InfiniBand between the cards. Card 1's interface has a network namespace
# of its own, or the kernel would deliver through the loopback interface.

PEER_NAMESPACE=rust_hca-peer
ADDRESSES=(192.0.2.1 192.0.2.2)

# on_card CARD COMMAND...
on_card() {
	if (($1 == 0)); then
		"${@:2}"
	else
		ip netns exec $PEER_NAMESPACE "${@:2}"
	fi
}

# Only until the interface has left this namespace.
port_1_interface() {
	local path

	for path in "$PCI/devices/${CARDS[$1]}"/net/*; do
		if [[ $(<"$path/dev_port") == 0 && ! -e $path/parent ]]; then
			echo "${path##*/}"
			return
		fi
	done
	fail "card $1 has no IPoIB interface"
}

# Loads IPoIB until the case ends, and sets INTERFACES.
load_ipoib() {
	modprobe ib_ipoib
	defer rmmod ib_ipoib
	INTERFACES=("$(port_1_interface 0)" "$(port_1_interface 1)")
}

has_no_ipoib_connection() {
	[[ ! $(rdma resource show qp type RC) =~ ib_ipoib ]]
}

# IPoIB frees a connection in a work item, for which it does not wait before it destroys its CQs.
close_ipoib_connections() {
	local card

	for card in 0 1; do
		on_card $card ip link set "${INTERFACES[card]}" down
	done
	wait_until has_no_ipoib_connection
}

# start_ipoib datagram|connected [P_KEY]
start_ipoib() {
	local mode=$1 pkey=${2-} card mtu=2044

	[[ $mode == datagram ]] || mtu=65520
	load_ipoib
	ip netns add $PEER_NAMESPACE
	defer ip netns delete $PEER_NAMESPACE
	[[ $mode == datagram ]] || defer close_ipoib_connections
	for card in 0 1; do
		if [[ $pkey ]]; then
			ip link set "${INTERFACES[card]}" up
			ip link add link "${INTERFACES[card]}" name child$card type ipoib pkey "$pkey"
			INTERFACES[card]=child$card
		fi
		ip link set "${INTERFACES[card]}" type ipoib mode "$mode"
	done
	ip link set "${INTERFACES[1]}" netns $PEER_NAMESPACE
	for card in 0 1; do
		on_card $card ip address add "${ADDRESSES[card]}/24" dev "${INTERFACES[card]}"
		on_card $card ip link set "${INTERFACES[card]}" mtu $mtu up
	done
	wait_until ping -q -c 1 -W 1 "${ADDRESSES[1]}"
}

# For users that live in the first network namespace, as NVMe does. Each interface must
# then answer only for its own address, and accept packets from the other's.
connect_in_one_namespace() {
	local card

	load_ipoib
	for card in 0 1; do
		sysctl -q "net.ipv4.conf.${INTERFACES[card]}".{accept_local=1,arp_ignore=1,rp_filter=0}
		ip address add "${ADDRESSES[card]}/24" dev "${INTERFACES[card]}"
		ip link set "${INTERFACES[card]}" up
	done
	for card in 0 1; do
		wait_until file_is "/sys/class/net/${INTERFACES[card]}/carrier" 1
	done
}

port_1_interface_exists() {
	(port_1_interface 0) &>/dev/null
}

# raise_new_interface MODE: the first card's interface is new after a recovery.
raise_new_interface() {
	wait_until port_1_interface_exists
	INTERFACES[0]=$(port_1_interface 0)
	ip link set "${INTERFACES[0]}" type ipoib mode "$1"
	sysctl -q "net.ipv4.conf.${INTERFACES[0]}".{accept_local=1,arp_ignore=1,rp_filter=0}
	ip address add "${ADDRESSES[0]}/24" dev "${INTERFACES[0]}"
	ip link set "${INTERFACES[0]}" up
	wait_until file_is "/sys/class/net/${INTERFACES[0]}/carrier" 1
}

# Sets ON_SERVER and ON_CLIENT to command prefixes, and SERVER_ADDRESS, for a client on CARD.
choose_client() {
	ON_SERVER=() ON_CLIENT=()
	if [[ ! -v IN_ONE_NAMESPACE ]]; then
		(($1 == 1)) || ON_SERVER=(ip netns exec "$PEER_NAMESPACE")
		(($1 == 0)) || ON_CLIENT=(ip netns exec "$PEER_NAMESPACE")
	fi
	SERVER_ADDRESS=${ADDRESSES[1 - $1]} CLIENT_ADDRESS=${ADDRESSES[$1]}
}

# port_counter CARD NAME [PORT]
port_counter() {
	read_port "$1" "${3:-1}" "counters/$2"
	echo "$REPLY"
}

# wait_for_traffic CARD: until another megabyte has reached it.
wait_for_traffic() {
	local goal=$(($(port_counter "$1" port_rcv_data) + (1 << 20 >> 2)))

	wait_until eval "((\$(port_counter $1 port_rcv_data) > $goal))"
}

# crosses_the_cable BYTES COMMAND...: each card receives at least that much meanwhile.
crosses_the_cable() {
	local card before=()

	for card in 0 1; do
		before+=("$(port_counter $card port_rcv_data)")
	done
	"${@:2}"
	for card in 0 1; do
		expect "bytes into card $card" $((($(port_counter $card port_rcv_data) - before[card]) * 4)) -ge "$1"
	done
}
