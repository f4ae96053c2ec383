// SPDX-License-Identifier: GPL-2.0
/* Destroys QPs while the driver announces a dead card's flush. */
#include "consumer.h"

#include <linux/irq_work.h>

#define VICTIMS 4

/* A QP that is destroyed as soon as one of its handlers, or its CQ's, has run. */
struct victim {
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct irq_work stall;
	struct work_struct destruction;
	atomic_t announced, destroyed;
	int result;
};

static void destroy_victim(struct work_struct *work)
{
	struct victim *victim = container_of(work, struct victim, destruction);

	victim->result = ib_destroy_qp(no_free_ptr(victim->qp));
	atomic_inc(&victim->destroyed);
}

/*
 * Interrupts the driver as soon as it allows that, and holds it there while another CPU destroys
 * the QP. Whatever the driver still holds of the QP is then the last of it.
 */
static void stall_the_flush(struct irq_work *work)
{
	struct victim *victim = container_of(work, struct victim, stall);
	int other = cpumask_next_wrap(smp_processor_id(), cpu_online_mask);
	ktime_t deadline = ktime_add_ms(ktime_get(), 2 * QUIET_MS);

	queue_work_on(other, system_highpri_wq, &victim->destruction);
	while (other != smp_processor_id() && !atomic_read(&victim->destroyed) &&
	       ktime_before(ktime_get(), deadline))
		cpu_relax();
}

static void on_announcement(struct victim *victim)
{
	if (!atomic_xchg(&victim->announced, true))
		irq_work_queue(&victim->stall);
}

static void on_completion(struct ib_cq *cq, void *victim)
{
	on_announcement(victim);
}

static void on_event(struct ib_event *event, void *victim)
{
	on_announcement(victim);
}

/* It sends to itself and the SRQ is empty, so the send stays outstanding. */
static int prepare_victim(struct rig *rig, struct victim *victim)
{
	struct ib_qp_init_attr attr = qp_request(&rig->local, IB_QPT_RC);
	struct ib_send_wr send = { .opcode = IB_WR_SEND };
	struct ib_cq_init_attr cq = { .cqe = 4 * QUEUE_DEPTH };

	CREATE(victim->cq, ib_create_cq(rig->local.device, on_completion, NULL, victim, &cq));
	attr.send_cq = attr.recv_cq = victim->cq;
	attr.event_handler = on_event;
	attr.qp_context = victim;
	CREATE(victim->qp, ib_create_qp(rig->local.pd, &attr));
	CHECK_OK(advance_qp(victim->qp, IB_QPS_RTS, rig->local.lid, victim->qp->qp_num));
	CHECK_OK(ib_post_send(victim->qp, &send, NULL));
	return ib_req_notify_cq(victim->cq, IB_CQ_NEXT_COMP);
}

static int destroy_victims(struct rig *rig, struct victim *victims)
{
	CHECK_OK(create_srq(&rig->local, 15, 1));
	for (int i = 0; i < VICTIMS; i++)
		CHECK_OK(prepare_victim(rig, &victims[i]));
	for (int i = 0; i < VICTIMS; i++)
		CHECK(!atomic_read(&victims[i].announced));
	CHECK_OK(wait_for_death(rig->local.device));
	for (int i = 0; i < VICTIMS; i++) {
		CHECK(wait_for_count(&victims[i].destroyed, 1));
		CHECK_OK(victims[i].result);
	}
	return 0;
}

static int destroy_qps_during_the_flush(struct rig *rig)
{
	struct victim *victims __free(kfree) = kcalloc(VICTIMS, sizeof(*victims), GFP_KERNEL);
	int error;

	CHECK(victims);
	for (int i = 0; i < VICTIMS; i++) {
		victims[i].stall = IRQ_WORK_INIT_HARD(stall_the_flush);
		INIT_WORK(&victims[i].destruction, destroy_victim);
	}
	error = destroy_victims(rig, victims);
	for (struct victim *victim = victims; victim < victims + VICTIMS; victim++) {
		atomic_set(&victim->announced, true);
		irq_work_sync(&victim->stall);
		flush_work(&victim->destruction);
		if (victim->qp)
			ib_destroy_qp(victim->qp);
		if (victim->cq)
			ib_destroy_cq(victim->cq);
	}
	return error;
}

const struct consumer_case flush_race_cases[] = {
	SCRIPTED_CASE(destroy_qps_during_the_flush),
	{}
};
