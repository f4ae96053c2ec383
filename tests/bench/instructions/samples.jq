# SPDX-License-Identifier: GPL-2.0
# From the counter's samples of one row and driver to figures for one turn.

def hundredths: . * 100 | round / 100;
def median: sort | .[length / 2 | floor];
def total(figure): map(figure) | add // 0;

# Each sample but the warm-up, as a list of functions.
def samples: .[1:] | map(.turns as $turns | .code | group_by(.[:2]) | map(
	{owner: .[0][0], function: .[0][1]} + ({
		instructions: total(.[3]), register_reads: total(.[4]), register_writes: total(.[5]),
		barriers: total(.[6]), atomics: total(.[7]), allocations: total(.[8]),
	} | map_values(. / $turns))));

# The callers that allocate a frame's buffer or its sk_buff, or refill the slabs for those.
def is_for_packets: .function | test(
	"skb|^kmalloc_reserve$|page_pool|page_frag|^mlx4_en_alloc_frags$|^(allocate|new)_slab$|sheaf");

def summary($driver):
	def is_driver: .owner | test({c: "^mlx4_", rust: "^rust_hca$"}[$driver]);
	def spread: median as $middle | map(if $middle > 0 then . / $middle - 1 | fabs else 0 end) | max;

	samples | map({
		driver: total(select(is_driver).instructions),
		kernel: total(.instructions),
		register_reads: total(.register_reads),
		register_writes: total(.register_writes),
		barriers: total(.barriers),
		atomics: total(.atomics),
		allocations: total(.allocations),
		allocations_beyond_packets: total(select(is_for_packets | not).allocations),
	}) as $samples
	| ($samples[0] | with_entries(.key as $name | .value = ($samples | map(.[$name]) | median | hundredths)))
	+ {
		driver_spread_percent: ($samples | map(.driver) | spread * 100 | hundredths),
		kernel_spread_percent: ($samples | map(.kernel) | spread * 100 | hundredths),
	};

def profile:
	def line: map(tostring) | (.[:6] | map(" " * (12 - length) + .) | add) + "  " + (.[6:] | join(" "));

	samples | length as $count
	| (["instructions", "reads", "writes", "barriers", "atomics", "allocations", "owner", "function"] | line),
	(add | group_by([.owner, .function]) | map(
		([total(.instructions), total(.register_reads), total(.register_writes), total(.barriers),
			total(.atomics), total(.allocations)] | map(. / $count | hundredths))
		+ [.[0].owner, .[0].function]) | sort_by(-.[0])[] | line);
