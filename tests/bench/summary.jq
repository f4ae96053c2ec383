# SPDX-License-Identifier: GPL-2.0
# From the samples to one record for each workload and latency. A ratio above 1 favours rust_hca.

def quantile($share): sort | ((length - 1) * $share) as $at | (.[$at | floor] + .[$at | ceil]) / 2;
def spread: {median: quantile(0.5), q1: quantile(0.25), q3: quantile(0.75), min: min, max: max};

def side($driver):
	map(select(.driver == $driver)) | map(select(.total) | .total / .divisor) as $values
	| ($values | spread) + {
		samples: $values,
		counts: (map(select(.counts) | .turns as $turns | .counts | map_values(. / $turns)) | add // {}),
	};

. as $samples
| [to_entries | group_by(.value.work)[] | min_by(.key)] | sort_by(.key)
| map(.value.work as $work | $samples | map(select(.work == $work)) | group_by(.latency_us)[])
| map((.[0] | {work, settings, latency_us, unit}) + {c: side("c"), rust: side("rust")}
	# Within a round the drivers share the host's mood, so ratios are taken there.
	| .ratios = ([.c.samples, .rust.samples] | transpose | map(.[0] / .[1]) | spread)
	| .ratio = .ratios.median)
