// SPDX-License-Identifier: GPL-2.0
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

/* A hung case must not take the rest of the run with it. */
#define CASE_SECONDS 600

const char *device_name, *peer_name;
static char **arguments;
static int count;

unsigned long argument(int index)
{
	CHECK(index < count);
	return strtoul(arguments[index], NULL, 0);
}

int argument_count(void)
{
	return count;
}

/* Whether a profile, such as "connectx,ports=1", has this between its commas. */
static bool has_word(const char *profile, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = profile; (at = strstr(at, word)); at++)
		if ((at == profile || at[-1] == ',') && (!at[length] || at[length] == ','))
			return true;
	return false;
}

bool card_has(enum feature feature, bool reported)
{
	const char *profile = getenv("HCA_PROFILE");

	if (!profile)
		return reported;
	if (feature == SECOND_PORT)
		CHECK_EQ(reported, !has_word(profile, "ports=1"));
	else if (feature == SOFTWARE_CQ_INIT)
		CHECK_EQ(reported, has_word(profile, "connectx3-late") || has_word(profile, "connectx3-pro"));
	else
		CHECK_EQ(reported, !has_word(profile, "connectx") && !has_word(profile, "connectx2"));
	return reported;
}

long long nanoseconds(void)
{
	struct timespec time;

	CHECK_OK(clock_gettime(CLOCK_MONOTONIC, &time));
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

sigset_t block_sigusr1(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	return set;
}

static unsigned short random_state[3] = { 1, 2, 3 };

uint32_t next_random(void)
{
	return jrand48(random_state);
}

void seed_random(uint16_t seed)
{
	random_state[1] = seed;
}

/* Does not repeat from page to page, so that pages in the wrong order show. */
static uint8_t pattern(size_t offset, uint32_t seed)
{
	return ((uint32_t)(offset + seed * 7919 + 1) * 2654435761u) >> 24;
}

void fill(void *buffer, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = pattern(i, seed);
}

bool is_filled(const void *buffer, size_t size, uint32_t seed)
{
	for (size_t i = 0; i < size; i++) {
		if (((const uint8_t *)buffer)[i] != pattern(i, seed)) {
			fprintf(stderr, "byte %zu of %zu is wrong\n", i, size);
			return false;
		}
	}
	return true;
}

bool is_zero(const void *buffer, size_t size)
{
	const uint8_t *bytes = buffer;

	return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}

void *scattered_pages(size_t pages)
{
	volatile char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	madvise((void *)memory, pages * PAGE, MADV_NOHUGEPAGE);
	for (size_t first = 0; first < 2; first++)
		for (size_t page = first; page < pages; page += 2)
			memory[page * PAGE] = 0;
	return (void *)memory;
}

int main(int argc, char **argv)
{
	bool list = argc == 2 && !strcmp(argv[1], "--list");

	setlinebuf(stdout);
	for (const struct test_case *test = cases; test->name; test++) {
		if (list && !test->scripted)
			puts(test->name);
		if (argc < 4 || strcmp(argv[1], test->name))
			continue;
		device_name = argv[2];
		peer_name = argv[3];
		arguments = argv + 4;
		count = argc - 4;
		alarm(CASE_SECONDS);
		test->run();
		return 0;
	}
	if (list)
		return 0;
	fprintf(stderr, "usage: %s --list | CASE DEVICE PEER [NUMBER...]\n", argv[0]);
	return 2;
}
