# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the lab takes from the host: a few packages, privileges, network settings.

as_real_root() {
	if ((EUID == 0)); then
		"$@"
	else
		command -v sudo >/dev/null || die "need root or sudo to run: $*"
		sudo --preserve-env "$@"
	fi
}

# Ubuntu lets anyone make a user namespace, but not mount in it.
has_user_namespaces() {
	unshare --map-root-user --mount mount -t tmpfs tmpfs /tmp 2>/dev/null
}

# Installing packages takes more than one user id.
has_subordinate_ids() {
	has_user_namespaces && unshare --map-root-user --map-auto true 2>/dev/null
}

# Runs a command that may give files to any user.
as_installer() {
	if ((EUID != 0)) && has_subordinate_ids; then
		unshare --map-root-user --map-auto "$@"
	else
		as_real_root "$@"
	fi
}

install_host_packages() {
	local missing=()

	[[ $(uname -m) == x86_64 ]] || die "the lab needs an x86-64 host"
	command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
	[[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || missing+=(debian-archive-keyring)
	[[ -e /etc/ssl/certs/ca-certificates.crt ]] || missing+=(ca-certificates)
	((EUID == 0)) || command -v newuidmap >/dev/null || missing+=(uidmap)
	((${#missing[@]})) || return 0

	command -v apt-get >/dev/null || die "install these first: ${missing[*]}"
	say "installing on the host: ${missing[*]}"
	# An unrelated source that is out of reach must not stop us.
	as_real_root apt-get -qq update >&2 || true
	as_real_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends "${missing[@]}" >&2 ||
		die "cannot install ${missing[*]}"
}

# Prints nothing on a host that is not Debian.
host_debian_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

host_apt_settings() {
	apt-config dump | grep -E '^Acquire::(https?::|Check-|Retries|Force)' || true
}

# Only where crates come from: the host's linkers and wrappers are not in the root.
host_cargo_settings() {
	local file=${CARGO_HOME:-$HOME/.cargo}/config.toml

	[[ ! -r $file ]] ||
		awk '/^\[/ { keep = /^\[(source|registry|registries|http|net)[].]/ } keep' "$file"
}
