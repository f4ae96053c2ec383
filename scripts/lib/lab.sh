# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The one file that a script on the host sources.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/lib/host.sh
source "$CHECKOUT/scripts/lib/host.sh"
# shellcheck source=scripts/lib/cache.sh
source "$CHECKOUT/scripts/lib/cache.sh"
# shellcheck source=scripts/lib/root.sh
source "$CHECKOUT/scripts/lib/root.sh"
# shellcheck source=scripts/lib/arm64.sh
source "$CHECKOUT/scripts/lib/arm64.sh"
# shellcheck source=scripts/lib/kernel.sh
source "$CHECKOUT/scripts/lib/kernel.sh"
