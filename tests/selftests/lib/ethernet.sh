# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2153 # for the files that source this one
# Ethernet between the cards. Card 1's interfaces are in PEER_NAMESPACE, and card 0's in the first.
#
# Probing the cards anew takes seconds, so the cases of a script share one link, and each undoes
# what it has changed. Only after a failure, or for other figures, do the cards start afresh.

ADDRESSES6=(2001:db8::1 2001:db8::2)
# The figures that the cards run with, while the last case has left them fit for the next.
FIT_CARDS=/run/rust_hca-selftests.ethernet-fit
# Exists once a case has used the cards.
USED_CARDS=/run/rust_hca-selftests.ethernet-used
USUAL_FIGURES+=([module]=qsfp [link_ms]=300)

# card_is PROFILE...
card_is() {
	[[ " $* " == *" ${HCA_PROFILE%%,*} "* ]]
}

has_late_firmware() {
	card_is connectx3-late connectx3-pro
}

has_two_ethernet_ports() {
	[[ $(profile_figure port2) == eth ]]
}

is_ours() {
	[[ ${DRIVERS[0]} == rust ]]
}

use_ethernet_cards() {
	require_model_for_all
	require_programs ip ethtool nsenter
	[[ $(profile_figure port1) == eth ]] || skip_all "needs cards with port1=eth"
	trap 'release_interfaces; rm -rf "$SCRATCH"' EXIT
}

# add_ethernet_case DESCRIPTION [KEY=VALUE,...] FUNCTION [ARG...]: both cards have those figures.
add_ethernet_case() {
	if [[ $2 == *=* ]]; then
		add_case "$1" with_link "${@:2}"
	else
		add_case "$1" with_link '' "${@:2}"
	fi
}

with_link() {
	local figures=$1

	if [[ -e $USED_CARDS || $figures ]] && ! { [[ -e $FIT_CARDS ]] && file_is $FIT_CARDS "$figures"; }; then
		restart_cards "$figures"
	fi
	: >$USED_CARDS
	rm -f $FIT_CARDS
	HCA_PROFILE+=${figures:+,$figures}
	PORT=1
	[[ $(profile_figure port1) == eth ]] || PORT=2
	[[ -e $SCRATCH/interfaces ]] || take_interfaces
	# shellcheck source=/dev/null
	source "$SCRATCH/interfaces"
	wait_for_link
	"${@:2}"
	[[ -v CARDS_ARE_SPENT ]] || echo "$figures" >$FIT_CARDS
}

# For a case that cannot undo what it does.
spend_cards() {
	CARDS_ARE_SPENT=1
}

restart_cards() {
	local key usual=() card jobs=()

	for key in port1 port2 steering ptys roce module link_ms; do
		usual+=("$key=$(profile_figure $key)")
	done
	# shellcheck disable=SC2086 # a word for each
	hca-ctl set "${usual[@]}" ${1//,/ }
	stop_sm
	for card in 0 1; do
		rebind_card $card &
		jobs+=($!)
	done
	wait "${jobs[@]}"
	rm -f "$SCRATCH/interfaces"
}

# find_interface CARD PORT: sets REPLY. Only until the interface has left this namespace.
find_interface() {
	local path

	for path in "$PCI/devices/${CARDS[$1]}"/net/*; do
		if [[ -e $path ]] && file_is "$path/type" 1 && file_is "$path/dev_port" $(($2 - 1)); then
			REPLY=${path##*/}
			return 0
		fi
	done
	return 1
}

# Sets INTERFACES, and SECOND_INTERFACES for port 2. Without addresses, they send nothing unasked.
take_interfaces() {
	local card

	INTERFACES=() SECOND_INTERFACES=()
	[[ -e /run/netns/$PEER_NAMESPACE ]] || ip netns add "$PEER_NAMESPACE"
	on_peer sysctl -qe net.ipv6.conf.default.{addr_gen_mode=1,accept_dad=0}
	for card in 0 1; do
		wait_until find_interface $card "$PORT"
		INTERFACES+=("$REPLY")
		if ((PORT == 1)) && has_two_ethernet_ports; then
			wait_until find_interface $card 2
			SECOND_INTERFACES+=("$REPLY")
		fi
	done
	sysctl -qe net.ipv6.conf.{default,"${INTERFACES[0]}"}.{addr_gen_mode=1,accept_dad=0}
	ip_batch 0 "link set ${INTERFACES[1]} netns $PEER_NAMESPACE" \
		${SECOND_INTERFACES[1]+"link set ${SECOND_INTERFACES[1]} netns $PEER_NAMESPACE"} \
		"link set ${INTERFACES[0]} up"
	ip_batch 1 "link set ${INTERFACES[1]} up"
	save_interfaces
}

save_interfaces() {
	echo "INTERFACES=(${INTERFACES[*]}) SECOND_INTERFACES=(${SECOND_INTERFACES[*]})" >"$SCRATCH/interfaces"
}

# The namespace's end would bring the peer's interfaces back too, but only after a while.
release_interfaces() {
	local name

	[[ -e /run/netns/$PEER_NAMESPACE ]] || return 0
	if [[ -e $SCRATCH/interfaces ]]; then
		# shellcheck source=/dev/null
		source "$SCRATCH/interfaces"
		ip link set "${INTERFACES[0]}" down
		for name in "${INTERFACES[1]}" ${SECOND_INTERFACES[1]-}; do
			on_peer ip link set "$name" netns 1
		done
	fi 2>/dev/null
	ip netns delete "$PEER_NAMESPACE"
}

# Quicker than `ip netns exec`, but /sys stays that of the first namespace.
on_peer() {
	nsenter "--net=/run/netns/$PEER_NAMESPACE" "$@"
}

# ip_batch CARD COMMAND...: commands of ip(8), each as one word, in that card's namespace.
ip_batch() {
	local IFS=$'\n' namespace=()

	(($1 == 0)) || namespace=(-n "$PEER_NAMESPACE")
	ip "${namespace[@]}" -batch - <<<"${*:2}"
}

# on_both COMMAND...: the same, on both cards, with @ for the interface and % for 1 or 2.
on_both() {
	local card commands

	for card in 0 1; do
		commands=("${@//@/${INTERFACES[card]}}")
		ip_batch $card "${commands[@]//%/$((card + 1))}"
	done
}

interface_file() {
	echo "$(<"/sys/class/net/${INTERFACES[0]}/$1")"
}

# sysfs has them only on a kernel with RPS.
receive_queues() {
	[[ $(ethtool -x "${INTERFACES[0]}") =~ with\ ([0-9]+)\ RX ]] || fail "ethtool names no receive queues"
	echo "${BASH_REMATCH[1]}"
}

# carrier_is 0|1
carrier_is() {
	file_is "/sys/class/net/${INTERFACES[0]}/carrier" "$1"
}

peer_is_running() {
	[[ $(ip -n "$PEER_NAMESPACE" -brief link show "${INTERFACES[1]}") == *' UP '* ]]
}

# A carrier can be left from before a restart of the port, so this waits for a frame as well.
wait_for_link() {
	wait_until file_is "/sys/class/net/${INTERFACES[0]}/operstate" up
	wait_until peer_is_running
	wait_until passes 1 ff:ff:ff:ff:ff:ff
}

# add_addresses [INTERFACE PEER_INTERFACE]: until the case ends.
# shellcheck disable=SC2120 # the arguments are optional
add_addresses() {
	local card INTERFACES=("${1-${INTERFACES[0]}}" "${2-${INTERFACES[1]}}")

	for card in 0 1; do
		defer ip_batch $card "address flush dev ${INTERFACES[card]}"
	done
	on_both 'address add 192.0.2.%/24 dev @' 'address add 2001:db8::%/64 dev @ nodad'
}

# ip_traffic 4|6 CASE [NUMBER...]
ip_traffic() {
	local -n addresses=ADDRESSES${1#4}

	"$HERE/ip_traffic" "$2" "${addresses[@]}" "${@:3}"
}

# carries_ip [BYTES]: TCP, and UDP up to several fragments, over IPv4 and IPv6.
# shellcheck disable=SC2120 # the argument is optional
carries_ip() {
	local version

	for version in 4 6; do
		ip_traffic $version tcp "${1-200000}"
		ip_traffic $version udp 1 1 1400 1400 5000 5000
	done
}

# start_stream: a checked TCP connection, busy in both directions. Sets STREAM.
start_stream() {
	: >"$SCRATCH/program"
	background "$HERE/ip_traffic" tcp_until_cued "${ADDRESSES[@]}" >>"$SCRATCH/program"
	STREAM=$JOB
	wait_until eval "has_printed flowing || has_exited $STREAM"
	has_printed flowing
}

# The same connection must carry some more.
finish_stream() {
	kill -s USR1 "$STREAM"
	wait "$STREAM"
}

# frames CASE [NUMBER...]
frames() {
	"$HERE/frames" "$1" "${INTERFACES[@]}" "${@:2}"
}

# passes DIGITS ADDRESS[/VLAN]...: whether a frame to each arrives that many times.
passes() {
	local target numbers=() arrived

	for target in "${@:2}"; do
		[[ $target == */* ]] || target+=/0
		target=${target//:/}
		numbers+=("0x${target%/*}" "${target#*/}")
	done
	arrived=$(frames "${PROBE-probe}" "${numbers[@]}") || fail "the interface receives nothing"
	[[ $arrived == "$1" ]] || { echo "arrivals: $arrived, not $1"; false; }
}

# set_features FEATURE on|off...: on card 0, until the case ends.
set_features() {
	local undone=("${@/#on/was_on}")

	undone=("${undone[@]/#off/on}")
	defer ethtool -K "${INTERFACES[0]}" "${undone[@]/#was_on/off}"
	ethtool -K "${INTERFACES[0]}" "$@"
	wait_for_link
}

# statistic NAME: from ethtool -S, on card 0.
statistic() {
	[[ $(ethtool -S "${INTERFACES[0]}") =~ \ $1:\ ([0-9]+) ]] || fail "there is no statistic $1"
	echo "${BASH_REMATCH[1]}"
}

# statistic_is NAME OPERATOR VALUE: drivers poll the card's counters, so wait until this holds.
statistic_is() {
	test "$(statistic "$1")" "$2" "$3"
}

# model_count_is NAME OPERATOR VALUE
model_count_is() {
	test "$(hca-ctl count "$1" --card 0)" "$2" "$3"
}

# pull_cable [PORT]
# shellcheck disable=SC2120 # the argument is optional
pull_cable() {
	inject link-down --port "${1-$PORT}"
}

replace_cable() {
	hca-ctl inject link-up
}

holdings() {
	hca-ctl count objects.{qp,cq,eq,mpt,mtt_entries} --card 0
}

holdings_are() {
	[[ $(holdings) == "$1" ]]
}

has_restarted() {
	[[ $(hca-ctl count resets commands.INIT_PORT --card 0) =~ ^[1-9][0-9]*\ [1-9] ]]
}

crash_card() {
	reset_stats
	inject catastrophic
	wait_until has_restarted
}
