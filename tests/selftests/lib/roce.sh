# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2153 # for the files that source this one
# RoCE between the cards. Both interfaces stay in the first namespace, where alone mlx4_ib sees them.

# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"
# shellcheck source=tests/selftests/lib/rdma_cm.sh
source "$HERE/lib/rdma_cm.sh"

mapfile -t VERSIONS < <(seq "$(profile_figure roce)")

use_roce_cards() {
	use_ethernet_cards
	require_programs rdma rping
	(($(profile_figure roce))) || skip_all "needs cards with RoCE"
	[[ -e /run/netns/$PEER_NAMESPACE ]] || ip netns add "$PEER_NAMESPACE"
	# It adds VLAN 0 to every interface.
	load_modules 8021q
	# The next script needs the peer's interface in its namespace, and the usual MTU.
	rm -f "$FIT_CARDS"
}

# add_roce_case DESCRIPTION COMMAND...: it finds both ports active, without addresses.
add_roce_case() {
	add_case "$1" with_roce "${@:2}"
}

with_roce() {
	[[ ! -e $USED_CARDS || -e $SCRATCH/fit ]] || restart_cards ''
	: >"$USED_CARDS"
	rm -f "$SCRATCH/fit"
	raise_roce_ports 1
	"$@"
	[[ -v CARDS_ARE_SPENT ]] || : >"$SCRATCH/fit"
}

# raise_roce_ports PORT [MTU]: sets INTERFACES. The usual MTU is one for packets of 4096 bytes.
raise_roce_ports() {
	local card

	PORT=$1 INTERFACES=()
	for card in 0 1; do
		wait_until find_interface $card "$PORT"
		INTERFACES+=("$REPLY")
		! file_is "/sys/class/net/$REPLY/operstate" up || continue
		sysctl -qe net.ipv6.conf."$REPLY".{addr_gen_mode=1,accept_dad=0}
		ip link set "$REPLY" mtu "${2-4200}" up
	done
	for card in 0 1; do
		wait_until file_is "/sys/class/net/${INTERFACES[card]}/operstate" up
	done
}

# find_gid CARD ADDRESS VERSION: sets REPLY to its index. ADDRESS is IPv4, or the end of a GID.
find_gid() {
	local end=$2 port index

	# shellcheck disable=SC2086 # its four numbers
	[[ $2 != *.* ]] || printf -v end 'ffff:%02x%02x:%02x%02x' ${2//./ }
	find_device "$1"
	port=/sys/class/infiniband/${DEVICES[$1]}/ports/$PORT
	for index in {0..11}; do
		if file_is "$port/gids/$index" "*$end" && file_is "$port/gid_attrs/types/$index" "*v$3"; then
			REPLY=$index
			return 0
		fi
	done 2>/dev/null
	return 1
}

wait_for_gids() {
	local card

	for card in 0 1; do
		! has_ib_device $card || wait_until find_gid $card "${ADDRESSES[card]}" "${VERSIONS[-1]}"
	done
}

# Until the case ends. An address is local only for what arrives on its own interface, and is
# otherwise reached through the other one, so that the way leads over the cable.
address_untagged() {
	local card own name

	IN_ONE_NAMESPACE=1
	set_file /proc/sys/net/ipv4/ip_nonlocal_bind 1
	for card in 0 1; do
		own=${ADDRESSES[card]} name=${INTERFACES[card]}
		sysctl -q "net.ipv4.conf.$name".{accept_local=1,arp_ignore=1,rp_filter=0}
		defer ip_batch 0 "rule delete table 10$card" "route flush table 10$card" "address flush dev $name"
		ip_batch 0 "address add $own/24 dev $name noprefixroute" \
			"route add ${ADDRESSES[1 - card]} dev $name src $own" "route delete table local $own" \
			"route add table 10$card local $own dev $name" "rule add iif $name table 10$card"
	done
	wait_for_gids
}

# Until the case ends: VLAN 100 has the addresses, and the peer's end is in its namespace.
address_vlan() {
	defer ip_batch 1 "link delete far100"
	defer ip link delete near100
	ip_batch 0 "link add link ${INTERFACES[0]} name near100 type vlan id 100" \
		"link add link ${INTERFACES[1]} name far100 netns $PEER_NAMESPACE type vlan id 100"
	# The Ethernet tests turn link-local addresses off, and then IPv6 fails here under both drivers.
	ip_batch 0 "link set near100 "{"addrgenmode eui64",up}
	ip_batch 1 "link set far100 "{"addrgenmode eui64",up}
	add_addresses near100 far100
	wait_for_gids
	wait_until find_gid 1 0000:0002 "${VERSIONS[-1]}"
}

# use_version 1|2: for the connection manager and the test programs, until the case ends.
use_version() {
	local -A names=([1]='IB/RoCE v1' [2]='RoCE v2')
	local card folder

	export HCA_ROCE_VERSION=$1
	(($1 != VERSIONS[-1])) || return 0
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
	for card in 0 1; do
		folder=/sys/kernel/config/rdma_cm/$(ib_device $card)
		mkdir "$folder"
		defer rmdir "$folder"
		set_file "$folder/ports/$PORT/default_roce_mode" "${names[$1]}"
	done
}

reset_both_stats() {
	hca-ctl stats --reset >/dev/null
}

# expect_roce VERSION TAGGED: the cards have taken packets of that kind since reset_both_stats.
expect_roce() {
	local received v2 tagged bad

	read -r received v2 tagged bad < <(hca-ctl count roce.{received,version_2,tagged,bad_crc})
	expect "RoCE packets" "$received" -gt 0
	expect "of version 2, tagged, and with a bad CRC" "$((v2 > 0)) $((tagged > 0)) $bad" = "$(($1 - 1)) $2 0"
}

# The entries in use of card 0's MAC, VLAN and GID tables.
table_entries() {
	hca-ctl count "port$PORT".{macs,vlans,gids} --card 0
}

tables_are() {
	[[ $(table_entries) == "$1" ]]
}

is_flowing() {
	local goal=$(($(hca-ctl count roce.received --card 0) + 100))

	wait_until model_count_is roce.received -gt $goal
}

# start_pinging: checked reads and writes from card 0, without end. Sets PINGER.
start_pinging() {
	choose_client 0
	start_server server_listens "${ON_SERVER[@]}" rping -s -V -a "$SERVER_ADDRESS"
	background "${ON_CLIENT[@]}" rping -c -V -a "$SERVER_ADDRESS" &>"$SCRATCH/client"
	PINGER=$JOB
	is_flowing
}

stop_pinging() {
	kill "$PINGER" "$SERVER" 2>/dev/null || true
	wait_until has_exited "$PINGER"
	wait_until has_exited "$SERVER"
	expect_no_match "rping" "$(cat "$SCRATCH"/{client,server})" 'mismatch'
}

# in_version VERSION COMMAND...
in_version() {
	address_untagged
	use_version "$1"
	reset_both_stats
	"${@:2}"
	expect_roce "$1" 0
}

# for_each_client COMMAND [ARG...]: the client's card is its first argument.
for_each_client() {
	local card

	for card in $(client_cards); do
		"$1" "$card" "${@:2}"
	done
}

# consumer_in_version VERSION CASE [NUMBER]: its first numbers are the indices of the two GIDs.
consumer_in_version() {
	local near

	find_gid 0 "${ADDRESSES[0]}" "$1"
	near=$REPLY
	find_gid 1 "${ADDRESSES[1]}" "$1"
	run_consumer "$2" "$near" "$REPLY" "${@:3}"
}

# kernel_datagrams VERSION VLAN
kernel_datagrams() {
	consumer_in_version "$1" roce_datagrams "$2"
}
