# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The card model's view of card 0, through hca-ctl.

has_model() {
	local name

	command -v hca-ctl >/dev/null || return
	for name in /sys/class/virtio-ports/*/name; do
		! file_is "$name" hca-ctl 2>/dev/null || return 0
	done
	return 1
}

require_model() {
	has_model || skip "needs the card model"
}

require_model_for_all() {
	has_model || skip_all "needs the card model"
	require_programs jq
}

reset_stats() {
	hca-ctl stats --card 0 --reset >/dev/null
}

# expect_stat NAME OPERATOR EXPECTED, with a name of hca-ctl count.
expect_stat() {
	expect "$1" "$(hca-ctl count "$1" --card 0)" "$2" "$3"
}

has_managed_steering() {
	[[ $(hca-ctl count steering.managed --card 0) == 1 ]]
}

# expect_nothing_lent CARD
expect_nothing_lent() {
	expect "lent bytes, objects and violations" \
		"$(hca-ctl count lent_bytes objects violations --card "$1")" = "0 0 0"
}

# The figures that tests vary, as every profile has them.
declare -A USUAL_FIGURES=(
	[gids]=128 [pkeys]=128 [blueflame]=1 [sram_first]=0 [sram_count]=1024 [functions]=1
	[service_levels]=8 [page_shift]=0 [command_revision]=3 [port1]=ib [port2]=ib [msix_vectors]=128
	[hint]=ib [cable]=ib [sense_ms]=0 [ports]=2 [rules]=131072
)
case ${HCA_PROFILE%%,*} in
connectx) USUAL_FIGURES+=([steering]=a0 [ptys]=0 [roce]=0) ;;
connectx2) USUAL_FIGURES+=([steering]=a0 [ptys]=0 [roce]=1) ;;
connectx3-late) USUAL_FIGURES+=([steering]=b0 [ptys]=1 [roce]=1) ;;
connectx3-pro) USUAL_FIGURES+=([steering]=b0 [ptys]=1 [roce]=2) ;;
*) USUAL_FIGURES+=([steering]=b0 [ptys]=0 [roce]=0) ;;
esac

# profile_figure KEY: from the card's description, such as connectx3,gids=9.
profile_figure() {
	if [[ ,$HCA_PROFILE =~ .*,$1=([^,]+) ]]; then
		echo "${BASH_REMATCH[1]}"
	else
		echo "${USUAL_FIGURES[$1]}"
	fi
}

# set_figures KEY=VALUE,...: card 0 has them from its next probe to the case's end.
set_figures() {
	local figure

	for figure in ${1//,/ }; do
		defer hca-ctl set --card 0 "${figure%=*}=$(profile_figure "${figure%=*}")"
		hca-ctl set --card 0 "$figure"
	done
	HCA_PROFILE+=,$1
}

# with_figures KEY=VALUE,... COMMAND...
with_figures() {
	arrange none c
	set_figures "$1"
	"${@:2}"
}

reset_trace() {
	hca-ctl trace --card 0 --reset >/dev/null
}

# inject FAULT [OPTION...]: on card 0, until the case ends at the latest.
inject() {
	defer hca-ctl inject clear
	hca-ctl inject "$@"
}
