// SPDX-License-Identifier: GPL-2.0
/* The macros that kernel_compat.rs needs, as functions. */

#include <linux/spinlock.h>

unsigned long rust_hca_compat_spin_lock_irqsave(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	return flags;
}

bool rust_hca_compat_spin_trylock_irqsave(spinlock_t *lock, unsigned long *flags)
{
	return spin_trylock_irqsave(lock, *flags);
}

void rust_hca_compat_spin_unlock_irqrestore(spinlock_t *lock, unsigned long flags)
{
	spin_unlock_irqrestore(lock, flags);
}

void rust_hca_compat_wmb(void)
{
	wmb();
}

void rust_hca_compat_dma_rmb(void)
{
	dma_rmb();
}

void rust_hca_compat_dma_wmb(void)
{
	dma_wmb();
}

void rust_hca_compat_smp_mb(void)
{
	smp_mb();
}
