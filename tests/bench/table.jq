# SPDX-License-Identifier: GPL-2.0
# The summary as a table.

def pad($width): tostring | . + " " * ([$width - length, 1] | max);
def short: if fabs >= 100 then round elif fabs >= 10 then . * 10 | round / 10 else . * 100 | round / 100 end | . + 0;
def figure: "\(.median | short) ±\((.q3 - .q1) / 2 / .median * 100 | round)%";
def counted($name):
	if .c.counts[$name] then "\(.c.counts[$name] | short)/\(.rust.counts[$name] | short)" else "" end;
def row: [., [40, 20, 8, 7, 15, 15, 18, 13, 13, 13, 13, 0]] | transpose | map(. as [$cell, $width] | $cell | pad($width)) | add;

"Medians, with half the interquartile range, or for a ratio its quartiles. The model's counts are for one turn, as C/Rust.",
(["work", "settings", "latency", "unit", "C", "Rust", "C÷Rust", "commands", "MMIO reads", "MMIO writes", "interrupts", "fetches"] | row),
(.[] | [.work, .settings, .latency_us, .unit, (.c | figure), (.rust | figure),
	(.ratios | "\(.median | short) (\(.q1 | short)–\(.q3 | short))"),
	counted("commands", "mmio_reads", "mmio_writes", "interrupts", "descriptor_fetches")] | row)
