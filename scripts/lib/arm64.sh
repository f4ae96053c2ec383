# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for kernel.sh
# An arm64 guest's file system. Inside the root it is /guest, and the cross compilers' sysroot.

ARM64_TOOLS=(gcc-aarch64-linux-gnu "qemu-system-arm/$SUITE-backports")

# ensure_arm64_root [PACKAGE...]: sets GUEST_ROOT.
ensure_arm64_root() {
	local packages

	mapfile -t packages < <({
		config_words guest-packages
		printf '%s\n' mawk libc6-dev libstd-rust-dev "$@"
	} | sort -u)
	GUEST_ROOT=$(cache_path arm64-root "$ROOT_RECIPE" "$SUITE" "${packages[@]}")
	cache_fill "$GUEST_ROOT" "unpacking Debian $SUITE for arm64" unpack_arm64_root "${packages[@]}"
}

# No arm64 program can run on the host, so this stands in for the packages' own scripts.
unpack_arm64_root() {
	local folder=$1

	install_host_packages
	run_mmdebstrap "$folder" --variant=extract --architectures=arm64 \
		--include='?essential' --include="${*:2}"
	cp "$folder/usr/share/base-passwd/passwd.master" "$folder/etc/passwd"
	cp "$folder/usr/share/base-passwd/group.master" "$folder/etc/group"
	ln -s mawk "$folder/usr/bin/awk"
	ln -s /kernel/modules "$folder/usr/lib/modules"
	mkdir -p "$folder"/{dev,src,kernel,share,usr/local/bin}
}
