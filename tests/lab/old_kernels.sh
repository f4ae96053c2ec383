#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The driver compiles for the oldest kernel, and an unfit one gets one sentence. Runs on the host.
set -u

cd "$(dirname "$0")/../.." || exit 1
# shellcheck source=tests/lab/lib/checks.sh
source tests/lab/lib/checks.sh

BUILD=(scripts/in-root --kernel 7.0-headers scripts/lib/build-module)

# Only objects, since that kernel is not built and has no symbols to link against.
compiles() {
	# Linux 7.3 has dropped the first lint, and the compilers that the second is for.
	local flags='-Dwarnings -Aclippy::precedence -Aclippy::incompatible_msrv'

	"${BUILD[@]}" . build/7.0-headers -s CLIPPY=1 "KRUSTFLAGS=$flags" KCFLAGS=-Werror rust_hca.o >&2
}

# is_explained SENTENCE MAKE_ARGUMENT
is_explained() {
	local output

	output=$("${BUILD[@]}" . build/unfit -s "$2" 2>&1) && return 1
	output=$(grep -v '^make' <<<"$output")
	echo "# $output"
	[[ $output == *"$1"* && $output != *$'\n'* ]]
}

# Otherwise the stock kernel's tests would not show that the driver builds without that folder.
stock_kernel_lacks_nothing() {
	make -s module >&2 && ! grep -e lacks_ -e kernel_compat build/stock/rust_hca/.rust_hca.o.cmd
}

plan 7 ''
check "it compiles for Linux 7.0, and Clippy has no warning" compiles
check "Linux 7.3 needs nothing from compat" stock_kernel_lacks_nothing
check "no file outside kernel_ext asks what the kernel lacks" \
	test -z "$(grep -rE 'cfg.*(lacks_|VERSION)' rust_hca --exclude-dir=kernel_ext)"
check "a kernel that is too old" is_explained 'install a newer kernel' VERSION=6
check "a kernel without Rust" is_explained 'lacks CONFIG_RUST' CONFIG_RUST=
check "a kernel of an old compiler" is_explained 'rustc 1.85 or later' CONFIG_RUSTC_VERSION=108400
check "another compiler" is_explained 'so name that one in RUSTC' RUSTC=false
all_passed
