# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest's kernel. Inside the root it is /kernel, which holds vmlinuz,
# modules/, source/ and build/, the folder that modules are built against.

# Raise this when a change to prepare-stock-kernel makes cached kernels unfit.
STOCK_KERNEL_RECIPE=1

toolchain_versions() {
	awk '/^Package:/ { wanted = $2 ~ /^(rustc|bindgen|gcc-14)$/ } wanted && /^Version:/' \
		"$BASE_ROOT/var/lib/dpkg/status"
}

ensure_stock_kernel() {
	local pinned

	pinned=$(config_words kernel)
	KERNEL=$(cache_path kernel "$STOCK_KERNEL_RECIPE" "$pinned" "$(toolchain_versions)")
	cache_fill "$KERNEL" "preparing Debian's kernel $pinned" prepare_stock_kernel "$pinned"
	[[ $(<"$KERNEL/release") == "$pinned" ]] ||
		say "kernel $pinned has left the archive; using $(<"$KERNEL/release")"
}

prepare_stock_kernel() {
	enter_root "$BASE_ROOT" --bind "$1" /kernel -- /src/scripts/lib/prepare-stock-kernel "$2"
}

ensure_debug_kernel() {
	local stock

	ensure_stock_kernel
	stock=$KERNEL
	KERNEL=$(cache_path debug-kernel "${stock##*/}" \
		"$(grep -h ^CONFIG_ "$CHECKOUT"/{tests/selftests/config,scripts/config/debug-kernel})")
	cache_fill "$KERNEL" "building the debug kernel" build_debug_kernel "$stock"
}

build_debug_kernel() {
	cp -al "$2/source" "$1"
	enter_root "$ROOT" --bind "$1" /kernel -- \
		/src/scripts/lib/build-debug-kernel "$(sed 's/+.*//' "$2/release")-debug"
}

# ensure_lab FLAVOUR [PACKAGE...]: sets ROOT and KERNEL.
ensure_lab() {
	local flavour=$1 compilers=()
	shift

	[[ $flavour != debug ]] || compilers=(clang lld llvm)
	ensure_root "$@" "${compilers[@]}"
	"ensure_${flavour}_kernel"
}
