// SPDX-License-Identifier: GPL-2.0
/*
 * Writing a PCI address to <debugfs>/hca_consumer/shutdown does to that function what a power-off
 * does, and leaves the machine running to see the result.
 */
#include "consumer.h"

#include <linux/pci.h>

static ssize_t shutdown_write(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	char *address __free(kfree) = memdup_user_nul(text, min(size, PAGE_SIZE));
	struct device *device;

	if (IS_ERR(address))
		return PTR_ERR(address);
	device = bus_find_device_by_name(&pci_bus_type, NULL, strim(address));
	if (!device)
		return -ENODEV;
	scoped_guard(device, device)
		pci_bus_type.shutdown(device);
	put_device(device);
	return size;
}

const struct file_operations shutdown_operations = {
	.owner = THIS_MODULE,
	.write = shutdown_write,
};
