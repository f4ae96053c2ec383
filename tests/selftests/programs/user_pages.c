// SPDX-License-Identifier: GPL-2.0
/* The card's pages that a context maps. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/raw.h"

/* Offsets in the mlx4 user ABI, in pages. */
enum { UAR_PAGE = 0, BLUEFLAME_PAGE = 1, CLOCK_PAGE = 3 };

struct page {
	unsigned long address;
	char caching[32];
};

/* What this process's page table says, read by hca_consumer.ko. */
static struct page look_up(unsigned long virtual)
{
	int fd = open("/sys/kernel/debug/hca_consumer/page_table", O_RDONLY);
	char line[64] = "";
	struct page page;

	CHECK(pread(fd, line, sizeof(line) - 1, virtual) > 0);
	CHECK_EQ(sscanf(line, "%lx %31s", &page.address, page.caching), 2);
	close(fd);
	return page;
}

static void *map(struct ibv_context *context, size_t size, unsigned long page)
{
	void *memory = mmap(NULL, size, page == CLOCK_PAGE ? PROT_READ : PROT_WRITE, MAP_SHARED,
			    context->cmd_fd, page * SYSTEM_PAGE);

	return memory == MAP_FAILED ? NULL : memory;
}

#ifdef __aarch64__
/* There is no list of attributes, so this makes one as x86 has it: the kernel's and a program's. */
static void list_range(struct page first, size_t size)
{
	printf("PAT: [mem %#lx-%#lx] %s\n", first.address, first.address + size, first.caching);
}

static void list_ranges(void)
{
	FILE *file = CHECK(fopen("/proc/vmallocinfo", "r"));
	unsigned long start, end;
	char line[512];

	while (fgets(line, sizeof(line), file)) {
		if (!strstr(line, " ioremap"))
			continue;
		CHECK_EQ(sscanf(line, "%lx-%lx", &start, &end), 2);
		/* The last page is a guard. */
		list_range(look_up(start << 1 >> 1), end - start - SYSTEM_PAGE);
	}
}
#else
static void list_ranges(void)
{
	FILE *file = fopen("/sys/kernel/debug/x86/pat_memtype_list", "r");
	char line[512];

	while (file && fgets(line, sizeof(line), file))
		fputs(line, stdout);
}
#endif

/* Prints the pages that the library mapped for some contexts, then the kernel's list. */
static void describe(void)
{
	static const char *const names[] = { "uar", "blueflame", "unknown", "clock" };
	char line[512];
	FILE *file;

	for (unsigned long i = 0; i < argument(0); i++)
		CHECK(try_open_device(device_name));

	file = CHECK(fopen("/proc/self/maps", "r"));
	while (fgets(line, sizeof(line), file)) {
		unsigned long start, offset;
		struct page page;

		if (!strstr(line, "/infiniband/uverbs"))
			continue;
		CHECK_EQ(sscanf(line, "%lx-%*x %*s %lx", &start, &offset), 2);
		CHECK(offset / SYSTEM_PAGE < ARRAY_SIZE(names));
		page = look_up(start);
		printf("page %s %#lx %s\n", names[offset / SYSTEM_PAGE], page.address, page.caching);
#ifdef __aarch64__
		list_range(page, SYSTEM_PAGE);
#endif
	}
	list_ranges();
}

static void blueflame_is_refused(void)
{
	struct ibv_context *context = CHECK(try_open_device(device_name));

	CHECK(map(context, SYSTEM_PAGE, UAR_PAGE));
	CHECK_REFUSED(map(context, SYSTEM_PAGE, BLUEFLAME_PAGE), EINVAL);
}

static void wrong_length_is_refused(void)
{
	struct ibv_context *context = CHECK(try_open_device(device_name));

	CHECK(map(context, SYSTEM_PAGE, UAR_PAGE));
	CHECK_REFUSED(map(context, 2 * SYSTEM_PAGE, UAR_PAGE), EINVAL);
	CHECK_REFUSED(map(context, 2 * SYSTEM_PAGE, BLUEFLAME_PAGE), EINVAL);
	CHECK_REFUSED(map(context, 2 * SYSTEM_PAGE, CLOCK_PAGE), EINVAL);
	CHECK_REFUSED(map(context, 1024 * SYSTEM_PAGE, UAR_PAGE), EINVAL);
}

static void wrong_offset_is_refused(void)
{
	struct ibv_context *context = CHECK(try_open_device(device_name));

	CHECK_REFUSED(map(context, SYSTEM_PAGE, 2), EINVAL);
	for (unsigned long page = CLOCK_PAGE + 1; page < 64; page++)
		CHECK_REFUSED(map(context, SYSTEM_PAGE, page), EINVAL);
	/* These are the right offsets to code that looks at too few bits. */
	for (int bit = 6; bit < 48; bit++) {
		CHECK_REFUSED(map(context, SYSTEM_PAGE, 1UL << bit | UAR_PAGE), EINVAL);
		CHECK_REFUSED(map(context, SYSTEM_PAGE, 1UL << bit | BLUEFLAME_PAGE), EINVAL);
	}
}

static void mapping_cannot_grow_into_a_neighbour(void)
{
	struct ibv_context *context = CHECK(try_open_device(device_name));
	void *uar = CHECK(map(context, SYSTEM_PAGE, UAR_PAGE));

	CHECK(mremap(uar, SYSTEM_PAGE, 2 * SYSTEM_PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
}

/* While a mapping lives, its page must not go to a new context. */
static void mapping_outlives_its_context(void)
{
	struct ibv_context *context = CHECK(try_open_device(device_name));
	struct page kept = look_up((uintptr_t)CHECK(map(context, SYSTEM_PAGE, UAR_PAGE)));

	CHECK_OK(ibv_close_device(context));
	for (int i = 0; i < 8; i++) {
		context = CHECK(try_open_device(device_name));
		CHECK(look_up((uintptr_t)CHECK(map(context, SYSTEM_PAGE, UAR_PAGE))).address != kept.address);
	}
}

static void uars_run_out_and_come_back(void)
{
	struct rlimit files = { 65536, 65536 };
	struct ibv_context *first = CHECK(try_open_device(device_name));
	struct ibv_device *device = first->device;
	struct raw_context context;
	int opened = 1;

	CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
	while (open_raw_context(device, &context))
		opened++;
	CHECK_EQ(errno, ENOMEM);
	CHECK(opened >= 16);

	CHECK_OK(ibv_close_device(first));
	CHECK(try_open_device(device_name));
	CHECK_REFUSED(open_raw_context(device, &context), ENOMEM);
}

/* The command in RAISE_INTERFACE brings the card's interface up, while only four pages are free. */
static void send_rings_leave_the_last_pages(void)
{
	struct rlimit files = { 65536, 65536 };
	struct ibv_device *device = CHECK(try_open_device(device_name))->device;
	struct raw_context last[4], context;

	CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
	for (size_t i = 0; i < ARRAY_SIZE(last); i++)
		CHECK(open_raw_context(device, &last[i]));
	while (open_raw_context(device, &context))
		continue;
	CHECK_EQ(errno, ENOMEM);
	for (size_t i = 0; i < ARRAY_SIZE(last); i++)
		CHECK_OK(close_raw_context(&last[i]));

	CHECK_OK(system(CHECK(getenv("RAISE_INTERFACE"))));
	for (size_t i = 0; i < ARRAY_SIZE(last); i++)
		CHECK(open_raw_context(device, &last[i]));
}

const struct test_case cases[] = {
	SCRIPTED_CASE(describe),
	SCRIPTED_CASE(blueflame_is_refused),
	SCRIPTED_CASE(send_rings_leave_the_last_pages),
	CASE(wrong_length_is_refused),
	CASE(wrong_offset_is_refused),
	CASE(mapping_cannot_grow_into_a_neighbour),
	CASE(mapping_outlives_its_context),
	CASE(uars_run_out_and_come_back),
	{}
};
