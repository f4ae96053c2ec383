// SPDX-License-Identifier: GPL-2.0
/* Doorbells that pile up while the model's send engine is paused. */
#include "support/node.h"

/* One doorbell serves all that its QP has queued, so each needs a QP to itself. */
#define SENDERS 1300

/* Argument: how many bursts. */
static void bursts_arrive_in_order(void)
{
	static struct ibv_qp *senders[SENDERS];
	struct ibv_qp_init_attr attr;
	struct ibv_ah_attr path;
	struct ibv_send_wr wr;

	open_nodes();
	local.cq = CHECK(ibv_create_cq(local.context, SENDERS, NULL, NULL, 0));
	remote.cq = CHECK(ibv_create_cq(remote.context, SENDERS, NULL, NULL, 0));
	attr = qp_request(&remote, IBV_QPT_UD);
	attr.cap.max_recv_wr = SENDERS;
	remote.qp = CHECK(ibv_create_qp(remote.pd, &attr));
	start_qp(remote.qp, &remote, NULL, 0);
	for (int i = 0; i < SENDERS; i++) {
		attr = qp_request(&local, IBV_QPT_UD);
		attr.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
		senders[i] = CHECK(ibv_create_qp(local.pd, &attr));
		start_qp(senders[i], &local, NULL, 0);
	}

	struct ibv_sge sge = piece(&local, 0, 8);

	path = path_to(&remote, 1);
	wr = request(IBV_WR_SEND_WITH_IMM, &sge, &remote);
	wr.wr.ud.ah = CHECK(ibv_create_ah(local.pd, &path));
	wr.wr.ud.remote_qpn = remote.qp->qp_num;
	wr.wr.ud.remote_qkey = QKEY;
	for (unsigned long burst = 0; burst < argument(0); burst++) {
		CHECK_OK(system("hca-ctl pause --card 0"));
		for (int i = 0; i < SENDERS; i++) {
			post_receive(remote.qp, piece(&remote, 0, 64), 0);
			wr.imm_data = burst * SENDERS + i;
			/* A stride, so that order of QP numbers is not the right answer. */
			post(senders[i * 7 % SENDERS], &wr);
		}
		CHECK_OK(system("hca-ctl resume --card 0"));
		for (int i = 0; i < SENDERS; i++) {
			CHECK_EQ(expect_completion(remote.cq, IBV_WC_SUCCESS).imm_data, burst * SENDERS + i);
			expect_completion(local.cq, IBV_WC_SUCCESS);
		}
	}
}

const struct test_case cases[] = {
	SCRIPTED_CASE(bursts_arrive_in_order),
	{}
};
