# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What an owner has to change, or should know, when a card leaves the C driver.

advise_on_options() {
	local fate option

	sort_options | while read -r fate option; do
		case $fate in
		carried) echo "the mlx4 option $option carries over whenever modprobe loads rust_hca" ;;
		overridden) echo "the mlx4 option $option gives way to rust_hca's own" ;;
		lost) echo "the mlx4 option $option has no effect under rust_hca" ;;
		esac
	done
}

# The package's own rule stands in for the two of rdma-core.
advise_on_rules() {
	local file line text pattern match='(^|[[:space:],]|ENV\{)DRIVERS?\}? *[!=]= *"([^"]*)"(.*)'

	while IFS=: read -r file line text; do
		while [[ $text =~ $match ]]; do
			pattern=${BASH_REMATCH[2]} text=${BASH_REMATCH[3]}
			# shellcheck disable=SC2050 # udev's patterns are the shell's
			if [[ mlx4_core == @($pattern) && rust_hca != @($pattern) ]]; then
				echo "$file:$line does not match rust_hca; change \"$pattern\" to \"$pattern|rust_hca\""
			fi
		done
	done < <(grep -rsHn --include='*.rules' --exclude={75-rdma-description,90-rdma-hw-modules}.rules \
		'^[^#]*DRIVER' /{etc,run,usr/local/lib,usr/lib}/udev/rules.d)
}

advise_on_paths() {
	local place

	while read -r place; do
		echo "$place names a sysfs folder of the C driver; change the driver's name there to rust_hca"
	done < <(grep -rsInE '^[^#]*/(drivers|module)/mlx4_(core|ib|en)\b' \
		/etc/{udev,systemd,network,tmpfiles.d,sysfs.conf,sysfs.d,rc.local,cron*} /usr/local/{bin,sbin} |
		cut -d : -f 1,2)
}

# Secure Boot turns one of these on.
demands_signatures() {
	grep -qsx Y /sys/module/module/parameters/sig_enforce ||
		grep -qsv '\[none\]' /sys/kernel/security/lockdown
}

advise_on_signature() {
	[[ ! -d /sys/module/rust_hca ]] && demands_signatures || return 0
	cat <<-EOF
	this kernel loads only modules whose key it trusts, as under Secure Boot. To trust the key of DKMS:
	  1. sudo mokutil --import /var/lib/dkms/mok.pub, and choose a password
	  2. reboot, choose "Enroll MOK" on the console, and give that password
	  3. sudo rust-hca use
	EOF
}

advice() {
	advise_on_options
	advise_on_rules
	advise_on_paths
	advise_on_signature
}

advise() {
	advice | sed '/^ /! s/^/rust-hca: /' >&2
}
