#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# MPI over UCX, and libfabric's verbs provider. Each checks its data.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

PATIENCE=$((PATIENCE * 3))
# Up to a size that UCX sends by rendezvous. -i checks every message.
NETPIPE=(-i -n 4 -l 4 -u 1048576 -o "$SCRATCH/netpipe")

# run_ranks PROGRAM LAUNCHER...: one rank on each card, with no way but the cable.
run_ranks() {
	# shellcheck disable=SC2016 # for each rank's shell
	local on_own_card='shift ${PMIX_RANK:-$PMI_RANK}; UCX_NET_DEVICES=$1:1 exec $RANK_COMMAND'

	find_devices
	RANK_COMMAND="$1 ${NETPIPE[*]}" UCX_TLS=rc_verbs,ud_verbs,self \
		timeout "$PATIENCE" "${@:2}" -n 2 sh -c "$on_own_card" sh "${DEVICES[@]}" 2>&1 | tee "$SCRATCH/ranks"
	expect_match "the largest message" "$(<"$SCRATCH/ranks")" ' 1048576 bytes .*Integrity check passed'
	expect_no_match "the others" "$(<"$SCRATCH/ranks")" 'Integrity check failed'
}

open_mpi() {
	crosses_the_cable $((4 << 20)) run_ranks NPopenmpi mpirun.openmpi --allow-run-as-root --oversubscribe \
		--mca mpi_yield_when_idle 1 --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
}

mpich() {
	MPIR_CVAR_NOLOCAL=1 crosses_the_cable $((4 << 20)) run_ranks NPmpich2 mpiexec.mpich
}

# run_fi_pingpong ENDPOINT SIZE
run_fi_pingpong() {
	local command=(fi_pingpong -p verbs -e "$1" -S "$2" -I 20 -c)

	choose_client 0
	start_server "[[ \$(${ON_SERVER[*]} ss -Hltn) ]]" "${ON_SERVER[@]}" "${command[@]}" -d "$(ib_device 1)"
	run_client "${command[@]}" -d "$(ib_device 0)" "$SERVER_ADDRESS"
	expect "sides with 20 replies" "$(grep -cE ' 20 +=20 ' <<<"$OUTPUT")" -eq 2
}

# libfabric ENDPOINT SIZE
libfabric() {
	start_ipoib datagram
	crosses_the_cable $((20 * $2)) run_fi_pingpong "$@"
}

require_programs ip ping NPopenmpi NPmpich2 fi_pingpong
use_fabric

add_case "Open MPI over UCX" open_mpi
add_case "MPICH over UCX" mpich
add_case "libfabric's connected endpoints" libfabric msg 65536
add_case "libfabric's reliable datagrams" libfabric rdm 1048576
run_cases
