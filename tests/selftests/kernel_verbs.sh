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
run_cases
