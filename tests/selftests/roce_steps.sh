#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# As failed_steps, on a RoCE port and over a VLAN, with the verbs that only such a port has.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"
# shellcheck source=tests/selftests/lib/roce.sh
source "$HERE/lib/roce.sh"
# shellcheck source=tests/selftests/lib/sweeps.sh
source "$HERE/lib/sweeps.sh"

port_holdings() {
	hca-ctl count "port$PORT".{macs,vlans,gids} rules.programs --card 0
}

# over_a_vlan COMMAND...: its last argument is the index of the VLAN's GID.
over_a_vlan() {
	local index before

	address_vlan
	find_gid 0 "${ADDRESSES[0]}" "${VERSIONS[-1]}"
	index=$REPLY
	# So that no verb has to resolve the address.
	ping -q -c 1 -w "$PATIENCE" "${ADDRESSES[1]}"
	before=$(port_holdings)
	"$@" "$index"
	expect "MAC, VLAN and GID entries, and rules" "$(port_holdings)" = "$before"
	rping_validates 0
	expect_no_kernel_report
}

use_roce_cards
is_ours || skip_all "needs rust_hca"
has_managed_steering || skip_all "needs device-managed steering"
use_consumer

for kind in allocation command; do
	add_roce_case "each $kind of a program's verbs" over_a_vlan sweep_program failures $kind
	add_roce_case "each $kind of the verbs for Ethernet ports" over_a_vlan sweep_program roce_failures $kind
	add_roce_case "each $kind of the kernel's verbs" over_a_vlan "sweep_kernel_${kind}s"
done
run_cases
