# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What is counted. A row is: row KEY FABRIC COMMAND...
#
# FABRIC is a function of `measure` that sets the cards up. COMMAND takes its samples with the
# markers of tests/selftests/programs/support/count.h, or for frames with support/burst.h.

row known_loop infiniband run_consumer counted_known_loop

row qp infiniband run_program counted_verbs qp
row cq infiniband run_program counted_verbs cq
row mr_4k infiniband run_program counted_verbs region 1
row mr_1m infiniband run_program counted_verbs region 256

row post_poll infiniband run_consumer counted_sends 1
row post_poll_16 infiniband run_consumer counted_sends 16
row fast_reg infiniband run_consumer counted_registrations
row interrupt infiniband run_consumer counted_interrupts

row tx_64 ethernet counted_ip send_small
row tx_64_doorbell ethernet without_blueflame counted_ip send_small
row rx_64 ethernet counted_ip receive_small
row tx_tso ethernet counted_ip send_bulk
row rx_gro ethernet counted_ip receive_bulk

row xdp_drop ethernet counted_xdp drop
row xdp_tx ethernet counted_xdp transmit
row xsk_rx ethernet counted_xdp socket_receive
row xsk_tx ethernet counted_xdp socket_send

counted_ip() {
	"$HERE/counted_ip" "$1" "${ADDRESSES[@]}"
}

counted_xdp() {
	"$HERE/counted_xdp" "$1" "${INTERFACES[@]}"
}

without_blueflame() {
	defer ethtool --set-priv-flags "${INTERFACES[0]}" blueflame on
	ethtool --set-priv-flags "${INTERFACES[0]}" blueflame off
	"$@"
}
