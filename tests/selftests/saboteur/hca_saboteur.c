// SPDX-License-Identifier: GPL-2.0
/*
 * Fails allocations on a kernel that has kprobes but no CONFIG_FAULT_INJECTION, as Debian's.
 *
 * <debugfs>/hca_saboteur/fail-nth works as /proc/thread-self/fail-nth does. It reaches the
 * allocations that have code between require_start and require_end among their nearest callers.
 */
#include <linux/debugfs.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/stacktrace.h>
#include <linux/xarray.h>

/* Further from the driver, ACPI and procfs do not survive a failure. */
#define NEAREST_CALLERS 3
/* At most: this module's, the kprobe's, ftrace's and the allocator's. */
#define OWN_FRAMES 8
/* A probed function's frame points just behind the probe. */
#define PROBE_BYTES 8

static unsigned long require_start, require_end;
module_param(require_start, ulong, 0400);
module_param(require_end, ulong, 0400);

static bool single_pages;
module_param(single_pages, bool, 0400);
MODULE_PARM_DESC(single_pages, "Refuse every coherent DMA block of more than a page");

static bool empty_page_pools;
module_param(empty_page_pools, bool, 0400);
MODULE_PARM_DESC(empty_page_pools, "Give no page pool a new page");

/* By process id: how many allocations are left, the failing one included. */
static DEFINE_XARRAY(countdowns);
static struct dentry *folder;

static void *no_memory(void)
{
	return NULL;
}

/* The probe is at the allocator's first instruction, so another function can take its place. */
static int refuse(struct pt_regs *regs)
{
	instruction_pointer_set(regs, (unsigned long)no_memory);
	return 1;
}

/* Having one keeps a probe from being optimised, which would ignore the new instruction pointer. */
static void after_probe(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

static bool has_required_caller(const struct kprobe *probe)
{
	unsigned long frames[OWN_FRAMES + NEAREST_CALLERS];
	unsigned int count = stack_trace_save(frames, ARRAY_SIZE(frames), 0), allocator = 0;

	while (allocator < count && frames[allocator] - (unsigned long)probe->addr > PROBE_BYTES)
		allocator++;
	for (unsigned int i = allocator + 1; i < count && i <= allocator + NEAREST_CALLERS; i++)
		if (frames[i] >= require_start && frames[i] < require_end)
			return true;
	return false;
}

static unsigned long allocations_left(void)
{
	return xa_to_value(xa_load(&countdowns, current->pid));
}

static int count_down(struct kprobe *probe, struct pt_regs *regs)
{
	unsigned long left = in_task() ? allocations_left() : 0;

	if (!left || !has_required_caller(probe))
		return 0;
	/* The entry exists, so this allocates nothing. */
	xa_store(&countdowns, current->pid, xa_mk_value(left - 1), GFP_ATOMIC);
	return left == 1 ? refuse(regs) : 0;
}

/* Rust allocates with these, and frees by asking them for no bytes. */
static int count_down_realloc(struct kprobe *probe, struct pt_regs *regs)
{
	return regs_get_kernel_argument(regs, 1) ? count_down(probe, regs) : 0;
}

static int refuse_larger_blocks(struct kprobe *probe, struct pt_regs *regs)
{
	return single_pages && regs_get_kernel_argument(regs, 1) > PAGE_SIZE ? refuse(regs) : 0;
}

static int refuse_pool_pages(struct kprobe *probe, struct pt_regs *regs)
{
	return empty_page_pools ? refuse(regs) : 0;
}

#define PROBE(function, handler) \
	&(struct kprobe){ .symbol_name = #function, .pre_handler = handler, .post_handler = after_probe }

static struct kprobe *probes[] = {
	PROBE(krealloc_node_align_noprof, count_down_realloc),
	PROBE(kvrealloc_node_align_noprof, count_down_realloc),
	PROBE(__kmalloc_noprof, count_down),
	PROBE(__kmalloc_cache_noprof, count_down),
	PROBE(__kvmalloc_node_noprof, count_down),
	PROBE(dma_alloc_attrs, count_down),
	PROBE(dma_pool_alloc, count_down),
	/* Below dma_alloc_attrs(), so that its tracepoint shows the refusal. */
	PROBE(dma_direct_alloc, refuse_larger_blocks),
	PROBE(__page_pool_alloc_netmems_slow, refuse_pool_pages),
};

static ssize_t fail_nth_read(struct file *file, char __user *to, size_t size, loff_t *position)
{
	char text[16];
	int length = scnprintf(text, sizeof(text), "%lu\n", allocations_left());

	return simple_read_from_buffer(to, size, position, text, length);
}

static ssize_t fail_nth_write(struct file *file, const char __user *from, size_t size, loff_t *position)
{
	unsigned int nth;
	int error = kstrtouint_from_user(from, size, 0, &nth);

	if (!error)
		error = xa_err(xa_store(&countdowns, current->pid, nth ? xa_mk_value(nth) : NULL, GFP_KERNEL));
	if (error)
		return error;
	return size;
}

static const struct file_operations fail_nth_operations = {
	.owner = THIS_MODULE,
	.read = fail_nth_read,
	.write = fail_nth_write,
};

static int __init saboteur_init(void)
{
	int error = register_kprobes(probes, ARRAY_SIZE(probes));

	if (error)
		return error;
	folder = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("fail-nth", 0600, folder, NULL, &fail_nth_operations);
	return 0;
}

static void __exit saboteur_exit(void)
{
	debugfs_remove(folder);
	unregister_kprobes(probes, ARRAY_SIZE(probes));
	/* A task may have been preempted on its way into no_memory(). */
	synchronize_rcu_tasks();
	xa_destroy(&countdowns);
}

module_init(saboteur_init);
module_exit(saboteur_exit);
MODULE_DESCRIPTION("Failed allocations for the tests of rust_hca");
MODULE_LICENSE("GPL");
