// SPDX-License-Identifier: GPL-2.0
/* Memory regions, as the translation table sees them. */
#include <sys/mman.h>

#include "support/node.h"

#define HUGE_PAGE (2UL << 20)

struct region {
	uint8_t *pages, *start;
	size_t page_count, size;
	struct ibv_mr *mr;
};

/* Touches exactly `count` pages, and starts and ends within a page. */
static struct region make_region(struct node *node, uint8_t *pages, size_t count)
{
	struct region region = { pages, pages + 1237, count, count * PAGE - 1237 - 59, NULL };

	region.mr = CHECK(ibv_reg_mr(node->pd, region.start, region.size, FULL_ACCESS));
	return region;
}

static void move(struct node *initiator, enum ibv_wr_opcode opcode, const struct region *own,
		 const struct region *other)
{
	const struct region *from = opcode == IBV_WR_RDMA_WRITE ? own : other;
	const struct region *to = from == own ? other : own;
	struct ibv_sge sge = { (uintptr_t)own->start, own->size, own->mr->lkey };
	struct ibv_send_wr wr = request(opcode, &sge, initiator);
	uint8_t *end = to->start + to->size;
	uint32_t seed = next_random();

	fill(from->start, from->size, seed);
	wr.wr.rdma.remote_addr = (uintptr_t)other->start;
	wr.wr.rdma.rkey = other->mr->rkey;
	perform(initiator, &wr, IBV_WC_SUCCESS);
	CHECK(is_filled(to->start, to->size, seed));
	CHECK(is_zero(to->pages, to->start - to->pages));
	CHECK(is_zero(end, to->pages + to->page_count * PAGE - end));
}

static void exercise(const struct region *ours, const struct region *theirs)
{
	printf("%zu pages\n", ours->page_count);
	move(&local, IBV_WR_RDMA_WRITE, ours, theirs);
	move(&remote, IBV_WR_RDMA_WRITE, theirs, ours);
	move(&local, IBV_WR_RDMA_READ, ours, theirs);
}

/* The arguments are sizes in pages. All are registered first, so that an overlap shows. */
static void carry_data(void)
{
	struct region ours[16], theirs[16];

	CHECK(argument_count() > 0 && argument_count() <= 16);
	connect_nodes(IBV_QPT_RC);
	for (int i = 0; i < argument_count(); i++) {
		ours[i] = make_region(&local, scattered_pages(argument(i)), argument(i));
		theirs[i] = make_region(&remote, scattered_pages(argument(i)), argument(i));
	}
	for (int i = 0; i < argument_count(); i++)
		exercise(&ours[i], &theirs[i]);
}

static void carry_data_in_huge_pages(void)
{
	size_t count = 2 * HUGE_PAGE / PAGE;
	uint8_t *huge = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	struct region ours, theirs;

	CHECK(huge != MAP_FAILED);
	connect_nodes(IBV_QPT_RC);
	/* Neither end lies on a huge page's edge. */
	ours = make_region(&local, huge + 3 * PAGE, count - 8);
	theirs = make_region(&remote, scattered_pages(count - 8), count - 8);
	exercise(&ours, &theirs);
}

/* Registers the same memory over and over, in ever smaller pieces, until none fits. */
static size_t fill_and_empty_table(struct ibv_pd *pd, void *memory, size_t largest)
{
	static struct ibv_mr *mrs[4096];
	size_t count = 0, total = 0;

	for (size_t pages = largest; pages; pages /= 2) {
		while ((mrs[count] = ibv_reg_mr(pd, memory, pages * PAGE, IBV_ACCESS_LOCAL_WRITE))) {
			total += pages;
			CHECK(++count < ARRAY_SIZE(mrs));
		}
		CHECK_EQ(errno, ENOMEM);
	}
	while (count)
		CHECK_OK(ibv_dereg_mr(mrs[--count]));
	return total;
}

/* Prints how many pages can be registered. The argument is the largest region to try. */
static void measure_capacity(void)
{
	struct ibv_pd *pd = CHECK(ibv_alloc_pd(CHECK(try_open_device(device_name))));
	void *memory = scattered_pages(argument(0));
	size_t pages = fill_and_empty_table(pd, memory, argument(0));

	CHECK_EQ(fill_and_empty_table(pd, memory, argument(0)), pages);
	printf("%zu\n", pages);
}

/* Holds at least the given number of pages registered, and uses the last of them. */
static void register_pages(void)
{
	size_t count = 4096;
	uint8_t *memory = scattered_pages(count);
	struct region ours, theirs;

	connect_nodes(IBV_QPT_RC);
	for (size_t total = count; total < argument(0); total += count)
		make_region(&local, memory, count);
	ours = make_region(&local, memory, count);
	theirs = make_region(&remote, scattered_pages(count), count);
	move(&local, IBV_WR_RDMA_WRITE, &ours, &theirs);
}

/* The argument says how many regions of one page must fit at once. */
static void register_small_regions(void)
{
	uint8_t *page = scattered_pages(1);
	struct region ours, theirs;

	connect_nodes(IBV_QPT_RC);
	for (size_t count = 1; count < argument(0); count++)
		make_region(&local, page, 1);
	ours = make_region(&local, page, 1);
	theirs = make_region(&remote, scattered_pages(1), 1);
	move(&local, IBV_WR_RDMA_WRITE, &ours, &theirs);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(carry_data),
	SCRIPTED_CASE(carry_data_in_huge_pages),
	SCRIPTED_CASE(measure_capacity),
	SCRIPTED_CASE(register_pages),
	SCRIPTED_CASE(register_small_regions),
	{}
};
