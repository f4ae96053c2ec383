// SPDX-License-Identifier: GPL-2.0
/* What the card finds in the rings when they wrap, fill up, are shared or are used again. */
#include "consumer.h"

#include <linux/delay.h>

#define LIST 8
#define SMALL_CQ 15
#define SRQ_DEPTH 7
/* More than the smallest event queue holds. */
#define MANY_CQS 300

static int connect_with(struct rig *rig, struct ib_qp_init_attr *local)
{
	struct ib_qp_init_attr remote = qp_request(&rig->remote, local->qp_type);

	CHECK_OK(create_qp(&rig->local, local));
	CHECK_OK(create_qp(&rig->remote, &remote));
	return connect_qps(rig);
}

/* Posts datagrams that nobody receives as one list, and waits for the last. */
static int send_list(struct rig *rig, struct ib_sge *sges, int sge_count, int count)
{
	struct ib_ud_wr *wrs __free(kfree) = kcalloc(count, sizeof(*wrs), GFP_KERNEL);

	CHECK(wrs);
	for (int i = 0; i < count; i++) {
		wrs[i] = send_request(&rig->local, &rig->remote, sges);
		wrs[i].wr.num_sge = sge_count;
		if (i + 1 < count) {
			wrs[i].wr.next = &wrs[i + 1].wr;
			wrs[i].wr.send_flags = 0;
		}
	}
	return perform(&rig->local, &wrs[0].wr, IB_WC_SUCCESS);
}

/* The model checks the stamps of whatever the card may prefetch. */
static int long_descriptors_lap_the_ring(struct rig *rig)
{
	struct ib_sge sge = piece(&rig->local, 0, 8);

	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	for (int i = 0; i < 4 * QUEUE_DEPTH; i++)
		CHECK_OK(send_list(rig, &sge, 1, 1));
	for (int i = 0; i < 4 * QUEUE_DEPTH; i += LIST)
		CHECK_OK(send_list(rig, &sge, 1, LIST));
	return 0;
}

static int one_list_fills_the_send_queue(struct rig *rig)
{
	struct ib_qp_init_attr attr = qp_request(&rig->local, IB_QPT_UD);

	CHECK_OK(connect_with(rig, &attr));
	return send_list(rig, NULL, 0, attr.cap.max_send_wr);
}

static int receive_ring_with_the_larger_stride(struct rig *rig)
{
	struct ib_qp_init_attr attr = qp_request(&rig->local, IB_QPT_UC);

	attr.cap.max_send_sge = 1;
	attr.cap.max_recv_sge = 16;
	CHECK_OK(connect_with(rig, &attr));
	return send_message(&rig->remote, &rig->local, 100, 0) ?:
	       send_message(&rig->local, &rig->remote, 100, 0);
}

static int empty_piece_gathers_nothing(struct rig *rig)
{
	struct ib_sge sges[] = { piece(&rig->local, 0, 0), piece(&rig->local, 0, 8) };
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, BUFFER_SIZE), 0));
	CHECK_OK(send_list(rig, sges, ARRAY_SIZE(sges), 1));
	CHECK_OK(expect_completion(&rig->remote, IB_WC_SUCCESS, &wc));
	CHECK_EQ(wc.byte_len, GRH_SIZE + 8);
	return 0;
}

static int reset_qp_forgets_its_requests(struct rig *rig)
{
	struct endpoint *local = &rig->local, *remote = &rig->remote;
	struct ib_sge sge = piece(remote, 0, 8);
	struct ib_ud_wr send;

	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	for (int i = 0; i < 3; i++) {
		CHECK_OK(send_message(local, remote, 8, 0));
		CHECK_OK(send_message(remote, local, 8, 0));
	}
	CHECK_OK(set_qp_state(local->qp, IB_QPS_RESET));
	CHECK_OK(advance_qp(local->qp, IB_QPS_RTS, 0, 0));

	/* No old receive takes this. */
	fill(local->buffer, BUFFER_SIZE, 0);
	send = send_request(remote, local, &sge);
	CHECK_OK(perform(remote, &send.wr, IB_WC_SUCCESS));
	CHECK_OK(expect_no_completion(local));
	CHECK(is_filled(local->buffer, BUFFER_SIZE, 0));

	/* And no old send follows the new one. */
	CHECK_OK(post_receive(remote, piece(remote, 0, BUFFER_SIZE), 0));
	CHECK_OK(post_receive(remote, piece(remote, 0, BUFFER_SIZE), 0));
	CHECK_OK(send_list(rig, NULL, 0, 1));
	CHECK_OK(expect_completion(remote, IB_WC_SUCCESS, &(struct ib_wc){}));
	return expect_no_completion(remote);
}

/* The card must stop at the end of a scatter list that leaves part of its descriptor unused. */
static int overflow_pieces(struct rig *rig, int count)
{
	struct endpoint *local = &rig->local;
	struct ib_sge sges[] = { piece(local, 0, 8), piece(local, 8, 8) };
	struct ib_recv_wr receive = { .sg_list = sges, .num_sge = count };
	struct ib_sge message = piece(&rig->remote, 0, 64);
	struct ib_ud_wr send;
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	CHECK_OK(local->srq ? ib_post_srq_recv(local->srq, &receive, NULL) :
			      ib_post_recv(local->qp, &receive, NULL));
	send = send_request(&rig->remote, local, &message);
	CHECK_OK(perform(&rig->remote, &send.wr, IB_WC_REM_INV_REQ_ERR));
	return expect_completion(local, IB_WC_LOC_LEN_ERR, &wc);
}

static int short_scatter_list_ends(struct rig *rig)
{
	CHECK_OK(overflow_pieces(rig, 1));
	CHECK_OK(create_srq(&rig->local, SRQ_DEPTH, 2));
	return overflow_pieces(rig, 2);
}

/* Runs `test` with a second datagram QP on the local end, which completes into `cq`. */
static int with_second_qp(struct rig *rig, struct ib_cq *cq,
			  int (*test)(struct rig *rig, struct endpoint *second))
{
	struct endpoint second = rig->local;
	struct ib_qp_init_attr attr;
	int error;

	second.cq = cq;
	second.qp = NULL;
	attr = qp_request(&second, IB_QPT_UD);
	CHECK_OK(create_qp(&second, &attr));
	error = advance_qp(second.qp, IB_QPS_RTS, 0, 0) ?: test(rig, &second);
	ib_destroy_qp(second.qp);
	return error;
}

static int deliver(struct rig *rig, struct endpoint *to)
{
	struct ib_ud_wr send = send_request(&rig->remote, to, NULL);

	return perform(&rig->remote, &send.wr, IB_WC_SUCCESS);
}

static int expect_id(struct endpoint *end, u64 id)
{
	struct ib_wc wc;

	CHECK_OK(expect_completion(end, IB_WC_SUCCESS, &wc));
	CHECK_EQ(wc.wr_id, id);
	return 0;
}

static int poll_out_of_order(struct rig *rig, struct endpoint *second)
{
	struct endpoint *first = &rig->local;
	struct ib_sge sge = piece(first, 0, GRH_SIZE);

	for (int round = 0; round < 3; round++) {
		for (int id = 0; id < SRQ_DEPTH; id++)
			CHECK_OK(post_receive(first, sge, id));
		CHECK_EQ(post_receive(first, sge, SRQ_DEPTH), -ENOMEM);
		for (int id = 0; id < SRQ_DEPTH; id++)
			CHECK_OK(deliver(rig, id % 2 ? second : first));
		for (int id = 1; id < SRQ_DEPTH; id += 2)
			CHECK_OK(expect_id(second, id));
		for (int id = 0; id < SRQ_DEPTH; id += 2)
			CHECK_OK(expect_id(first, id));
	}
	return 0;
}

static int srq_is_refilled_in_any_order(struct rig *rig)
{
	struct ib_cq_init_attr attr = { .cqe = SMALL_CQ };
	struct ib_cq *cq;
	int error;

	CHECK_OK(create_srq(&rig->local, SRQ_DEPTH, 1));
	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	CREATE(cq, ib_create_cq(rig->local.device, NULL, NULL, NULL, &attr));
	error = with_second_qp(rig, cq, poll_out_of_order);
	ib_destroy_cq(cq);
	return error;
}

/* Seven completions in each round, so that the gaps fall on every place of the ring. */
static int reset_between_completions(struct rig *rig, struct endpoint *second)
{
	struct endpoint *first = &rig->local;

	for (int round = 0; round <= SMALL_CQ; round++) {
		for (int id = 0; id < 7; id++) {
			struct endpoint *to = id % 2 ? second : first;

			CHECK_OK(post_receive(to, piece(to, 0, GRH_SIZE + id), id));
			CHECK_OK(deliver(rig, to));
		}
		CHECK_OK(set_qp_state(second->qp, IB_QPS_RESET));
		for (int id = 0; id < 7; id += 2)
			CHECK_OK(expect_id(first, id));
		CHECK_OK(advance_qp(second->qp, IB_QPS_RTS, 0, 0));
	}
	return expect_no_completion(first);
}

static int reset_qp_leaves_the_others_completions(struct rig *rig)
{
	struct ib_cq_init_attr attr = { .cqe = SMALL_CQ };

	ib_destroy_cq(no_free_ptr(rig->local.cq));
	CREATE(rig->local.cq, ib_create_cq(rig->local.device, NULL, NULL, NULL, &attr));
	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	return with_second_qp(rig, rig->local.cq, reset_between_completions);
}

static void count_event(struct ib_cq *cq, void *events)
{
	atomic_inc(events);
}

/* Leaves one completion in a CQ of its own. */
static int fill_own_cq(struct endpoint *end, atomic_t *events)
{
	struct ib_cq_init_attr cq = { .cqe = 1 };
	struct ib_qp_init_attr qp;

	CREATE(end->cq, ib_create_cq(end->device, count_event, NULL, events, &cq));
	qp = qp_request(end, IB_QPT_UD);
	qp.cap = (struct ib_qp_cap){ 1, 1, 1, 1 };
	CHECK_OK(create_qp(end, &qp));
	CHECK_OK(advance_qp(end->qp, IB_QPS_INIT, 0, 0));
	CHECK_OK(post_receive(end, piece(end, 0, 8), 0));
	return set_qp_state(end->qp, IB_QPS_ERR);
}

/* With one CPU, nothing is taken from the event queue until all have fired. */
static int many_cqs_fire_at_once(struct rig *rig)
{
	struct endpoint *ends __free(kvfree) = kvcalloc(MANY_CQS, sizeof(*ends), GFP_KERNEL);
	atomic_t events = ATOMIC_INIT(0);
	int error = 0;

	CHECK(ends);
	for (int i = 0; i < MANY_CQS && !error; i++) {
		ends[i].device = rig->local.device;
		ends[i].pd = rig->local.pd;
		error = fill_own_cq(&ends[i], &events);
	}
	if (!error) {
		scoped_guard(irqsave) {
			for (int i = 0; i < MANY_CQS; i++)
				ib_req_notify_cq(ends[i].cq, IB_CQ_NEXT_COMP);
			mdelay(QUIET_MS);
		}
		error = wait_for_count(&events, MANY_CQS) ? 0 : -ETIMEDOUT;
	}
	for (int i = 0; i < MANY_CQS; i++) {
		ends[i].pd = NULL;
		close_endpoint(&ends[i]);
	}
	return error;
}

const struct consumer_case ring_cases[] = {
	CASE(long_descriptors_lap_the_ring),
	CASE(one_list_fills_the_send_queue),
	CASE(receive_ring_with_the_larger_stride),
	SCRIPTED_CASE(empty_piece_gathers_nothing),
	CASE(reset_qp_forgets_its_requests),
	CASE(short_scatter_list_ends),
	CASE(srq_is_refilled_in_any_order),
	CASE(reset_qp_leaves_the_others_completions),
	CASE(many_cqs_fire_at_once),
	{}
};
