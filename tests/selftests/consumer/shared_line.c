// SPDX-License-Identifier: GPL-2.0
/*
 * Writing an interrupt's number to <debugfs>/hca_consumer/shared_line shares it as ACPI's SCI does,
 * with a one-shot handler, until the file is closed.
 */
#include "consumer.h"

#include <linux/interrupt.h>

static irqreturn_t not_ours(int irq, void *file)
{
	return IRQ_NONE;
}

static ssize_t shared_line_write(struct file *file, const char __user *text, size_t size,
				 loff_t *position)
{
	unsigned int irq;
	int error;

	if (file->private_data)
		return -EBUSY;
	error = kstrtouint_from_user(text, size, 10, &irq);
	if (error)
		return error;
	if (!irq)
		return -EINVAL;
	error = request_threaded_irq(irq, not_ours, not_ours, IRQF_SHARED | IRQF_ONESHOT,
				     KBUILD_MODNAME, file);
	if (error)
		return error;
	file->private_data = (void *)(unsigned long)irq;
	return size;
}

static int shared_line_release(struct inode *inode, struct file *file)
{
	if (file->private_data)
		free_irq((unsigned long)file->private_data, file);
	return 0;
}

const struct file_operations shared_line_operations = {
	.owner = THIS_MODULE,
	.write = shared_line_write,
	.release = shared_line_release,
};
