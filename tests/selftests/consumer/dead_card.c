// SPDX-License-Identifier: GPL-2.0
/* What becomes of outstanding requests when the card dies. */
#include "consumer.h"

#define OUTSTANDING 10

struct fatal_watch {
	struct ib_event_handler handler;
	atomic_t events;
};

static void count_fatal(struct ib_event_handler *handler, struct ib_event *event)
{
	if (event->event == IB_EVENT_DEVICE_FATAL)
		atomic_inc(&container_of(handler, struct fatal_watch, handler)->events);
}

int wait_for_death(struct ib_device *device)
{
	struct fatal_watch watch = {};
	bool died;

	INIT_IB_EVENT_HANDLER(&watch.handler, device, count_fatal);
	ib_register_event_handler(&watch.handler);
	pr_info("waiting for the card to die\n");
	died = wait_for_count(&watch.events, 1);
	ib_unregister_event_handler(&watch.handler);
	CHECK(died);
	return 0;
}

/* Argument: whether receives go to an SRQ. Those belong to no QP, so nothing flushes them. */
static int dead_card_flushes_each_request_once(struct rig *rig)
{
	int flushed = rig->arguments[0] ? OUTSTANDING : 2 * OUTSTANDING;
	struct endpoint *end = &rig->local;
	unsigned long seen = 0;
	struct ib_ud_wr send;
	struct ib_wc wc;

	if (rig->arguments[0])
		CHECK_OK(create_srq(end, 15, 1));
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	send = send_request(end, &rig->remote, NULL);
	for (int id = 0; id < OUTSTANDING; id++) {
		send.wr.wr_id = id;
		send.wr.send_flags = id % 2 ? IB_SEND_SIGNALED : 0;
		CHECK_OK(ib_post_send(end->qp, &send.wr, NULL));
		CHECK_OK(post_receive(end, piece(end, 0, 8), OUTSTANDING + id));
	}
	CHECK_OK(ib_req_notify_cq(end->cq, IB_CQ_NEXT_COMP));
	CHECK_OK(wait_for_death(end->device));

	CHECK(wait_for_count(&end->cq_events, 1));
	for (int i = 0; i < flushed; i++) {
		CHECK_OK(expect_completion(end, IB_WC_WR_FLUSH_ERR, &wc));
		CHECK(wc.wr_id < flushed && !__test_and_set_bit(wc.wr_id, &seen));
	}
	CHECK_OK(expect_no_completion(end));
	CHECK_OK(set_qp_state(end->qp, IB_QPS_ERR));
	return expect_no_completion(end);
}

const struct consumer_case dead_card_cases[] = {
	SCRIPTED_CASE(dead_card_flushes_each_request_once),
	{}
};
