// SPDX-License-Identifier: GPL-2.0

#include <linux/dma-map-ops.h>
#include <linux/dmapool.h>
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/pci.h>
#include <linux/pgtable.h>

bool rust_hca_helper_pci_channel_offline(struct pci_dev *pdev)
{
	return pci_channel_offline(pdev);
}

bool rust_hca_helper_pci_bar_is_memory(struct pci_dev *pdev, unsigned int bar)
{
	return pci_resource_flags(pdev, bar) & IORESOURCE_MEM;
}

bool rust_hca_helper_dev_is_dma_coherent(struct device *dev)
{
	return dev_is_dma_coherent(dev);
}

bool rust_hca_helper_has_write_combining(void)
{
	return pgprot_val(pgprot_writecombine(PAGE_KERNEL)) !=
	       pgprot_val(pgprot_noncached(PAGE_KERNEL));
}

void __iomem *rust_hca_helper_ioremap_wc(phys_addr_t start, size_t size)
{
	return ioremap_wc(start, size);
}

void rust_hca_helper_iowrite64_copy(void __iomem *to, const u64 *from, size_t count)
{
	__iowrite64_copy(to, from, count);
}

struct dma_pool *rust_hca_helper_dma_pool_create(const char *name, struct device *dev,
						 size_t size, size_t align, size_t boundary)
{
	return dma_pool_create(name, dev, size, align, boundary);
}

void rust_hca_helper_irq_spread(unsigned int irq, unsigned int nth, struct pci_dev *pdev)
{
	irq_set_affinity(irq, cpumask_of(cpumask_local_spread(nth, dev_to_node(&pdev->dev))));
}
