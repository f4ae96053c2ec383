# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The Debian root: build environment, home of QEMU, and the guest's file system.
# All its files belong to whoever owns the cache.

SUITE=trixie
# Raise this when a change below makes cached roots unfit.
ROOT_RECIPE=1

# ensure_root [PACKAGE...]
# Sets BASE_ROOT, and ROOT to a root that also has the given packages.
ensure_root() {
	local package packages extras=()

	mapfile -t packages < <({ config_words packages; config_words guest-packages; } | sort -u)
	BASE_ROOT=$(cache_path root "$ROOT_RECIPE" "$SUITE" "${packages[@]}")
	if [[ ! -d $BASE_ROOT ]]; then
		install_host_packages
		cache_fill "$BASE_ROOT" "bootstrapping Debian $SUITE" bootstrap_root "${packages[@]}"
	fi
	ROOT=$BASE_ROOT

	for package; do
		[[ $package =~ ^[a-z0-9][a-z0-9.+-]+(/$SUITE-backports)?$ ]] || die "'$package' is not a package name"
		[[ -e $ROOT/var/lib/dpkg/info/$package.list ||
			-e $ROOT/var/lib/dpkg/info/$package:amd64.list ]] || extras+=("$package")
	done
	((${#extras[@]})) || return 0
	mapfile -t extras < <(printf '%s\n' "${extras[@]}" | sort -u)
	ROOT=$(cache_path root "${BASE_ROOT##*/}" "${extras[@]}")
	cache_fill "$ROOT" "installing ${extras[*]}" extend_root "${extras[@]}"
}

# bootstrap_debian FOLDER BACKPORTED_PACKAGE PACKAGE...: a system that enter_root can enter.
# shellcheck disable=SC2016 # mmdebstrap gives its hooks the root as $1
bootstrap_debian() {
	local folder=$1 backported=$2
	shift 2

	run_mmdebstrap "$folder" --variant=apt --include="$*" \
		--setup-hook='mkdir -p "$1/etc/apt/sources.list.d" "$1/etc/ssl/certs"' \
		--setup-hook="sed -n 's/ $SUITE main/ $SUITE-backports main/p'"' \
			"$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/backports.list"' \
		--customize-hook='upload /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt' \
		--customize-hook='chroot "$1" env -u APT_CONFIG apt-get -y install --no-install-recommends '"\
			-o Dpkg::Use-Pty=0 -t $SUITE-backports $backported"
}

# run_mmdebstrap FOLDER OPTION...
run_mmdebstrap() {
	local folder=$1 setting mirror options=("${@:2}") launcher=(as_real_root)

	while IFS= read -r setting; do
		options+=("--aptopt=$setting")
	done < <(host_apt_settings)
	if ((EUID != 0)) && has_subordinate_ids; then
		launcher=()
		options+=(--mode=unshare)
	fi
	mirror=$(host_debian_mirror)

	"${launcher[@]}" mmdebstrap --verbose --format=tar "${options[@]}" "$SUITE" - ${mirror:+"$mirror"} |
		tar -x -C "$folder" --no-same-owner --exclude='./dev/*'

	# The host's settings are lent afresh at every entry.
	rm -f "$folder/etc/apt/apt.conf.d/99mmdebstrap" "$folder/etc/resolv.conf"
	touch "$folder"/etc/{hosts,resolv.conf}
}

bootstrap_root() {
	local folder=$1

	bootstrap_debian "$folder" qemu-system-x86 "${@:2}"
	mkdir -p "$folder"/{src,kernel,cargo,share,.cargo}
	ln -s /run/host/cargo.toml "$folder/.cargo/config.toml"
	ln -s /kernel/modules "$folder/usr/lib/modules"
	printf '#!/bin/sh\nexit 101\n' >"$folder/usr/sbin/policy-rc.d"
	chmod +x "$folder/usr/sbin/policy-rc.d"
}

# dpkg replaces files under /usr by renaming, so those can be shared with the base.
extend_root() {
	local folder=$1
	shift

	find "$BASE_ROOT" -mindepth 1 -maxdepth 1 ! -name usr -exec cp -a -t "$folder" {} +
	cp -al "$BASE_ROOT/usr" "$folder"
	enter_root --install "$folder" -- /src/scripts/lib/install-packages "$@"
}

# enter_root [--install] ROOT [MOUNT...] -- COMMAND...
# The mounts are those of enter-root.
enter_root() {
	root_command "$@"
	"${ROOT_COMMAND[@]}"
}

# Sets ROOT_COMMAND to the words that enter_root runs, for callers that exec them.
root_command() {
	local install=false options=()

	if [[ $1 == --install ]]; then
		install=true
		options+=(--writable)
		shift
	fi
	if ((EUID == 0)); then
		ROOT_COMMAND=(unshare --mount)
	elif $install && has_subordinate_ids; then
		ROOT_COMMAND=(unshare --mount --map-root-user --map-auto)
	elif ! $install && has_user_namespaces; then
		ROOT_COMMAND=(unshare --mount --map-root-user)
	else
		command -v sudo >/dev/null || die "need root, sudo or unprivileged user namespaces"
		ROOT_COMMAND=(sudo --preserve-env unshare --mount)
		options+=(--owner "$EUID:$(id -g)")
	fi
	mkdir -p "$CACHE/cargo"
	ROOT_COMMAND+=("$CHECKOUT/scripts/lib/enter-root" "$1" "${options[@]}"
		--bind "$CHECKOUT" /src --bind "$CACHE/cargo" /cargo "${@:2}")
}
