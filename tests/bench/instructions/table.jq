# SPDX-License-Identifier: GPL-2.0
# build/instructions.json as a table.

def pad($width): tostring | . + " " * ([$width - length, 1] | max);
def short: if . == null then "-" elif . >= 100 then round else . end;
def both(figure): "\(.c | figure | short)/\(.rust | figure | short)";
def ratio(figure): [.c, .rust | figure] | if all(. > 0) then .[0] / .[1] * 100 | round / 100 else "" end;
def row: [., [16, 14, 7, 14, 7, 11, 12, 12, 13, 13, 11, 0]] | transpose | map(. as [$cell, $width] | $cell | pad($width)) | add;

"For one turn, as C/Rust. A ratio above 1 favours rust_hca. Spread is the farthest sample from the median.",
(["work", "driver", "ratio", "kernel", "ratio", "reads", "writes", "barriers", "atomics", "allocations",
	"spread, %", ""] | row),
(to_entries[] | [.key] + (.value | [both(.driver), ratio(.driver), both(.kernel), ratio(.kernel),
	both(.register_reads), both(.register_writes), both(.barriers), both(.atomics),
	both(.allocations_beyond_packets), both(.driver_spread_percent), both(.kernel_spread_percent)]) | row)
