// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burst.h"
#include "count.h"
#include "harness.h"
#include "network.h"

/* Both drivers have the events of commands on it, and their queues on the others. */
#define COMMAND_VECTOR 0
#define MOST_VECTORS 8
/* For the model to write completions and raise its interrupt, once the frames are through. */
#define SETTLING_US 2000

struct vector {
	uint32_t address_low, address_high, data, is_masked;
};

static volatile struct vector *tables[2];
/* A bit for each vector that a driver has unmasked. */
static unsigned int in_use[2];

static int open_card_file(enum side side, const char *name, int flags)
{
	char addresses[2][16], path[128];
	int file;

	CHECK_EQ(sscanf(CHECK(getenv("HCA_CARDS")), "%15s %15s", addresses[CARD], addresses[PEER]), 2);
	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", addresses[side], name);
	file = open(path, flags);
	CHECK(file >= 0);
	return file;
}

static void map_table(enum side side)
{
	uint8_t config[PCI_CFG_SPACE_SIZE], at;
	uint32_t table;

	CHECK_EQ(read(open_card_file(side, "config", O_RDONLY), config, sizeof(config)), sizeof(config));
	for (at = config[PCI_CAPABILITY_LIST]; config[CHECK(at)] != PCI_CAP_ID_MSIX;)
		at = config[at + PCI_CAP_LIST_NEXT];
	memcpy(&table, config + at + PCI_MSIX_TABLE, sizeof(table));
	/* At the start of a page of BAR 0. */
	CHECK_EQ(table % PAGE, 0);
	tables[side] = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED,
			    open_card_file(side, "resource0", O_RDWR), table);
	CHECK(tables[side] != MAP_FAILED);
	for (int i = 0; i < MOST_VECTORS; i++)
		in_use[side] |= !tables[side][i].is_masked << i;
}

static void set_masked(enum side side, unsigned int vectors, bool is_masked)
{
	for (int i = 0; i < MOST_VECTORS; i++)
		if (vectors & in_use[side] & 1 << i)
			tables[side][i].is_masked = is_masked;
}

static void mask_card_queues(bool is_masked)
{
	set_masked(CARD, ~(1 << COMMAND_VECTOR), is_masked);
}

static void mask_the_rest(bool is_masked)
{
	set_masked(CARD, 1 << COMMAND_VECTOR, is_masked);
	set_masked(PEER, ~0, is_masked);
}

static void unmask_all(void)
{
	mask_card_queues(false);
	mask_the_rest(false);
}

void hold_card_interrupts(void)
{
	map_table(CARD);
	map_table(PEER);
	CHECK_OK(atexit(unmask_all));
	mask_card_queues(true);
}

void begin_counted_calls(void)
{
	mask_the_rest(true);
	count_marker(COUNT_ALL);
}

void end_counted_calls(void)
{
	count_marker(COUNT_NOTHING);
	/* So that the peer too has one interrupt for all, and answers alike each time. */
	usleep(SETTLING_US);
	mask_the_rest(false);
}

void wait_for(bool (*condition)(void))
{
	long long deadline = nanoseconds() + ARRIVAL_MS * 1000000LL;

	while (!condition()) {
		CHECK(nanoseconds() < deadline);
		usleep(200);
	}
}

void count_card_interrupts(bool (*is_done)(void))
{
	usleep(SETTLING_US);
	mask_the_rest(true);
	count_marker(COUNT_INTERRUPTS);
	mask_card_queues(false);
	wait_for(is_done);
	mask_card_queues(true);
	count_marker(COUNT_NOTHING);
	mask_the_rest(false);
}

void sample_bursts(void (*step)(void), int steps, long work, long work_in_a_turn)
{
	TAKE_SAMPLES(usleep(20000), steps, work, work_in_a_turn, step());
}
