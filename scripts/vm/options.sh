# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # the settings are for the files that source this one
# The command line of hca-vm.

MAX_CARDS=8
MAX_CPUS=8

usage() {
	cat <<-EOF
	Usage: scripts/hca-vm [OPTIONS] [-- COMMAND...]

	Boots a guest with model cards, loads the driver, starts OpenSM on port 1, waits
	for ACTIVE and runs COMMAND as root, or else a shell.

	  --driver rust|c|none  default rust; a list such as rust,c gives one per card
	  --param NAME=VALUE    a module parameter; may repeat
	  --card PROFILE[,KEY=VALUE...]
	                        connectx3 (default), connectx, connectx2, connectx3-late,
	                        connectx3-pro, extdb-host or extdb-sram
	  --cards N             default 2, at most $MAX_CARDS
	  --kernel stock|debug  Debian's kernel (default), or the sanitizer build
	  --kernel 7.0|7.1|7.2  an older series
	  --arch x86_64|arm64   default x86_64
	  --page-size 4k|16k|64k
	                        of an arm64 guest; default 4k
	  --cpus N              default 2, at most $MAX_CPUS
	  --memory SIZE         such as 512M; default 2G
	  --append ARGS         more kernel arguments; may repeat
	  --cache-line 64|128   the size that the guest's CPU reports; 128 is always emulated
	  --iommu               put the cards behind a strict IOMMU
	  --no-sm               do not start OpenSM or wait for the ports
	  --no-module           do not build rust_hca.ko
	  --module FILE         use this rust_hca.ko, which lies in the checkout
	  --plugin FILE         emulate the CPU with this TCG plugin, which lies in the checkout
	  --disk IMAGE          boot the system on this ext4 image, which lies in the checkout
	  --timeout SECONDS     stop the guest this long after it was started
	  --install PKG,...     add Debian packages to the guest; @LIST for those in scripts/config/LIST
	  --share DIR           a host folder, writable at /share
	  --verbose             show the kernel's and the model's log as they are written

	The exit status is COMMAND's. It is 125 if the guest failed to start or timed out,
	the kernel reported a bug, or the model recorded a violation. The logs of the last
	run are in build/runs/latest.
	EOF
}

parse_options() {
	DRIVERS=(rust) PARAMETERS=() PACKAGES=() COMMAND=()
	PROFILE=connectx3 CARDS='' KERNEL_FLAVOUR=stock CPUS=2 MEMORY=2G APPEND='' TIMEOUT='' SHARE=''
	ARCH=x86_64 PAGE_SIZE=4k
	CACHE_LINE=64 MODULE='' DISK='' PLUGIN='' IOMMU=false START_SM=true BUILD_MODULE=true VERBOSE=false

	while (($#)); do
		case $1 in
		--) shift; COMMAND=("$@"); break ;;
		-h | --help) usage; exit 0 ;;
		--iommu) IOMMU=true ;;
		--no-sm) START_SM=false ;;
		--no-module) BUILD_MODULE=false ;;
		--verbose) VERBOSE=true ;;
		--driver | --param | --card | --cards | --kernel | --cpus | --memory | --arch | --page-size | \
			--append | --timeout | --install | --share | --cache-line | --module | --disk | --plugin)
			(($# > 1)) || die "$1 needs a value"
			set_option "$1" "$2"
			shift
			;;
		--*=*) set_option "${1%%=*}" "${1#*=}" ;;
		-*) die "unknown option $1; try --help" ;;
		*) die "unexpected argument '$1'; put -- before the command" ;;
		esac
		shift
	done
	assign_drivers
	choose_architecture
}

set_option() {
	local name=$1 value=$2 more

	expect() {
		[[ $value =~ ^($1)$ ]] || die "$name takes $2, not '$value'"
	}
	case $name in
	--driver)
		expect '(rust|c|none)(,(rust|c|none))*' "rust, c, none or a list of them"
		IFS=, read -ra DRIVERS <<<"$value"
		;;
	--param) expect '[a-zA-Z0-9_]+=.*' NAME=VALUE; PARAMETERS+=("$value") ;;
	--card) expect '[a-z].*' "a card profile"; PROFILE=$value ;;
	--cards) expect "[1-$MAX_CARDS]" "1 to $MAX_CARDS"; CARDS=$value ;;
	--kernel) expect 'stock|debug|7\.[012]' "stock, debug, 7.0, 7.1 or 7.2"; KERNEL_FLAVOUR=$value ;;
	--arch) expect 'x86[-_]64|amd64|arm64|aarch64' "x86_64 or arm64"; ARCH=${value/aarch/arm} ;;
	--page-size) expect '(4|16|64)[kK]' "4k, 16k or 64k"; PAGE_SIZE=${value,,} ;;
	--cpus) expect "[1-$MAX_CPUS]" "1 to $MAX_CPUS"; CPUS=$value ;;
	--memory)
		expect '[1-9][0-9]*[mMgG]?' "a size such as 512M or 4G"
		MEMORY=${value^^}
		[[ $MEMORY == *[MG] ]] || MEMORY+=M
		;;
	--cache-line) expect '64|128' "64 or 128"; CACHE_LINE=$value ;;
	--module) expect '[^/].*' "a path from the top of the checkout"; MODULE=$value ;;
	--disk) expect '[^/][^,]*' "a path from the top of the checkout"; DISK=$value ;;
	--plugin) expect '[^/][^,]*' "a path from the top of the checkout"; PLUGIN=$value ;;
	--append) APPEND+=" $value" ;;
	--timeout) expect '[1-9][0-9]{0,8}' "a number of seconds"; TIMEOUT=$value ;;
	--install)
		expect '[^,]+(,[^,]+)*' "a list of packages"
		if [[ $value == @* ]]; then
			[[ -f $CHECKOUT/scripts/config/${value#@} ]] || die "scripts/config has no list ${value#@}"
			value=$(config_words "${value#@}" | paste -sd ,)
		fi
		IFS=, read -ra more <<<"$value"
		PACKAGES+=("${more[@]}")
		;;
	--share) expect '.+' "a folder"; SHARE=$value ;;
	*) die "unknown option $name; try --help" ;;
	esac
}

# Leaves one entry in DRIVERS for each card.
assign_drivers() {
	if ((${#DRIVERS[@]} == 1)); then
		: "${CARDS:=2}"
		while ((${#DRIVERS[@]} < CARDS)); do
			DRIVERS+=("${DRIVERS[0]}")
		done
	fi
	: "${CARDS:=${#DRIVERS[@]}}"
	((CARDS <= MAX_CARDS)) || die "--driver: at most $MAX_CARDS cards"
	((${#DRIVERS[@]} == CARDS)) || die "--driver names ${#DRIVERS[@]} drivers for $CARDS cards"
	$BUILD_MODULE || ! uses_driver rust || die "--no-module needs --driver c or none"
	((${#PARAMETERS[@]} == 0)) || uses_driver rust || uses_driver c ||
		die "--param needs a driver to go to"
}

# Sets CROSS to the prefix of the guest's compiler, and SELFTESTS to the folder of its selftests.
choose_architecture() {
	if [[ $ARCH != arm64 ]]; then
		[[ $PAGE_SIZE == 4k ]] || die "--page-size needs --arch arm64"
		CROSS='' SELFTESTS=build/kselftest
		return
	fi
	[[ $KERNEL_FLAVOUR == stock ]] || die "--arch arm64 has only the stock series; leave --kernel out"
	if $IOMMU || [[ $CACHE_LINE != 64 || $DISK$PLUGIN ]]; then
		die "--iommu, --cache-line, --disk and --plugin need an x86_64 guest"
	fi
	KERNEL_FLAVOUR=arm64-$PAGE_SIZE CROSS=aarch64-linux-gnu- SELFTESTS=build/arm64/kselftest
}

uses_driver() {
	[[ " ${DRIVERS[*]} " == *" $1 "* ]]
}
