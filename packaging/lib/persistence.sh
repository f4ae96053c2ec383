# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Gives a card to rust_hca at every boot, in two steps.
#
# Just before mlx4_core loads, in the initramfs too, modprobe reserves the card through its
# driver_override. Then udev, in the real root, settles it: rust_hca gets it or else mlx4_core.

RULES=/etc/udev/rules.d
RESERVATION=/etc/modprobe.d/rust-hca-persist.conf
# A folder for each card that has been reserved or settled since the boot.
STATE=/run/rust-hca

rule_of() {
	echo "$RULES/90-rust-hca-${1//:/-}.rules"
}

persists() {
	[[ -e $(rule_of "$1") ]]
}

persistent_cards() {
	sed -n 's/.*KERNEL=="\([^"]*\)".*/\1/p' "$RULES"/90-rust-hca-*.rules </dev/null
}

write_rule() {
	mkdir -p $RULES
	cat >"$(rule_of "$1")" <<-EOF
	# Written by rust-hca use --persist, and removed by rust-hca revert.
	ACTION=="add", SUBSYSTEM=="pci", KERNEL=="$1", RUN+="$LIBEXEC/hook settle %k"
	EOF
}

# For the least of shells. Another device may have come to a card's address.
reservation_for() {
	local ids

	printf -v ids 'pci:v000015B3d0000%s*|' "${DEVICE_IDS[@]}"
	cat <<-EOF
	# Written by rust-hca use --persist, and removed by rust-hca revert.
	install mlx4_core for card in $*; do \\
	    [ ! -e $STATE/\$card/settled ] && [ -e $PCI/devices/\$card ] || continue; \\
	    read -r id <$PCI/devices/\$card/modalias; \\
	    case \$id in ${ids%|}) \\
	        mkdir -p $STATE/\$card && echo rust_hca >$PCI/devices/\$card/driver_override;; \\
	    esac; \\
	done; modprobe --ignore-install mlx4_core \$CMDLINE_OPTS
	EOF
}

# reserve_at_boot [ADDRESS...]: those cards, and no other.
reserve_at_boot() {
	if (($#)); then
		! cmp -s $RESERVATION <(reservation_for "$@") || return 0
		mkdir -p ${RESERVATION%/*}
		reservation_for "$@" >$RESERVATION
		# modprobe heeds only a module's first install line.
		[[ $(modprobe_settings | grep -m 1 '^install mlx4_core ') == *rust_hca* ]] ||
			say "another \"install mlx4_core\" in modprobe.d comes first, so mlx4_core will probe first at boot"
	else
		[[ -e $RESERVATION ]] || return 0
		rm $RESERVATION
	fi
	if command -v update-initramfs >/dev/null; then
		update-initramfs -u -k all >&2
	else
		say "if this machine has an initramfs, make it again: it has a copy of modprobe.d"
	fi
}

update_reservation() {
	local addresses

	mapfile -t addresses < <(persistent_cards)
	reserve_at_boot "${addresses[@]}"
}

# From here on, loading mlx4_core does not reserve the card.
mark_settled() {
	mkdir -p "$STATE/$1"
	: >"$STATE/$1/settled"
}

# Why a persistent card is not with rust_hca.
reason_for() {
	sed -n 's/^rust-hca: //p' "$STATE/$1/settled" 2>/dev/null | tr '"' "'" | grep -m 1 . ||
		echo "it was moved after the boot, or udev has not run; rust-hca use takes it"
}
