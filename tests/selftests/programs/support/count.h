/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Markers for the instruction counter in tests/bench/counter, for programs and modules alike.
 * Without it they do nothing.
 */
#ifndef COUNT_H
#define COUNT_H

enum count_marker {
	COUNT_ATTACH = 0x48434100,
	COUNT_DETACH,
	/* The caller's time in the kernel, device interrupts, and the tasks that they wake. */
	COUNT_ALL,
	/* The same without the caller, which may then wait as it likes. */
	COUNT_INTERRUPTS,
	COUNT_NOTHING,
	COUNT_SAMPLE,
};

#ifdef __x86_64__
#define count_marker(marker) asm volatile("nopl %c0(%%rax)" : : "i"(marker) : "memory")

/* Reports what was counted since the last sample, which was for `work / work_in_a_turn` turns. */
#define count_sample(work, work_in_a_turn) \
	asm volatile("nopl %c0(%%rax)" : : "i"(COUNT_SAMPLE), "D"((long)(work)), \
		     "S"((long)(work_in_a_turn)) : "memory")
#else
#define count_marker(marker) ((void)0)
#define count_sample(work, work_in_a_turn) ((void)(work), (void)(work_in_a_turn))
#endif

#define COUNTED(statements...) do { \
	count_marker(COUNT_ALL); \
	statements; \
	count_marker(COUNT_NOTHING); \
} while (0)

/* The report drops the first, which has warmed the caches and pools. */
#define COUNT_SAMPLES 6

/*
 * Runs `step` so many times for each sample. A step does `work`, of which `work_in_a_turn` is one
 * turn. The nap lets the counter see a switch to the caller, and so tell it from other tasks.
 */
#define TAKE_SAMPLES(nap, steps, work, work_in_a_turn, step) do { \
	count_marker(COUNT_ATTACH); \
	nap; \
	nap; \
	for (int sample = 0; sample < COUNT_SAMPLES; sample++) { \
		for (int steps_left = (steps); steps_left; steps_left--) \
			step; \
		count_sample((steps) * (work), work_in_a_turn); \
	} \
	count_marker(COUNT_DETACH); \
} while (0)

#endif
