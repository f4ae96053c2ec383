// SPDX-License-Identifier: GPL-2.0
/*
 * Reading at the offset of a virtual address gives "PHYSICAL CACHING" from the
 * reader's page table. /proc/self/pagemap shows neither for I/O memory. On arm64, the
 * file also takes the kernel's addresses, less their top bit.
 */
#include "consumer.h"

#include <linux/bitfield.h>
#include <linux/mm.h>

#ifdef CONFIG_ARM64
/* Asks the MMU, which knows the kernel's mappings too. */
static int describe(unsigned long address, char *line, size_t size)
{
	const char *caching = "cached";
	u64 answer, attribute;

	scoped_guard(irqsave) {
		asm volatile("at s1e1r, %0" : : "r"(sign_extend64(address, 62)));
		isb();
		answer = read_sysreg_par();
	}
	if (answer & SYS_PAR_EL1_F)
		return -EFAULT;
	attribute = FIELD_GET(SYS_PAR_EL1_ATTR, answer);
	if (attribute == MAIR_ATTR_DEVICE_nGnRnE || attribute == MAIR_ATTR_DEVICE_nGnRE)
		caching = "uncached";
	else if (attribute == MAIR_ATTR_NORMAL_NC)
		caching = "write-combining";
	return scnprintf(line, size, "%#llx %s\n", answer & SYS_PAR_EL1_PA, caching);
}
#else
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
#endif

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
