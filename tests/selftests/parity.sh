#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the first card shows of itself, under the C driver and then under rust_hca.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

snapshot() {
	local folder=$SCRATCH/$1

	mkdir "$folder"
	arrange "$1" c
	start_sm 1 1
	ibv_devinfo -v -d "$(ib_device 0)" | sed 1d >"$folder/devinfo"
	cd "$(ib_path 0)" || exit
	find . -type f ! -path './power/*' | sort >"$folder/files"
	grep . board_id fw_ver hca_type hw_rev node_{desc,guid,type} sys_image_guid \
		ports/*/{cap_mask,lid,lid_mask_count,link_layer,phys_state,rate,sm_lid,sm_sl,state} \
		>"$folder/values"
	cd "$PCI/devices/${CARDS[0]}" || exit
	find . -maxdepth 1 -type f -printf '%m %p\n' | sort >>"$folder/files"
	grep . mlx4_port* >>"$folder/values"
	cd /
}

take_snapshots() {
	snapshot c
	snapshot rust
}

is_the_same() {
	[[ -s $SCRATCH/c/$1 ]] || fail "there is no snapshot"
	diff -U 0 "$SCRATCH"/{c,rust}/"$1"
}

# devinfo_value DRIVER KEY
devinfo_value() {
	awk -v key="$2:" '$1 == key { print $2 }' "$SCRATCH/$1/devinfo"
}

# The differences are those that Documentation/features.rst explains.
devinfo_is_the_same() {
	local key
	local explained='^\s*(max_qp|max_res_rd_atom|num_comp_vectors):'

	for key in max_qp max_res_rd_atom; do
		expect $key "$(devinfo_value rust $key)" -ge "$(devinfo_value c $key)"
	done
	expect num_comp_vectors "$(devinfo_value rust num_comp_vectors)" -eq "$(nproc)"
	diff -U 0 <(grep -vE "$explained" "$SCRATCH/c/devinfo") <(grep -vE "$explained" "$SCRATCH/rust/devinfo")
}

require_programs ibv_devinfo

add_case "the card comes up under each driver in turn" take_snapshots
add_case "ibv_devinfo -v is the same, but for what the manual explains" devinfo_is_the_same
add_case "sysfs has the same files" is_the_same files
add_case "sysfs has the same values" is_the_same values
run_cases
