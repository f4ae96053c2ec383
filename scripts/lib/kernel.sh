# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the scripts that source this one
# The guest's kernel. Inside the root it is /kernel, which holds vmlinuz,
# modules/, source/ and build/, the folder that modules are built against.

# Raise this when a change to prepare-stock-kernel makes cached kernels unfit.
STOCK_KERNEL_RECIPE=1
FLAVOURS='stock|debug|7\.[012]|7\.[01]-headers|arm64-(4|16|64)k'
# These protocols take long to build, and are tested on the stock and the debug kernel.
NOT_IN_SMALL_KERNELS='^CONFIG_(RDS|NFS|SUNRPC|SCSI|BLK_DEV_SD|TARGET|TCM|ISCSI|INFINIBAND_(SRP|ISER))'
# Of the small kernels, only the oldest runs the selftests that need these.
ONLY_IN_THE_OLDEST='^CONFIG_(FTRACE|ENABLE_DEFAULT_TRACERS|BPF_JIT|HUGETLBFS|TRANSPARENT_HUGEPAGE|COMPACTION'
ONLY_IN_THE_OLDEST+='|BRIDGE|MACVLAN|VXLAN|BONDING|VETH|NET_SCH|IOMMU_SUPPORT|INTEL_IOMMU)'
CROSS_ARGUMENTS='ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-'

toolchain_versions() {
	awk '/^Package:/ { wanted = $2 ~ /^(rustc|bindgen|gcc-14)$/ } wanted && /^Version:/' \
		"$BASE_ROOT/var/lib/dpkg/status"
}

# ensure_debian_kernel RELEASE [MAKE_ARGUMENTS]
ensure_debian_kernel() {
	KERNEL=$(cache_path kernel "$STOCK_KERNEL_RECIPE" "$1" "$(toolchain_versions)")
	cache_fill "$KERNEL" "preparing Debian's kernel $1" prepare_debian_kernel "$@"
	[[ $(<"$KERNEL/release") == "$1" ]] ||
		say "kernel $1 has left the archive; using $(<"$KERNEL/release")"
}

prepare_debian_kernel() {
	[[ -z ${3-} ]] || echo "$3" >"$1/make-arguments"
	enter_root "$ROOT" --bind "$1" /kernel -- /src/scripts/lib/prepare-stock-kernel "$2"
}

# wanted_options ARCH [LIST]
wanted_options() {
	grep -h ^CONFIG_ "$CHECKOUT"/{tests/selftests/config,scripts/config/guest-kernel{,"-$1"}} \
		${2:+"$CHECKOUT/scripts/config/$2"}
}

# small_options ARCH SERIES: such a kernel checks for overflows, as distributions' kernels do.
small_options() {
	local unwanted=$NOT_IN_SMALL_KERNELS

	[[ $2 == 7.0* ]] || unwanted+="|$ONLY_IN_THE_OLDEST"
	wanted_options "$1" | grep -vE "$unwanted"
	echo CONFIG_RUST_OVERFLOW_CHECKS=y
}

# dma_unmap_phys() frees an IOMMU address before DMA debugging forgets it. A page that is mapped there
# in between has two records, and its sync is reported as matching none. The other unmaps forget first.
forget_mappings_before_freeing() {
	local file=$1/kernel/dma/mapping.c body='/^void dma_unmap_phys(/,/^}/'

	sed -i "$body"' {
		/debug_dma_unmap_phys/d
		/valid_dma_direction/a debug_dma_unmap_phys(dev, addr, size, dir, attrs);
	}' "$file"
	[[ $(sed -n "${body}p" "$file") == *debug_dma_unmap_phys*iommu_dma_unmap_phys* ]] ||
		die "dma_unmap_phys() has changed in this kernel: adapt ${FUNCNAME[0]} in scripts/lib/kernel.sh"
}

# ensure_own_kernel KIND OPTIONS [MAKE_ARGUMENTS [EDIT]]: builds it from the source of KERNEL.
# `EDIT SOURCE` must replace the files that it changes, since they are hard links to KERNEL's.
ensure_own_kernel() {
	local origin=$KERNEL

	KERNEL=$(cache_path "$1-kernel" "${origin##*/}" "$2" ${4:+"$(declare -f "$4")"})
	cache_fill "$KERNEL" "building the $1 kernel" build_own_kernel "$origin" "$@"
}

build_own_kernel() {
	local folder=$1 origin=$2

	cp -al "$origin/source" "$folder"
	[[ -z ${6-} ]] || "$6" "$folder/source"
	[[ ! -e $origin/wanted ]] || cp -a "$origin/build" "$folder"
	echo "$4" >"$folder/wanted"
	echo "${5-}" >"$folder/make-arguments"
	sed "s/[+-].*//; s/$/-$3/" "$origin/release" >"$folder/release"
	enter_root "$ROOT" --bind "$folder" /kernel -- /src/scripts/lib/build-kernel
}

# ensure_older_headers VERSION: enough to compile a module against, but not to boot.
ensure_older_headers() {
	local options

	options=$(small_options x86_64 "$1")
	KERNEL=$(cache_path headers "$1" "$options" "$(toolchain_versions)")
	cache_fill "$KERNEL" "preparing the source of Linux $1" prepare_older_headers "$1" "$options"
}

prepare_older_headers() {
	echo "$3" >"$1/wanted"
	touch "$1/make-arguments"
	ensure_root dpkg-dev
	enter_root "$ROOT" --bind "$1" /kernel -- /src/scripts/lib/fetch-kernel-source "$2"
	enter_root "$ROOT" --bind "$1" /kernel -- /src/scripts/lib/build-kernel --headers
}

older_kernel() {
	awk -v series="$1" '$1 == series { print $2 }' "$CHECKOUT/scripts/config/older-kernels"
}

ensure_kernel() {
	local stock

	stock=$(config_words kernel)
	case $1 in
	stock) ensure_debian_kernel "$stock" ;;
	debug)
		ensure_debian_kernel "$stock"
		# Rust has KASAN only with clang.
		ensure_own_kernel debug "$(wanted_options x86_64 debug-kernel)" LLVM=1 \
			forget_mappings_before_freeing
		;;
	7.[01]-headers) ensure_older_headers "$(older_kernel "${1%-*}")" ;;
	7.0 | 7.1)
		ensure_older_headers "$(older_kernel "$1")"
		ensure_own_kernel small "$(small_options x86_64 "$1")"
		;;
	7.2) ensure_debian_kernel "$(older_kernel "$1")" ;;
	arm64-4k) ensure_debian_kernel "${stock%amd64}arm64" "$CROSS_ARGUMENTS" ;;
	arm64-16k) ensure_debian_kernel "${stock%amd64}arm64-16k" "$CROSS_ARGUMENTS" ;;
	arm64-64k)
		ensure_debian_kernel "$stock"
		ensure_own_kernel 64k "$(small_options arm64 7.3)" "$CROSS_ARGUMENTS"
		;;
	esac
}

# ensure_lab FLAVOUR [PACKAGE...]: sets ROOT and KERNEL, and LAB_MOUNTS for enter_root.
ensure_lab() {
	local flavour=$1 tools=()
	shift

	[[ $flavour != debug ]] || tools=(clang lld llvm)
	[[ $flavour != arm64-* ]] || tools=("${ARM64_TOOLS[@]}")
	ensure_root "$@" "${tools[@]}"
	ensure_kernel "$flavour"
	LAB_MOUNTS=(--ro-bind "$KERNEL" /kernel)
	[[ $flavour == arm64-* ]] || return 0
	ensure_arm64_root "$@"
	LAB_MOUNTS+=(--ro-bind "$GUEST_ROOT" /guest --ro-bind "$KERNEL" /guest/kernel
		--bind "$CHECKOUT" /guest/src)
}
