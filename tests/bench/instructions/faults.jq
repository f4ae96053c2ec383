# SPDX-License-Identifier: GPL-2.0
# A line for each thing in build/instructions.json that must not be.

def known_loop: {driver: 0, kernel: 5, register_reads: 1, register_writes: 0, barriers: 1, atomics: 1, allocations: 0};
def is_control_path: test("^(qp|cq|mr_.*)$");

to_entries[] | .key as $work | .value | to_entries[] | .key as $driver | .value
| (
	(select(.driver_spread_percent > 1) | "the driver's count does not repeat within 1%"),
	(select(.kernel_spread_percent > 3) | "the kernel's count does not repeat within 3%"),
	if $work == "known_loop" then
		select(. + known_loop != .) | "the counts are not \(known_loop)"
	elif .driver == 0 then
		"the driver did nothing"
	elif $work | is_control_path then
		select(.allocations_beyond_packets == 0) | "the counter sees no allocation"
	else
		select($driver == "rust" and .allocations_beyond_packets > 0) | "it allocates more than packet buffers"
	end
) | "bench: \($work), \($driver): \(.)"
