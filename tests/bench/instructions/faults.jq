# SPDX-License-Identifier: GPL-2.0
# A line for each thing in build/instructions.json that must not be.

def known_loop: {driver: 0, kernel: 5, register_reads: 1, register_writes: 0, barriers: 1, atomics: 1, allocations: 0};
def is_control_path: test("^(qp|cq|mr_.*)$");

# The slab's locks are among the atomics, and how often it takes them varies by a little.
def excesses($c): . as $ours | ("register_reads", "register_writes", "barriers", "atomics")
	| select($c != null and $ours[.] > $c[.] * 1.01);

to_entries[] | .key as $work | .value | .c as $c | to_entries[] | .key as $driver | .value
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
		select($driver == "rust")
		| (select(.allocations_beyond_packets > 0) | "it allocates more than packet buffers"),
			"it has more \(excesses($c)) than the C driver"
	end
) | "bench: \($work), \($driver): \(.)"
