// SPDX-License-Identifier: GPL-2.0
/* A QP's event handler runs in a workqueue, as ib_verbs.h promises. */
#include "consumer.h"

#include <linux/delay.h>

/* In the order in which cause_events() causes them. */
static const enum ib_event_type caused[] = {
	IB_EVENT_COMM_EST, IB_EVENT_SQ_DRAINED, IB_EVENT_QP_LAST_WQE_REACHED,
};

/* Its handler sleeps until it is woken, and then some more. */
struct sleeper {
	struct completion wake;
	atomic_t begun, ended;
	enum ib_event_type seen[ARRAY_SIZE(caused)];
	bool could_not_sleep;
	/* Whether the handler queries its QP, which takes a command and so an event. */
	bool queries;
	int query_error;
};

static void sleep_in_handler(struct ib_event *event, void *context)
{
	struct sleeper *sleeper = context;
	int index = atomic_inc_return(&sleeper->begun) - 1;
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	if (index < ARRAY_SIZE(sleeper->seen))
		sleeper->seen[index] = event->event;
	if (may_sleep()) {
		wait_for_completion(&sleeper->wake);
		if (sleeper->queries)
			sleeper->query_error = ib_query_qp(event->element.qp, &attr, IB_QP_STATE, &init);
		msleep(QUIET_MS);
	} else {
		sleeper->could_not_sleep = true;
	}
	atomic_inc(&sleeper->ended);
}

/* Gives the local end a QP in RTR, on an SRQ, and runs `test` on it. */
static int with_sleeper(struct rig *rig, int (*test)(struct rig *rig, struct sleeper *sleeper))
{
	struct ib_qp_init_attr local, remote = qp_request(&rig->remote, IB_QPT_RC);
	struct sleeper sleeper = { .wake = COMPLETION_INITIALIZER_ONSTACK(sleeper.wake) };
	int error;

	CHECK_OK(create_srq(&rig->local, 15, 1));
	CHECK_OK(create_qp(&rig->remote, &remote));
	local = qp_request(&rig->local, IB_QPT_RC);
	local.event_handler = sleep_in_handler;
	local.qp_context = &sleeper;
	CHECK_OK(create_qp(&rig->local, &local));

	error = advance_qp(rig->local.qp, IB_QPS_RTR, rig->remote.lid, rig->remote.qp->qp_num) ?:
		advance_qp(rig->remote.qp, IB_QPS_RTS, rig->local.lid, rig->local.qp->qp_num) ?:
		test(rig, &sleeper);
	complete_all(&sleeper.wake);
	if (rig->local.qp)
		ib_destroy_qp(no_free_ptr(rig->local.qp));
	/* Even if the destruction has not waited for it. */
	wait_for_count(&sleeper.ended, atomic_read(&sleeper.begun));
	return error;
}

/* The first message to reach a QP in RTR raises COMM_EST. */
static int cause_first_event(struct rig *rig, struct sleeper *sleeper)
{
	CHECK_OK(send_message(&rig->remote, &rig->local, 8, 0));
	CHECK(wait_for_count(&sleeper->begun, 1));
	return 0;
}

static int cause_events(struct rig *rig, struct sleeper *sleeper)
{
	struct ib_qp_attr ready = { .qp_state = IB_QPS_RTS, .timeout = 14 };
	struct ib_qp_attr drain = { .qp_state = IB_QPS_SQD, .en_sqd_async_notify = true };
	struct ib_qp *qp = rig->local.qp;

	CHECK_OK(cause_first_event(rig, sleeper));
	CHECK_OK(ib_modify_qp(qp, &ready, IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT |
			      IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC));
	CHECK_OK(ib_modify_qp(qp, &drain, IB_QP_STATE | IB_QP_EN_SQD_ASYNC_NOTIFY));
	return set_qp_state(qp, IB_QPS_ERR);
}

static int query_from_the_handler(struct rig *rig, struct sleeper *sleeper)
{
	sleeper->queries = true;
	complete_all(&sleeper->wake);
	CHECK_OK(cause_first_event(rig, sleeper));
	CHECK(wait_for_count(&sleeper->ended, 1));
	CHECK(!sleeper->could_not_sleep);
	CHECK_OK(sleeper->query_error);
	return 0;
}

static int queue_behind_the_handler(struct rig *rig, struct sleeper *sleeper)
{
	CHECK_OK(cause_events(rig, sleeper));
	msleep(QUIET_MS);
	CHECK(!sleeper->could_not_sleep);
	CHECK_EQ(atomic_read(&sleeper->begun), 1);

	complete_all(&sleeper->wake);
	CHECK(wait_for_count(&sleeper->ended, ARRAY_SIZE(caused)));
	for (int i = 0; i < ARRAY_SIZE(caused); i++)
		CHECK_EQ(sleeper->seen[i], caused[i]);
	return 0;
}

/* The events that wait behind the handler may come first or be dropped, but none comes later. */
static int destroy_under_the_handler(struct rig *rig, struct sleeper *sleeper)
{
	int ended;

	CHECK_OK(cause_events(rig, sleeper));
	complete_all(&sleeper->wake);
	CHECK_OK(ib_destroy_qp(no_free_ptr(rig->local.qp)));
	ended = atomic_read(&sleeper->ended);
	msleep(2 * QUIET_MS);
	CHECK(!sleeper->could_not_sleep);
	CHECK_EQ(atomic_read(&sleeper->begun), ended);
	return 0;
}

static int qp_event_handler_may_sleep(struct rig *rig)
{
	return with_sleeper(rig, query_from_the_handler);
}

static int qp_events_keep_their_order(struct rig *rig)
{
	return with_sleeper(rig, queue_behind_the_handler);
}

static int destroy_qp_waits_for_its_handler(struct rig *rig)
{
	return with_sleeper(rig, destroy_under_the_handler);
}

const struct consumer_case qp_event_cases[] = {
	CASE(qp_event_handler_may_sleep),
	CASE(qp_events_keep_their_order),
	CASE(destroy_qp_waits_for_its_handler),
	{}
};
