#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What ethtool shows and sets on an Ethernet port, and its PTP clock.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/ethernet.sh
source "$HERE/lib/ethernet.sh"

OWN=00:02:c9:a0:00:11
BROADCAST=ff:ff:ff:ff:ff:ff

# tool OPTION [ARGUMENT...]: on card 0.
tool() {
	ethtool "$1" "${INTERFACES[0]}" "${@:2}"
}

# shows OPTION REGEX...: with white space squeezed, and all on one line.
shows() {
	local text pattern

	text=$(ethtool ${1:+"$1"} "${INTERFACES[0]}" | tr -s ' \t\n' ' ')
	for pattern in "${@:2}"; do
		[[ $text =~ $pattern ]] || fail "ethtool $1: nothing matches '$pattern' in: $text"
	done
}

speed_is() {
	file_is "/sys/class/net/${INTERFACES[0]}/speed" "$1" 2>/dev/null
}

sets_link_modes() {
	shows '' 'Supported link modes:.* 10000baseKR/Full.* 40000baseCR4/Full.*Supported pause' \
		'partner advertised link modes:.* 40000baseCR4/Full' 'Speed: 40000Mb/s' 'Auto-negotiation: on'
	expect_failure tool -s speed 25000 autoneg off
	expect_failure tool -s speed 10000 duplex half autoneg off
	speed_is 40000
	spend_cards
	tool -s speed 10000 autoneg off
	wait_until speed_is 10000
	tool -s autoneg on advertise 0x20000 # 1000baseKX
	wait_until speed_is 1000
	wait_for_link
	add_addresses
	carries_ip
}

has_a_fixed_link() {
	local speed=40000

	! card_is connectx connectx2 || speed=10000
	reset_stats
	shows '' "Speed: ${speed}Mb/s" 'Duplex: Full' 'Auto-negotiation: off' 'Link detected: yes'
	expect_failure tool -s speed 1000 autoneg off
	expect_stat commands.ACCESS_REG -eq 0
}

# The short send ring fills, and goes round many times.
resizes_rings() {
	local sizes

	shows -g 'maximums: RX: 8192 .*TX: 8192 .*Current.* RX: 1024 .*TX: 1024'
	expect_failure tool -G rx 16384
	defer tool -G rx 1024 tx 1024
	add_addresses
	for sizes in '256 64' '8192 8192'; do
		tool -G rx "${sizes% *}" tx "${sizes#* }"
		shows -g "Current.* RX: ${sizes% *} .*TX: ${sizes#* } "
		wait_for_link
		carries_ip 1000000
	done
}

send_queues() {
	local queues=("/sys/class/net/${INTERFACES[0]}"/queues/tx-*)

	echo ${#queues[@]}
}

sets_channels() {
	local receive send count

	receive=$(receive_queues) send=$(send_queues)
	expect_failure tool -L rx 1000
	defer tool -L rx "$receive" tx "$send"
	add_addresses
	for count in 1 2; do
		tool -L rx $count tx $count
		shows -l "Current.* RX: $count TX: $count "
		expect "queues" "$(receive_queues) $(send_queues)" = "$count $count"
		wait_for_link
		carries_ip
	done
}

# Only a lower limit holds on a busy host.
moderates_interrupts() {
	local time

	shows -c 'Adaptive RX: on'
	expect_failure tool -C rx-usecs 70000
	add_addresses
	ip_traffic 4 udp 1 1
	spend_cards
	tool -C adaptive-rx off rx-usecs 60000 rx-frames 1000 tx-usecs 30 tx-frames 7
	shows -c 'Adaptive RX: off' ' rx-usecs: 60000 rx-frames: 1000 ' ' tx-usecs: 30 tx-frames: 7 '
	time=$(on_peer ping -c 1 -W "$PATIENCE" "${ADDRESSES[0]}" | sed -n 's/.*time=\([0-9]*\).*/\1/p')
	expect "milliseconds for a ping" "$time" -ge 55
	tool -C adaptive-rx on rx-usecs 16 rx-frames 44 tx-usecs 16 tx-frames 16
	unset CARDS_ARE_SPENT
}

# hashes CASE QUEUES: by the key that ethtool shows.
hashes() {
	local key by_udp_ports=0

	! has_late_firmware || by_udp_ports=${UDP_RSS-1}
	key=$(tool -x | grep -E '^([0-9a-f]{2}:){39}')
	# shellcheck disable=SC2086 # a word for each byte
	"$HERE/frame_hashes" "$1" "${INTERFACES[@]}" "$2" "$by_udp_ports" 0x${key//:/ 0x}
}

spreads_flows() {
	local key queues

	queues=$(receive_queues)
	shows -x 'toeplitz: on'
	hashes follow_toeplitz "$queues"
	printf -v key ':%02x' {11..245..6}
	tool -X hkey "${key#:}"
	shows -x "key: ${key#:} "
	wait_for_link
	hashes follow_toeplitz "$queues"

	# The card has no indirection table.
	expect_failure tool -X weight 0 1
	defer tool -X default
	tool -X equal 2
	! is_ours || expect_failure tool -L rx 1
	tool -X equal 1
	wait_for_link
	hashes follow_toeplitz 1
}

hashes_by_xor() {
	if ! has_late_firmware; then
		expect_failure tool -X hfunc xor
		return
	fi
	defer tool -X hfunc toeplitz
	tool -X hfunc xor
	shows -x 'toeplitz: off xor: on'
	wait_for_link
	hashes spread_otherwise "$(receive_queues)"
}

flow_control_is() {
	expect "pause and priorities, for sending and receiving" \
		"$(hca-ctl count port1.{tx_pause,rx_pause,pfctx,pfcrx} --card 0)" = "$*"
}

sets_pause() {
	shows -a 'RX: on TX: on'
	flow_control_is 1 1 0 0
	expect_failure tool -A autoneg on
	defer tool -A rx on tx on
	tool -A rx off
	shows -a 'RX: off TX: on'
	flow_control_is 1 0 0 0
	tool -A rx on tx off
	flow_control_is 0 1 0 0
}

# reload_driver [PARAMETER...]
reload_driver() {
	if is_ours; then
		rmmod rust_hca
		insert_rust_hca "$@"
	else
		rmmod mlx4_en
		modprobe mlx4_en "$@"
	fi
}

obeys_parameters() {
	spend_cards
	release_interfaces
	defer reload_driver
	reload_driver pfctx=0x08 pfcrx=24 udp_rss=0 inline_thold=60
	take_interfaces
	wait_for_link
	flow_control_is 0 0 8 24
	(($(receive_queues) == 1)) || UDP_RSS=0 hashes follow_toeplitz "$(receive_queues)"
	add_addresses
	ip_traffic 4 udp 1 1
	reset_stats
	# Frames of 43 to 60 bytes, and then up to 104. An answer to ARP may come between them.
	ip_traffic 4 udp 1 62
	expect_stat ethernet.inline -ge 18
	expect_stat ethernet.inline -le 20
}

# read_statistics ARRAY
# shellcheck disable=SC2034 # a reference
read_statistics() {
	local -n values=$1
	local name value

	while read -r name value; do
		values["${name%:}"]=$value
	done < <(tool -S)
}

has_gained() {
	local name

	read_statistics after
	for name in "${!gains[@]}"; do
		((after[$name] - before[$name] >= gains[$name])) || { echo "$name: ${after[$name]}"; return 1; }
	done
}

counts_frames() {
	local -A before after gains=([rx_packets]=50 [rx_bytes]=50000 [rx0_packets]=50 [rx_packets_phy]=50
		[rx_bytes_phy]=50200 [rx_novlan_packets]=50 [tx_packets]=3 [tx_packets_phy]=3
		[rx_broadcast_packets]=2 [rx_multicast_packets]=1 [tx_broadcast_packets]=1)

	read_statistics before
	frames burst 50 1000
	passes 110 $BROADCAST $BROADCAST 01:00:5e:90:10:01
	add_addresses
	ip_traffic 4 udp 1 3
	wait_until has_gained
	expect "packets" "${after[rx_packets]}" -lt $((before[rx_packets] + 100))
	expect "errors" "${after[rx_errors]} ${after[tx_errors]}" = "0 0"
	expect "packets in sysfs" "$(interface_file statistics/rx_packets)" -ge $((before[rx_packets] + 50))
}

tests_itself() {
	local result

	reset_stats
	expect_match "the result" "$(tool -t offline)" 'result is PASS'
	if has_late_firmware; then
		expect_stat commands.HW_HEALTH_CHECK -eq 1
		expect_stat ethernet.looped -eq 1
	fi
	wait_for_link
	pull_cable
	wait_until carrier_is 0
	result=$(tool -t online) || true
	expect_match "the result without a cable" "$result" '^Link Test\s+1'
}

# reads_the_cable PART
reads_the_cable() {
	shows -m "Vendor name : hca-model .*Vendor PN : $1 "
	if [[ $1 == QSFP* ]]; then
		expect_match "page 2" "$(tool -m raw on offset 384 length 9)" '^user page$'
	fi
	pull_cable
	expect_failure tool -m
}

blinks() {
	if ! has_late_firmware; then
		expect_failure tool -p 1
		return
	fi
	background ethtool -p "${INTERFACES[0]}"
	wait_until model_count_is port1.beacon -gt 0
	kill "$JOB"
	wait_until model_count_is port1.beacon -eq 0
}

wakes_on_lan() {
	if ! card_is connectx3-pro; then
		expect_failure tool -s wol g
		return
	fi
	shows '' 'Supports Wake-on: g Wake-on: d'
	expect_failure tool -s wol u
	tool -s wol g
	shows '' 'Wake-on: g Wake-on: g'
	expect "ports that wake" "$(hca-ctl count port{1,2}.wol --card 0)" = "1 0"
	tool -s wol d
	expect_stat port1.wol -eq 0
}

loops_frames_back() {
	defer tool -K loopback off
	tool -K loopback on
	reset_stats
	PROBE=probe_own_port passes 10 $OWN 00:00:5e:00:53:01
	# The source check keeps multicast out, where the driver cannot turn it off.
	! card_is connectx3-pro || PROBE=probe_own_port passes 1 $BROADCAST
	expect_stat ethernet.sent -eq 0
}

keeps_the_fcs() {
	defer tool -K rx-fcs off
	tool -K rx-fcs on
	wait_until file_is "/sys/class/net/${INTERFACES[0]}/operstate" up
	wait_until peer_is_running
	wait_until model_count_is port1.link -eq 1
	frames keeps_fcs
}

stop_stamping() {
	hwstamp_ctl -i "${INTERFACES[0]}" -t 0 -r 0
	on_peer hwstamp_ctl -i "${INTERFACES[1]}" -t 0 -r 0
}

# A stamp takes the place of a stripped tag in a completion.
stamps_frames() {
	shows -T hardware-transmit hardware-receive hardware-raw-clock
	defer stop_stamping
	hwstamp_ctl -i "${INTERFACES[0]}" -t 1 -r 1
	shows -k 'rx-vlan-offload: off'
	wait_for_link
	"$HERE/frame_times" stamps_follow_the_clock "${INTERFACES[@]}"
	defer on_both 'link delete vlan100'
	on_both 'link add link @ name vlan100 up type vlan id 100'
	add_addresses vlan100 vlan100
	carries_ip
}

has_a_clock() {
	"$HERE/frame_times" clock_obeys "${INTERFACES[@]}"
}

has_no_clock() {
	expect_no_match "stamps" "$(tool -T)" 'hardware-'
	expect_failure hwstamp_ctl -i "${INTERFACES[0]}" -t 1 -r 1
}

# The clocks start minutes apart. State 2 is the servo's lock.
is_synchronised() {
	[[ $(<"$SCRATCH/ptp4l") =~ master\ offset\ +-?[0-9]{1,6}\ s2 ]]
}

runs_ptp4l() {
	local options=(-2 -H -m -q --tx_timestamp_timeout 5000 --logSyncInterval -2 --summary_interval -2
		--logAnnounceInterval -2 --logMinDelayReqInterval -2 --announceReceiptTimeout 8)

	defer stop_stamping
	hwstamp_ctl -i "${INTERFACES[0]}" -t 1 -r 1
	on_peer hwstamp_ctl -i "${INTERFACES[1]}" -t 1 -r 1
	phc_ctl -q "${INTERFACES[0]}" adj 300
	wait_for_link
	background nsenter "--net=/run/netns/$PEER_NAMESPACE" \
		ptp4l "${options[@]}" -i "${INTERFACES[1]}" --uds_address "$SCRATCH/server" --serverOnly 1
	: >"$SCRATCH/ptp4l"
	background ptp4l "${options[@]}" -i "${INTERFACES[0]}" --uds_address "$SCRATCH/client" -s \
		>>"$SCRATCH/ptp4l"
	(wait_until is_synchronised) || fail "$(<"$SCRATCH/ptp4l")"
}

use_ethernet_cards
require_programs ping ptp4l hwstamp_ctl phc_ctl

add_ethernet_case "statistics" counts_frames
add_ethernet_case "ring sizes" resizes_rings
# Drivers make no more receive queues than there are CPUs.
if (($(nproc) > 1)); then
	add_ethernet_case "channels" sets_channels
	add_ethernet_case "RSS by Toeplitz, with a key" spreads_flows
	add_ethernet_case "RSS by XOR, where the card has it" hashes_by_xor
fi
add_ethernet_case "interrupt moderation" moderates_interrupts
add_ethernet_case "pause" sets_pause
# On older firmware, mlx4_en clears five results in a buffer for three, and corrupts the heap.
if is_ours || has_late_firmware; then
	add_ethernet_case "the self-test" tests_itself
fi
add_ethernet_case "a QSFP cable's EEPROM" reads_the_cable QSFP-DAC-1M
add_ethernet_case "the LED, where the card has one" blinks
add_ethernet_case "wake-on-LAN, where the card has it" wakes_on_lan
add_ethernet_case "loopback" loops_frames_back
! has_late_firmware || add_ethernet_case "the FCS is kept" keeps_the_fcs
if card_is connectx connectx2; then
	add_ethernet_case "no timestamps without a clock" has_no_clock
else
	add_ethernet_case "hardware timestamps" stamps_frames
	add_ethernet_case "the PTP clock is set, stepped and tuned" has_a_clock
	add_ethernet_case "ptp4l follows the peer's clock" runs_ptp4l
fi
[[ $(profile_figure ptys) == 0 ]] || add_ethernet_case "link settings with PTYS" sets_link_modes
add_ethernet_case "link settings without PTYS" ptys=0,module=sfp has_a_fixed_link
add_ethernet_case "an SFP cable's EEPROM" ptys=0,module=sfp reads_the_cable SFP-DAC-1M
add_ethernet_case "pfctx, pfcrx, udp_rss and inline_thold" ptys=0,module=sfp obeys_parameters
run_cases
