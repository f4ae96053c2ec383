// SPDX-License-Identifier: GPL-2.0
/*
 * Reading at the offset of a virtual address gives "PHYSICAL CACHING" from the
 * reader's page table. /proc/self/pagemap shows neither for I/O memory.
 */
#include "consumer.h"

#include <linux/mm.h>

static const char *caching_of(pgprot_t protection)
{
	pgprotval_t bits = pgprot_val(protection) & _PAGE_CACHE_MASK;

	if (bits == cachemode2protval(_PAGE_CACHE_MODE_UC_MINUS) ||
	    bits == cachemode2protval(_PAGE_CACHE_MODE_UC))
		return "uncached";
	if (bits == cachemode2protval(_PAGE_CACHE_MODE_WC))
		return "write-combining";
	return "cached";
}

static int describe(unsigned long address, char *line, size_t size)
{
	struct follow_pfnmap_args walk = { .address = address };
	int length;

	guard(mmap_read_lock)(current->mm);
	walk.vma = vma_lookup(current->mm, address);
	if (!walk.vma || follow_pfnmap_start(&walk))
		return -EFAULT;
	length = scnprintf(line, size, "%#llx %s\n", (u64)PFN_PHYS(walk.pfn), caching_of(walk.pgprot));
	follow_pfnmap_end(&walk);
	return length;
}

static ssize_t page_table_read(struct file *file, char __user *text, size_t size, loff_t *address)
{
	char line[64];
	int length = describe(*address, line, sizeof(line));
	loff_t start = 0;

	return length < 0 ? length : simple_read_from_buffer(text, size, &start, line, length);
}

const struct file_operations page_table_operations = {
	.owner = THIS_MODULE,
	.read = page_table_read,
};
