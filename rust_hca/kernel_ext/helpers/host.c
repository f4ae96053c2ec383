// SPDX-License-Identifier: GPL-2.0

#include <linux/bottom_half.h>
#include <linux/crash_dump.h>
#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/ratelimit.h>
#include <linux/semaphore.h>
#include <linux/workqueue.h>

unsigned long rust_hca_helper_totalram_pages(void)
{
	return totalram_pages();
}

unsigned int rust_hca_helper_num_online_cpus(void)
{
	return num_online_cpus();
}

unsigned int rust_hca_helper_cache_line_size(void)
{
	return cache_line_size();
}

unsigned int rust_hca_helper_dma_get_cache_alignment(void)
{
	return dma_get_cache_alignment();
}

bool rust_hca_helper_is_kdump_kernel(void)
{
	return is_kdump_kernel();
}

void rust_hca_helper_local_bh_disable(void)
{
	local_bh_disable();
}

void rust_hca_helper_local_bh_enable(void)
{
	local_bh_enable();
}

void rust_hca_helper_ratelimit_default_init(struct ratelimit_state *state)
{
	ratelimit_default_init(state);
}

bool rust_hca_helper_within_rate_limit(struct ratelimit_state *state)
{
	return ___ratelimit(state, KBUILD_MODNAME);
}

void rust_hca_helper_sema_init(struct semaphore *semaphore, int permits)
{
	sema_init(semaphore, permits);
}

void rust_hca_helper_init_work_timer(struct delayed_work *work)
{
	timer_setup(&work->timer, delayed_work_timer_fn, TIMER_IRQSAFE);
}

void rust_hca_helper_work_on_any_cpu(long (*function)(void *), void *argument)
{
	work_on_cpu(WORK_CPU_UNBOUND, function, argument);
}

void rust_hca_helper_schedule_unbound_work(struct delayed_work *work, unsigned long delay)
{
	queue_delayed_work(system_dfl_wq, work, delay);
}
