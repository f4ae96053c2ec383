// SPDX-License-Identifier: GPL-2.0
/* post_send, post_recv, poll_cq and req_notify_cq. */
#include "consumer.h"

#include <linux/delay.h>

static int sends_on_each_transport(struct rig *rig)
{
	static const enum ib_qp_type types[] = { IB_QPT_RC, IB_QPT_UC, IB_QPT_UD };

	for (int i = 0; i < ARRAY_SIZE(types); i++) {
		CHECK_OK(connect_rig(rig, types[i]));
		for (size_t size = 1; size <= (types[i] == IB_QPT_UD ? 2048 : BUFFER_SIZE); size *= 5) {
			CHECK_OK(send_message(&rig->local, &rig->remote, size, 0));
			CHECK_OK(send_message(&rig->remote, &rig->local, size, 0));
		}
	}
	return 0;
}

static int send_with_immediate(struct rig *rig)
{
	struct ib_ud_wr send;
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	send = send_request(&rig->local, &rig->remote, NULL);
	send.wr.opcode = IB_WR_SEND_WITH_IMM;
	send.wr.ex.imm_data = cpu_to_be32(0x01020304);
	CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, 64), 0));
	CHECK_OK(perform(&rig->local, &send.wr, IB_WC_SUCCESS));
	CHECK_OK(expect_completion(&rig->remote, IB_WC_SUCCESS, &wc));
	CHECK(wc.wc_flags & IB_WC_WITH_IMM);
	CHECK_EQ(be32_to_cpu(wc.ex.imm_data), 0x01020304);
	CHECK_EQ(wc.src_qp, rig->local.qp->qp_num);
	CHECK_EQ(wc.slid, rig->local.lid);
	return 0;
}

static int bad_send_stops_the_list(struct rig *rig)
{
	static struct ib_sge too_many[100];
	const struct ib_send_wr *bad = NULL;
	struct ib_send_wr wrs[3];
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	for (int i = 0; i < ARRAY_SIZE(wrs); i++) {
		CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, 8), i));
		wrs[i] = send_request(&rig->local, &rig->remote, NULL).wr;
		wrs[i].wr_id = i;
		wrs[i].next = i + 1 < ARRAY_SIZE(wrs) ? &wrs[i + 1] : NULL;
	}
	wrs[1].sg_list = too_many;
	wrs[1].num_sge = ARRAY_SIZE(too_many);

	CHECK_EQ(ib_post_send(rig->local.qp, wrs, &bad), -EINVAL);
	CHECK(bad == &wrs[1]);
	CHECK_OK(expect_completion(&rig->local, IB_WC_SUCCESS, &wc));
	CHECK_EQ(wc.wr_id, 0);
	CHECK_OK(expect_no_completion(&rig->local));
	return perform(&rig->local, &wrs[2], IB_WC_SUCCESS);
}

static int full_receive_queue_stops_the_list(struct rig *rig)
{
	static struct ib_recv_wr wrs[2 * QUEUE_DEPTH + 1];
	const struct ib_recv_wr *bad = NULL;
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	for (int i = 0; i < ARRAY_SIZE(wrs); i++) {
		wrs[i].wr_id = i;
		wrs[i].next = i + 1 < ARRAY_SIZE(wrs) ? &wrs[i + 1] : NULL;
	}
	CHECK_EQ(ib_post_recv(rig->local.qp, wrs, &bad), -ENOMEM);
	CHECK(bad >= &wrs[QUEUE_DEPTH]);

	CHECK_OK(set_qp_state(rig->local.qp, IB_QPS_ERR));
	for (int i = 0; i < bad - wrs; i++) {
		CHECK_OK(expect_completion(&rig->local, IB_WC_WR_FLUSH_ERR, &wc));
		CHECK_EQ(wc.wr_id, i);
	}
	return expect_no_completion(&rig->local);
}

static int full_send_queue_is_refused(struct rig *rig)
{
	struct ib_ud_wr send;
	int posted = 0, error;

	/* The peer has posted no receive, so nothing completes. */
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	send = send_request(&rig->local, &rig->remote, NULL);
	while (!(error = ib_post_send(rig->local.qp, &send.wr, NULL)))
		CHECK(++posted <= 4 * QUEUE_DEPTH);
	CHECK_EQ(error, -ENOMEM);
	CHECK(posted >= QUEUE_DEPTH);
	return 0;
}

static int solicited_events(struct rig *rig)
{
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	for (int round = 1; round <= 5; round++) {
		CHECK_OK(ib_req_notify_cq(rig->local.cq, IB_CQ_SOLICITED));
		CHECK_OK(send_message(&rig->remote, &rig->local, 8, 0));
		msleep(QUIET_MS / 4);
		CHECK_EQ(atomic_read(&rig->local.cq_events), round - 1);
		CHECK_OK(send_message(&rig->remote, &rig->local, 8, IB_SEND_SOLICITED));
		CHECK(wait_for_count(&rig->local.cq_events, round));
	}
	return 0;
}

static int srq_and_its_limit(struct rig *rig)
{
	struct ib_srq_attr attr = { .srq_limit = 2 };
	struct ib_ud_wr send;
	struct ib_wc wc;

	CHECK_OK(create_srq(&rig->local, 15, 2));
	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	for (int i = 0; i < 40; i++)
		CHECK_OK(send_message(&rig->remote, &rig->local, 100, 0));

	for (int id = 0; id < 5; id++)
		CHECK_OK(post_receive(&rig->local, piece(&rig->local, 0, 8), id));
	CHECK_OK(ib_modify_srq(rig->local.srq, &attr, IB_SRQ_LIMIT));
	send = send_request(&rig->remote, &rig->local, NULL);
	for (int id = 0; id < 5; id++) {
		CHECK_OK(perform(&rig->remote, &send.wr, IB_WC_SUCCESS));
		CHECK_OK(expect_completion(&rig->local, IB_WC_SUCCESS, &wc));
		CHECK_EQ(wc.wr_id, id);
	}
	CHECK(wait_for_count(&rig->local.srq_limit_events, 1));
	return 0;
}

static int use_fast_path(struct rig *rig)
{
	struct rdma_ah_attr path = {
		.type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1, .ib.dlid = rig->remote.lid,
	};
	struct ib_ud_wr send = send_request(&rig->local, &rig->remote, NULL);
	struct ib_wc wc;

	CHECK_EQ(ib_poll_cq(rig->local.cq, 1, &wc), 0);
	CHECK_OK(ib_req_notify_cq(rig->local.cq, IB_CQ_NEXT_COMP));
	CHECK_OK(post_receive(&rig->local, piece(&rig->local, 0, 64), 0));
	CHECK_OK(ib_post_send(rig->local.qp, &send.wr, NULL));

	CREATE(send.ah, rdma_create_ah(rig->local.pd, &path, 0));
	CHECK_OK(rdma_query_ah(send.ah, &path));
	rdma_destroy_ah(send.ah, 0);
	CHECK_EQ(rdma_ah_get_dlid(&path), rig->remote.lid);
	CHECK(irqs_disabled());
	return 0;
}

/* The debug kernel also reports any call here that might sleep. */
static int fast_path_with_interrupts_off(struct rig *rig)
{
	static DEFINE_SPINLOCK(lock);

	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	scoped_guard(spinlock_irqsave, &lock)
		CHECK_OK(use_fast_path(rig));
	CHECK(wait_for_count(&rig->local.cq_events, 1));
	return 0;
}

/* The card counts entries in 16 bits. Only the last send of each list is signalled. */
static int indices_pass_65536(struct rig *rig)
{
	static struct ib_send_wr wrs[QUEUE_DEPTH - 1];
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	for (u32 first = 0; first < 66000; first += ARRAY_SIZE(wrs)) {
		for (int i = 0; i < ARRAY_SIZE(wrs); i++) {
			bool last = i + 1 == ARRAY_SIZE(wrs);

			CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, 8), first + i));
			wrs[i] = (struct ib_send_wr){
				.next = last ? NULL : &wrs[i + 1],
				.wr_id = first + i,
				.opcode = IB_WR_SEND_WITH_IMM,
				.send_flags = last ? IB_SEND_SIGNALED : 0,
				.ex.imm_data = cpu_to_be32(first + i),
			};
		}
		CHECK_OK(ib_post_send(rig->local.qp, wrs, NULL));
		for (u32 id = first; id < first + ARRAY_SIZE(wrs); id++) {
			CHECK_OK(expect_completion(&rig->remote, IB_WC_SUCCESS, &wc));
			CHECK_EQ(wc.wr_id, id);
			CHECK_EQ(be32_to_cpu(wc.ex.imm_data), id);
		}
		CHECK_OK(expect_completion(&rig->local, IB_WC_SUCCESS, &wc));
		CHECK_EQ(wc.wr_id, first + ARRAY_SIZE(wrs) - 1);
	}
	return 0;
}

static int hears_own_multicast(struct rig *rig, bool blocked)
{
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1, .ib.dlid = 0xc001 };
	struct ib_qp_init_attr attr = qp_request(&rig->local, IB_QPT_UD);
	union ib_gid group = OWN_GROUP;
	struct endpoint *end = &rig->local;
	struct ib_ud_wr send;
	int error;
	struct ib_wc wc;

	if (!end->ah) {
		rdma_ah_set_grh(&path, &group, 0, 0, 1, 0);
		CREATE(end->ah, rdma_create_ah(end->pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	}
	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	attr.create_flags = blocked ? IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK : 0;
	CHECK_OK(create_qp(end, &attr));
	CHECK_OK(set_qp_state(rig->remote.qp, IB_QPS_RESET));
	CHECK_OK(connect_qps(rig));
	CHECK_OK(post_receive(end, piece(end, 0, 64), 0));
	send = send_request(end, end, NULL);
	send.remote_qpn = IB_MULTICAST_QPN;

	CHECK_OK(ib_attach_mcast(end->qp, &group, 0xc001));
	error = ib_post_send(end->qp, &send.wr, NULL) ?: expect_completion(end, IB_WC_SUCCESS, &wc);
	if (!error)
		error = blocked ? expect_no_completion(end) : expect_completion(end, IB_WC_SUCCESS, &wc);
	CHECK_OK(ib_detach_mcast(end->qp, &group, 0xc001));
	return error;
}

int multicast_loopback_can_be_blocked(struct rig *rig)
{
	return hears_own_multicast(rig, false) ?: hears_own_multicast(rig, true);
}

const struct consumer_case posting_cases[] = {
	CASE(sends_on_each_transport),
	CASE(send_with_immediate),
	CASE(bad_send_stops_the_list),
	CASE(full_receive_queue_stops_the_list),
	CASE(full_send_queue_is_refused),
	CASE(solicited_events),
	CASE(srq_and_its_limit),
	CASE(fast_path_with_interrupts_off),
	CASE(indices_pass_65536),
	CASE(multicast_loopback_can_be_blocked),
	{}
};
