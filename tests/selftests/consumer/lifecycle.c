// SPDX-License-Identifier: GPL-2.0
/* What becomes of outstanding requests when a QP ends. */
#include "consumer.h"

#define OUTSTANDING 10

struct tally {
	struct ib_cqe cqe;
	atomic_t flushed;
};

static void count_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		atomic_inc(&container_of(wc->wr_cqe, struct tally, cqe)->flushed);
}

static int post_and_drain(struct rig *rig, struct ib_cq *cq, struct tally *sends,
			  struct tally *receives)
{
	struct ib_qp_init_attr local = qp_request(&rig->local, IB_QPT_RC);
	struct ib_qp_init_attr remote = qp_request(&rig->remote, IB_QPT_RC);
	struct ib_recv_wr receive = { .wr_cqe = &receives->cqe };
	struct ib_ud_wr send;

	local.send_cq = local.recv_cq = cq;
	CHECK_OK(create_qp(&rig->local, &local));
	CHECK_OK(create_qp(&rig->remote, &remote));
	CHECK_OK(connect_qps(rig));
	send = send_request(&rig->local, &rig->remote, NULL);
	send.wr.wr_cqe = &sends->cqe;
	for (int i = 0; i < OUTSTANDING; i++) {
		CHECK_OK(ib_post_send(rig->local.qp, &send.wr, NULL));
		CHECK_OK(ib_post_recv(rig->local.qp, &receive, NULL));
	}

	ib_drain_sq(rig->local.qp);
	CHECK_EQ(atomic_read(&sends->flushed), OUTSTANDING);
	ib_drain_rq(rig->local.qp);
	CHECK_EQ(atomic_read(&receives->flushed), OUTSTANDING);
	return 0;
}

static int drain_waits_for_every_flush(struct rig *rig)
{
	static const enum ib_poll_context contexts[] = {
		IB_POLL_SOFTIRQ, IB_POLL_WORKQUEUE, IB_POLL_DIRECT,
	};

	for (int i = 0; i < ARRAY_SIZE(contexts); i++) {
		struct tally sends = { .cqe.done = count_flush }, receives = sends;
		struct ib_cq *cq;
		int error;

		CREATE(cq, ib_alloc_cq(rig->local.device, NULL, 4 * QUEUE_DEPTH, 0, contexts[i]));
		error = post_and_drain(rig, cq, &sends, &receives);
		if (rig->local.qp)
			ib_destroy_qp(no_free_ptr(rig->local.qp));
		ib_free_cq(cq);
		CHECK_OK(error);
	}
	return 0;
}

static int destroyed_qp_leaves_no_completion(struct rig *rig)
{
	struct ib_ud_wr send;

	/* The SRQ must also get its entries back. */
	CHECK_OK(create_srq(&rig->local, 15, 1));
	for (int round = 0; round < 4; round++) {
		CHECK_OK(connect_rig(rig, IB_QPT_RC));
		send = send_request(&rig->remote, &rig->local, NULL);
		for (int id = 0; id < OUTSTANDING; id++) {
			CHECK_OK(post_receive(&rig->local, piece(&rig->local, 0, 8), id));
			CHECK_OK(perform(&rig->remote, &send.wr, IB_WC_SUCCESS));
		}
	}
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CHECK_OK(expect_no_completion(&rig->local));
	return send_message(&rig->remote, &rig->local, 8, 0);
}

const struct consumer_case lifecycle_cases[] = {
	CASE(drain_waits_for_every_flush),
	CASE(destroyed_qp_leaves_no_completion),
	{}
};
