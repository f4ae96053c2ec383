#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Attributes are read once, and limits are checked before any command.

# shellcheck source=tests/selftests/lib/selftest.sh
source "$(dirname "$0")/lib/selftest.sh"

# Prints the commands that COMMAND causes, as a JSON object of counts.
commands_of() {
	reset_stats
	"$@" >&2
	hca-ctl stats --card 0 | jq -cS '.commands | with_entries(select(.value > 0))'
}

queries_cost_nothing() {
	pause_sm
	expect "commands" "$(commands_of run_program attributes open_query_close)" = '{}'
}

# refusals_cost_nothing RUNNER... CASE BASELINE_CASE
refusals_cost_nothing() {
	local runner=("${@:1:$#-2}") refusing baseline

	pause_sm
	# Once beforehand, so that ICM is mapped for both of the runs compared.
	"${runner[@]}" "${@: -1}"
	baseline=$(commands_of "${runner[@]}" "${@: -1}")
	refusing=$(commands_of "${runner[@]}" "${@: -2:1}")
	expect "commands" "$refusing" = "$baseline"
}

require_model_for_all
use_fabric
use_consumer

add_case "100 times open, query and close sends no command" queries_cost_nothing
add_case "user QPs are granted at each limit" run_program attributes qp_at_each_limit
add_case "user QPs over a limit are refused before any command" \
	refusals_cost_nothing run_program attributes qp_over_each_limit nothing
add_case "raw requests over a limit are refused before any command" \
	refusals_cost_nothing run_program raw_commands qp_over_each_limit nothing
add_case "kernel QPs are granted at each limit" run_consumer qp_at_each_limit
add_case "kernel QPs over a limit are refused before any command" \
	refusals_cost_nothing run_consumer qp_over_each_limit nothing
add_case "the largest inline size that is granted can be sent" run_consumer largest_inline_send
run_cases
