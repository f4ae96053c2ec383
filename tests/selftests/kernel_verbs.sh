#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The verbs of a kernel consumer, on the first card with the second as its peer.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

use_fabric
use_consumer

while read -r name; do
	add_case "${name//_/ }" run_consumer "$name"
done <$CONSUMER/cases
# The C driver passes the length on, which the card reads as 2 GiB.
[[ ${DRIVERS[0]} != rust ]] || add_case "empty piece gathers nothing" run_consumer empty_piece_gathers_nothing
run_cases
