# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The file that an owner can send us. It names neither the machine nor the card.

SELFTESTS=$LIBEXEC/kselftest

# GIDs, GUIDs and MAC addresses however they are written, serial numbers, and the host's name.
without_identities() {
	local host

	host=$(uname -n)
	sed -E -e 's/[0-9a-fA-F]{4}(:[0-9a-fA-F]{4}){3,7}/<hidden>/g' \
		-e 's/fe80::[0-9a-f:]+|([0-9a-fA-F]{2,3}:){5,}[0-9a-fA-F]{2,3}/<hidden>/g' \
		-e '/guid|GUID/ s/(0x)?[0-9a-fA-F]{12,16}/<hidden>/g' \
		-e 's/\b(ib|roce|rdma|en)x[0-9a-f]{12,}/\1x<hidden>/g' \
		-e 's/([Ss]erial[^:=]*[:=]).*/\1 <hidden>/' \
		-e "s/\\b${host%%.*}(\\.[[:alnum:]-]+)*\\b/<hidden>/g"
}

section() {
	printf '\n== %s\n' "$1"
	"${@:2}" 2>&1 </dev/null || true
}

describe_machine() {
	echo "rust_hca report, Linux $(uname -rm)"
	section system grep -h ^PRETTY_NAME /etc/os-release
	section module modinfo -F vermagic rust_hca
	section parameters grep -H . /sys/module/rust_hca/parameters/*
	section advice advice
}

ethernet_interfaces_of() {
	grep -lsx 1 "$PCI/devices/$1"/net/*/type </dev/null | awk -F / '{ print $(NF - 1) }'
}

# describe_interface ADDRESS INTERFACE
describe_interface() {
	local option

	ethtool "$2"
	for option in --driver --show-features --statistics; do
		ethtool $option "$2"
	done
	# The C driver's loopback test stops the traffic.
	[[ $(driver_of "$1") != rust_hca ]] || ethtool --test "$2" offline
}

describe_card() {
	local device=$PCI/devices/$1 file

	section status show_cards "$1"
	section card grep -H . "$device"/{device,revision,subsystem_{vendor,device},current_link_{speed,width},mlx4_port*}
	if [[ $(ib_device_of "$1") ]]; then
		section firmware grep -H . "$device"/infiniband/*/{fw_ver,hw_rev,board_id}
		section capabilities ibv_devinfo -v -d "$(ib_device_of "$1")"
	fi
	for file in $(ethernet_interfaces_of "$1"); do
		section "interface $file" describe_interface "$1" "$file"
	done
	for file in mappings commands event_queues; do
		section $file cat "/sys/kernel/debug/rust_hca/$1/$file"
	done
}

# The kernel's command line may name disks and servers.
driver_log() {
	dmesg | grep -E 'rust_hca|mlx4' | grep -viF 'command line'
}

is_active() {
	grep -qs ACTIVE "$PCI/devices/$1"/infiniband/*/ports/1/state </dev/null
}

# One process sends from one QP of the card to another, and checks the data.
loopback_test() {
	local program=$SELFTESTS/rust_hca/transports name

	name=$(ib_device_of "$1")
	if [[ ! -x $program ]]; then
		echo "not run: the selftests are not installed"
	elif [[ -z $name ]]; then
		echo "not run: the card has no InfiniBand port"
	elif ! is_active "$1"; then
		echo "not run: port 1 is not active"
	elif modprobe ib_uverbs && (ulimit -l unlimited; timeout 60 "$program" loopback_on_one_card "$name" "$name"); then
		echo passed
	else
		echo failed
	fi
}

report() {
	local address addresses

	addresses=$(pick_cards "$@")
	{
		describe_machine
		for address in $addresses; do
			describe_card "$address"
			section "loopback self-test" loopback_test "$address"
		done
		section log driver_log
	} | without_identities >"$OUTPUT"
	echo "The report is in $OUTPUT. Nothing has been sent."
}

check() {
	local address peer card results passed failed skipped

	address=$(pick_card "${1-}")
	peer=$(pick_card "${2:-$address}")
	advise
	[[ $(driver_of "$address") == rust_hca ]] || die "rust_hca does not have $address; run rust-hca use first"
	for card in "$address" "$peer"; do
		[[ $(ib_device_of "$card") ]] || die "$card has no InfiniBand port; rust-hca report tests its Ethernet ports"
		is_active "$card" || die "port 1 of $card is not active: it needs a cable, and a subnet manager such as opensm"
	done
	[[ -x $SELFTESTS/run_kselftest.sh ]] || die "the selftests are not installed in $SELFTESTS"
	: >"$OUTPUT"
	modprobe ib_uverbs

	results=$(mktemp)
	(ulimit -l unlimited
	HCA_CARDS="$address $peer" HCA_KEEP_FABRIC=1 HCA_DRIVERS="rust $(driver_of "$peer" | sed 's/_hca//; s/mlx4_core/c/')" \
		"$SELFTESTS/run_kselftest.sh" -t rust_hca:traffic.sh -t rust_hca:programs.sh -t rust_hca:user_verbs.sh) </dev/null 2>&1 |
		tee "$results" || true
	{
		describe_machine
		describe_card "$address"
		section results cat "$results"
		section log driver_log
	} | without_identities >"$OUTPUT"
	read -r passed failed skipped < <(awk '/^# not ok / { f++ } /^# (ok .*|1\.\.0) # SKIP/ { s++; next }
		/^# ok / { p++ } /^not ok / && !f { f++ } END { print p + 0, f + 0, s + 0 }' "$results")
	rm "$results"
	echo "The report is in $OUTPUT."
	echo "$passed passed, $failed failed, $skipped skipped"
	((passed && !failed))
}
