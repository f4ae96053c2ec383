# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the files that source this one
# The one file that a test sources.

HERE=$(realpath "$0")
HERE=${HERE%/*}
# Seconds after which something that should happen at once is taken not to.
PATIENCE=60
# The sanitizers make everything several times slower.
[[ ! -e /sys/kernel/debug/kmemleak ]] || PATIENCE=240

# shellcheck source=/dev/null
source "$HERE/../kselftest/ktap_helpers.sh" || exit 1
# shellcheck source=tests/selftests/lib/harness.sh
source "$HERE/lib/harness.sh"
# shellcheck source=tests/selftests/lib/cards.sh
source "$HERE/lib/cards.sh"
# shellcheck source=tests/selftests/lib/model.sh
source "$HERE/lib/model.sh"
# shellcheck source=tests/selftests/lib/peers.sh
source "$HERE/lib/peers.sh"
# shellcheck source=tests/selftests/lib/ipoib.sh
source "$HERE/lib/ipoib.sh"
# shellcheck source=tests/selftests/lib/consumer.sh
source "$HERE/lib/consumer.sh"
# shellcheck source=tests/selftests/lib/faults.sh
source "$HERE/lib/faults.sh"
# shellcheck source=tests/selftests/lib/allocations.sh
source "$HERE/lib/allocations.sh"

ktap_print_header
((EUID == 0)) || skip_all "needs root"
[[ -v HCA_KEEP_FABRIC ]] || require_programs opensm
find_cards

exec {KTAP_OUTPUT}>&1
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"; [[ ! -d $CONSUMER ]] || rmmod hca_consumer' EXIT
