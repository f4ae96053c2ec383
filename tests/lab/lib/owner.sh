# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the selftests' libraries
# In a guest: the selftests' harness, and the cards as their owner sees them.

HERE=/src/build/kselftest/rust_hca
PATIENCE=120
SCRATCH=$(mktemp -d)
# shellcheck source=/dev/null
for library in "$HERE"/../kselftest/ktap_helpers.sh "$HERE"/lib/{harness,cards,peers}.sh; do source "$library"; done

expect_drivers() {
	expect "drivers" "$(rust-hca status | sed 's/.*driver=\([^ ]*\).*/\1/' | xargs)" = "$*"
}

# refused REGEX ARGUMENT...
refused() {
	expect_failure rust-hca "${@:2}" 2>"$SCRATCH/refusal"
	expect_match "refusal" "$(<"$SCRATCH/refusal")" "$1"
}

# What udev has made of each card's devices. The kernel numbers some in the order of the probes.
udev_view() {
	local card device

	for card in "${CARDS[@]}"; do
		for device in "$PCI/devices/$card"/{infiniband,net}/*; do
			[[ -e $device ]] || continue
			echo "$card ${device##*/}"
			udevadm info --query=property "$device" | grep -vE '^(USEC_INITIALIZED|IFINDEX|NAME)=' | sort
		done
	done
}

# The log has each driver's name before the address of a card that it probes.
expect_untouched_by_c() {
	expect_no_match "the log" "$1" "mlx4_core.*(${CARDS[0]}|${CARDS[1]})"
}

# add_steps FUNCTION...
add_steps() {
	local step

	for step; do
		add_case "${step//_/ }" "$step"
	done
}

ktap_print_header
exec {KTAP_OUTPUT}>&1
find_cards
