/* SPDX-License-Identifier: GPL-2.0 */
/* Runs a verb again and again, while each of its allocations or commands fails in turn. */
#ifndef SWEEP_H
#define SWEEP_H

#include "harness.h"

/* Makes the nth of something fail. disarm() returns whether there were that many. */
struct saboteur {
	const char *victims;
	void (*arm)(int nth);
	bool (*disarm)(void);
	/* How often a verb must survive, since the failure may have hit something else. */
	int tries;
};

extern const struct saboteur of_allocations, of_commands;

/* make() returns NULL, and leaves nothing, if it is refused. */
struct verb {
	const char *name;
	void *(*make)(void);
	int (*unmake)(void *object);
};

#define VERB(make, unmake) { #make, make, (int (*)(void *))unmake }

void set_fail_nth(int nth);
bool clear_fail_nth(void);

/* The program's first argument is the stride. next_random() picks the first to fail. */
void sweep(const struct verb *verb, const struct saboteur *saboteur);
void report_sweeps(const struct saboteur *saboteur);

#endif
