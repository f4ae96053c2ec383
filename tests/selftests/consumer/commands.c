// SPDX-License-Identifier: GPL-2.0
/* Many more threads than the driver has command slots. */
#include "consumer.h"

#include <linux/kthread.h>

#define CALLERS 64
#define COMMANDS (20 * CALLERS)
/* In a fair queue, each of the other callers is served about once. */
#define MOST_SERVED_MEANWHILE (3 * CALLERS)

struct crowd {
	struct completion start;
	atomic_t served;
	struct caller {
		struct crowd *crowd;
		struct task_struct *thread;
		struct ib_qp *qp;
		/* The most commands that have completed during one of this caller's. */
		int served_meanwhile;
	} callers[CALLERS];
};

/* Each query is one QUERY_QP, and takes no lock that the callers share. */
static int issue_commands(void *context)
{
	struct caller *caller = context;
	atomic_t *served = &caller->crowd->served;
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int before;

	wait_for_completion(&caller->crowd->start);
	while ((before = atomic_read(served)) < COMMANDS) {
		CHECK_OK(ib_query_qp(caller->qp, &attr, IB_QP_STATE, &init));
		caller->served_meanwhile = max(caller->served_meanwhile,
					       atomic_fetch_inc(served) - before);
	}
	return 0;
}

/* On one CPU and without time slices, only the driver can let a caller overtake another. */
static int add_caller(struct endpoint *end, struct caller *caller)
{
	struct ib_qp_init_attr attr = qp_request(end, IB_QPT_UD);

	CREATE(caller->qp, ib_create_qp(end->pd, &attr));
	CHECK_OK(advance_qp(caller->qp, IB_QPS_INIT, 0, 0));
	CREATE(caller->thread, kthread_create(issue_commands, caller, KBUILD_MODNAME));
	get_task_struct(caller->thread);
	kthread_bind(caller->thread, cpumask_first(cpu_online_mask));
	sched_set_fifo_low(caller->thread);
	wake_up_process(caller->thread);
	return 0;
}

/* The script gives the commands a latency, so that they queue. */
static int commands_are_served_in_order(struct rig *rig)
{
	struct crowd *crowd __free(kfree) = kzalloc(sizeof(*crowd), GFP_KERNEL);
	int error = 0, worst = 0;

	CHECK(crowd);
	init_completion(&crowd->start);
	for (int i = 0; i < CALLERS && !error; i++) {
		crowd->callers[i].crowd = crowd;
		error = add_caller(&rig->local, &crowd->callers[i]);
	}
	error = error ?: wait_for_cue("the callers are ready");
	complete_all(&crowd->start);

	for (struct caller *caller = crowd->callers; caller < crowd->callers + CALLERS; caller++) {
		int result = caller->thread ? kthread_stop_put(caller->thread) : 0;

		error = error ?: result;
		worst = max(worst, caller->served_meanwhile);
	}
	for (int i = 0; i < CALLERS; i++)
		if (crowd->callers[i].qp)
			ib_destroy_qp(crowd->callers[i].qp);
	CHECK_OK(error);
	pr_info("commands served during one, with %d callers: %d at most\n", CALLERS, worst);
	/* Or they have not queued at all. */
	CHECK(worst >= CALLERS / 2);
	CHECK(worst <= MOST_SERVED_MEANWHILE);
	return 0;
}

const struct consumer_case command_cases[] = {
	SCRIPTED_CASE(commands_are_served_in_order),
	{}
};
