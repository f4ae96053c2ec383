# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # for the file that sources this one
# Reads the tables of bugs, and plants one. Documentation/mutants.rst has the format.

BUGS=()
declare -A EDITS SELFTEST CASE_PATTERN GUEST_OPTIONS VIOLATION OOPS

# read_tables FILE...
read_tables() {
	local table key value bug

	for table; do
		bug=
		while read -r key value; do
			[[ $bug || $key == @(|'#'*|bug) ]] || die "$table: '$key' comes before any bug"
			case $key in
			'' | '#'*) ;;
			bug)
				bug=${table##*/}/$value
				[[ ! -v EDITS[$bug] ]] || die "$table: there are two bugs $value"
				BUGS+=("$bug")
				EDITS[$bug]='' CASE_PATTERN[$bug]=. GUEST_OPTIONS[$bug]=
				;;
			in | - | +) EDITS[$bug]+="$key $value"$'\n' ;;
			test) SELFTEST[$bug]=$value ;;
			cases) CASE_PATTERN[$bug]=$value ;;
			guest) GUEST_OPTIONS[$bug]=$value ;;
			violation) VIOLATION[$bug]=$value ;;
			oops) OOPS[$bug]=$value ;;
			*) die "$table: $bug has the unknown key '$key'" ;;
			esac
		done <"$table"
	done
	for bug in "${BUGS[@]}"; do
		[[ ${EDITS[$bug]} && -v SELFTEST[$bug] ]] || die "$bug needs an edit and a test"
	done
}

# replace_once FILE OLD NEW: indentation does not count, and the file loses it.
replace_once() {
	local text

	text=$(sed 's/^ *//' "$1") || return
	[[ $text == *"$2"* ]] || { echo "${1##*/} no longer has: $2"; return 1; }
	[[ $text != *"$2"*"$2"* ]] || { echo "${1##*/} has this twice: $2"; return 1; }
	printf '%s\n' "${text/"$2"/"$3"}" >"$1"
}

# plant BUG TREE: makes TREE a copy of the driver with that bug.
plant() {
	local key value file='' old='' new=''

	mkdir -p "$2"
	cp -rp Kbuild rust_hca "$2"
	while read -r key value; do
		case $key in
		-) old+=${old:+$'\n'}$value ;;
		+) new+=${new:+$'\n'}$value ;;
		in)
			[[ -z $file ]] || replace_once "$2/rust_hca/$file" "$old" "$new" || return
			file=$value old='' new=''
			;;
		esac
	done <<<"${EDITS[$1]}in"
}
