# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The options of mlx4_core, mlx4_ib and mlx4_en, from modprobe.d and the kernel's command line.

# The rest is an index of every module's aliases.
modprobe_settings() {
	sed '/^# End of configuration/q' <(modprobe --showconfig)
}

# options_of MODULE_REGEX: one to a line, with underscores in the names.
options_of() {
	modprobe_settings | awk -v module="^($1)\$" '$1 == "options" && $2 ~ module {
		for (i = 3; i <= NF; i++) {
			name = $i; sub(/=.*/, "", name); value = substr($i, length(name) + 1)
			gsub(/-/, "_", name)
			print name value
		}
	}'
}

# Prints each option of the C modules after its fate: carried, overridden or lost.
sort_options() {
	local option known ours

	known=" $(modinfo -F parm rust_hca 2>/dev/null | sed '/:has no effect/d; s/:.*//' | xargs) " || return 0
	ours=" $(options_of rust_hca | cut -d = -f 1 | tr '\n' ' ')"
	options_of 'mlx4_(core|ib|en)' | while read -r option; do
		if [[ $known != *" ${option%%=*} "* ]]; then
			echo "lost $option"
		elif [[ $ours == *" ${option%%=*} "* ]]; then
			echo "overridden $option"
		else
			echo "carried $option"
		fi
	done
}
