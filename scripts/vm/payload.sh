# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds what a run needs. Programs are copied, so a later build cannot disturb the run.

MODEL=/tmp/hca-model

build_payload() {
	build_model
	if [[ $MODULE ]]; then
		cp "/src/$MODULE" "$EXCHANGE/rust_hca.ko" || die "--module: cannot read $MODULE"
	elif $BUILD_MODULE; then
		build_driver
	fi
	if [[ $DISK ]]; then
		read_boot_folder
	else
		build_initramfs
	fi
	write_settings
}

build_model() {
	local built=$CARGO_TARGET_DIR/release

	with_progress "building the model" "$LOGS/build-model.log" \
		cargo build --release --locked --manifest-path /src/tests/model/Cargo.toml ||
		die "the model does not build"
	cp "$built/hca-model" "$MODEL"
	mkdir "$EXCHANGE/bin"
	if [[ $ARCH == arm64 ]]; then
		built=$CARGO_TARGET_DIR/aarch64-unknown-linux-gnu/release
		with_progress "building hca-ctl for arm64" "$LOGS/build-model.log" \
			env "RUSTFLAGS=--sysroot=/guest/usr -Clinker=${CROSS}gcc -Clink-arg=--sysroot=/guest" \
			cargo build --release --locked --manifest-path /src/tests/model/Cargo.toml \
			--target aarch64-unknown-linux-gnu --bin hca-ctl || die "hca-ctl does not build"
	fi
	cp "$built/hca-ctl" "$EXCHANGE/bin"
}

build_driver() {
	local output=/src/build/$KERNEL_FLAVOUR

	if with_progress "building rust_hca.ko" "$LOGS/build-module.log" \
		/src/scripts/lib/build-module /src "$output"; then
		flock "$output.lock" "${CROSS}strip" --strip-debug -o "$EXCHANGE/rust_hca.ko" "$output/rust_hca.ko"
	elif uses_driver rust; then
		die "rust_hca.ko does not build"
	else
		say "rust_hca.ko does not build; going on without it"
	fi
}

# What a boot loader does.
read_boot_folder() {
	debugfs -R 'rdump /boot /tmp' "/src/$DISK" 2>/dev/null
	KERNEL_IMAGE=$(compgen -G '/tmp/boot/vmlinuz-*' | sort -V | tail -n 1) || die "--disk: $DISK has no kernel"
	INITRAMFS=${KERNEL_IMAGE/vmlinuz/initrd.img}
}

build_initramfs() {
	local tree=/tmp/initramfs

	KERNEL_IMAGE=/kernel/vmlinux
	[[ -e $KERNEL_IMAGE ]] || KERNEL_IMAGE=/kernel/vmlinuz
	# Where the guest can read it too, for kexec.
	INITRAMFS=$EXCHANGE/initramfs.cpio
	mkdir -p "$tree"/{bin,modules}
	cp "${CROSS:+/guest}/usr/bin/busybox" "$tree/bin"
	cp /src/scripts/guest/mount-root "$tree/init"
	modprobe --set-version "$(</kernel/release)" --show-depends --all \
		virtio_pci virtio_console 9pnet_virtio 9p overlay |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >/tmp/early-modules
	xargs -r cp -t "$tree/modules" </tmp/early-modules
	sed 's|.*/|/modules/|' /tmp/early-modules >"$tree/modules/order"
	(cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$INITRAMFS"
}

write_settings() {
	local card

	HCA_CARDS=
	for ((card = 0; card < CARDS; card++)); do
		HCA_CARDS+="${HCA_CARDS:+ }$(card_address "$card")"
	done
	declare -p DRIVERS PARAMETERS COMMAND PROFILE HCA_CARDS START_SM SHARE \
		INTERACTIVE TERMINAL_SIZE TERM >"$EXCHANGE/settings"
	touch "$EXCHANGE"/{stdout,stderr}
}
