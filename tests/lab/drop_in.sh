#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The rust-hca command, and its rules for modprobe and udev. Runs on the host.
set -eu

cd "$(dirname "$0")/../.."
# shellcheck source=scripts/lib/common.sh
source scripts/lib/common.sh

install=(--install "$(test_packages)")
scripts/in-root "${install[@]}" scripts/lib/build-selftests stock >&2
exec scripts/hca-vm "${install[@]}" --cpus 1 --driver c --append mlx4_core.log-num-srq=12 --timeout 1800 -- \
	env "STEPS=${CASES-}" tests/lab/drop-in-guest </dev/null
