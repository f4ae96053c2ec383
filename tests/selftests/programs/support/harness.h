/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program is a table of cases, run one at a time as
 *
 *	PROGRAM CASE DEVICE PEER [NUMBER...]
 *
 * A case passes by returning. The process then ends, which frees its objects.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <stdlib.h>
#include <string.h>

#define PAGE 4096UL
#define SYSTEM_PAGE ((size_t)getpagesize())
#define NOBODY 65534
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

struct test_case {
	const char *name;
	void (*run)(void);
	/* Left out of --list: a script must give it arguments or check its effect. */
	bool scripted;
};

#define CASE(function) { #function, function, false }
#define SCRIPTED_CASE(function) { #function, function, true }

/* Ends with an empty entry. */
extern const struct test_case cases[];
extern const char *device_name, *peer_name;

unsigned long argument(int index);
int argument_count(void);

enum feature { MEMORY_WINDOWS, CLOCK, SECOND_PORT, SOFTWARE_CQ_INIT };

/*
 * Whether the card has it, by the model's profile. The case fails if the driver has reported
 * otherwise. Only a real card, which has no profile, is taken at the driver's word.
 */
bool card_has(enum feature feature, bool reported);

long long nanoseconds(void);
/* Returns the set to wait for. A script gives its cues with this signal. */
sigset_t block_sigusr1(void);

/* Seeded, so that a failure repeats. */
uint32_t next_random(void);
void seed_random(uint16_t seed);
void fill(void *buffer, size_t size, uint32_t seed);
bool is_filled(const void *buffer, size_t size, uint32_t seed);
bool is_zero(const void *buffer, size_t size);

/* Zeroed pages, no two of them likely to be physical neighbours. */
void *scattered_pages(size_t count);

#define FAIL(format, ...) do { \
	fprintf(stderr, "%s:%d: " format " (errno: %m)\n", __FILE__, __LINE__, ##__VA_ARGS__); \
	exit(1); \
} while (0)

#define SKIP(reason) do { puts(reason); exit(4); } while (0)

/* Has the value of the expression, which must not be zero or NULL. */
#define CHECK(expression) ({ \
	__auto_type checked = (expression); \
	if (!checked) \
		FAIL("%s", #expression); \
	checked; \
})

#define CHECK_EQ(actual, expected) do { \
	long long got = (actual), wanted = (expected); \
	if (got != wanted) \
		FAIL("%s is %lld (%#llx), not %s = %lld", #actual, got, got, #expected, wanted); \
} while (0)

#define CHECK_OK(call) CHECK_EQ(call, 0)

/* For calls that return NULL and set errno. */
#define CHECK_REFUSED(call, error) do { \
	errno = 0; \
	if (call) \
		FAIL("%s was accepted", #call); \
	CHECK_EQ(errno, error); \
} while (0)

#endif
