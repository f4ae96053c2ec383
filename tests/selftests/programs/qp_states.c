// SPDX-License-Identifier: GPL-2.0
/* The QP state machine, and the attributes that its transitions take. */
#include "support/node.h"

static void query_returns_what_was_set(void)
{
	struct ibv_qp_attr attr;

	open_nodes();
	local.qp = create_qp(&local, IBV_QPT_RC);
	CHECK_EQ(query_qp(local.qp).qp_state, IBV_QPS_RESET);
	start_qp(local.qp, &local, &remote, 0x123456);

	attr = query_qp(local.qp);
	CHECK_EQ(attr.qp_state, IBV_QPS_RTS);
	CHECK_EQ(attr.path_mtu, IBV_MTU_2048);
	CHECK_EQ(attr.dest_qp_num, 0x123456);
	CHECK_EQ(attr.rq_psn, 0xfffffc);
	CHECK_EQ(attr.sq_psn, 0xfffffc);
	CHECK_EQ(attr.qp_access_flags, REMOTE_ACCESS);
	CHECK_EQ(attr.max_rd_atomic, 4);
	CHECK_EQ(attr.max_dest_rd_atomic, 4);
	CHECK_EQ(attr.min_rnr_timer, 12);
	CHECK_EQ(attr.timeout, 14);
	CHECK_EQ(attr.retry_cnt, 7);
	CHECK_EQ(attr.rnr_retry, 7);
	CHECK_EQ(attr.port_num, 1);
	CHECK_EQ(attr.ah_attr.dlid, port_lid(&remote, 1));
	CHECK(attr.cap.max_recv_wr >= QUEUE_DEPTH);
}

static void optional_attributes_in_rts(void)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = 20, .qp_access_flags = IBV_ACCESS_REMOTE_READ };
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	connect_nodes(IBV_QPT_RC);
	CHECK_OK(ibv_modify_qp(local.qp, &attr, IBV_QP_MIN_RNR_TIMER | IBV_QP_ACCESS_FLAGS));
	CHECK_EQ(query_qp(local.qp).min_rnr_timer, 20);
	CHECK_EQ(query_qp(local.qp).qp_access_flags, IBV_ACCESS_REMOTE_READ);
	CHECK_EQ(query_qp(local.qp).timeout, 14);

	sge = piece(&remote, 0, 8);
	wr = request(IBV_WR_RDMA_READ, &sge, &local);
	perform(&remote, &wr, IBV_WC_SUCCESS);
	wr.opcode = IBV_WR_RDMA_WRITE;
	post(remote.qp, &wr);
	CHECK(next_completion(remote.cq).status != IBV_WC_SUCCESS);
}

/* As far as RTR, which is enough to answer the peer. */
static void start_responder(uint8_t depth, enum ibv_rate rate)
{
	struct ibv_qp_attr attr;

	connect_nodes(IBV_QPT_RC);
	attr = query_qp(local.qp);
	attr.max_dest_rd_atomic = depth;
	attr.ah_attr.static_rate = rate;
	set_qp_state(local.qp, IBV_QPS_RESET);
	attr.qp_state = IBV_QPS_INIT;
	CHECK_OK(ibv_modify_qp(local.qp, &attr,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK_OK(ibv_modify_qp(local.qp, &attr,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
}

static enum ibv_wc_status peer_performs(enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge = piece(&remote, 0, 8);
	struct ibv_send_wr wr = request(opcode, &sge, &local);

	post(remote.qp, &wr);
	return next_completion(remote.cq).status;
}

static void read_depth_of_zero_serves_no_reads(void)
{
	start_responder(0, IBV_RATE_MAX);
	CHECK_EQ(peer_performs(IBV_WR_RDMA_WRITE), IBV_WC_SUCCESS);
	CHECK(peer_performs(IBV_WR_RDMA_READ) != IBV_WC_SUCCESS);
}

static void read_depth_is_rounded_up(void)
{
	start_responder(3, IBV_RATE_MAX);
	CHECK_EQ(query_qp(local.qp).max_dest_rd_atomic, 4);
}

static void rate_beyond_the_card_is_lowered(void)
{
	start_responder(1, IBV_RATE_120_GBPS);
	CHECK_EQ(peer_performs(IBV_WR_RDMA_READ), IBV_WC_SUCCESS);
	CHECK(query_qp(local.qp).ah_attr.static_rate != IBV_RATE_120_GBPS);
}

static void optional_attributes_of_a_ud_qp(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = 1 };
	const int all = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	static const enum ibv_qp_state states[] = {
		IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_RTS,
	};
	static const int masks[] = { IBV_QP_PKEY_INDEX, IBV_QP_PKEY_INDEX, IBV_QP_SQ_PSN, 0 };

	open_node(&local, device_name);
	local.qp = create_qp(&local, IBV_QPT_UD);
	CHECK_OK(ibv_modify_qp(local.qp, &attr, all));
	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		attr.qp_state = states[i];
		attr.qkey++;
		CHECK_OK(ibv_modify_qp(local.qp, &attr, IBV_QP_STATE | IBV_QP_QKEY | masks[i]));
		CHECK_EQ(query_qp(local.qp).qkey, attr.qkey);
		CHECK_EQ(query_qp(local.qp).qp_state, states[i]);
	}
}

static void bad_transitions_change_nothing(void)
{
	const int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	struct ibv_port_attr port;

	open_nodes();
	local.qp = create_qp(&local, IBV_QPT_RC);
	CHECK_OK(ibv_query_port(local.context, 1, &port));
	CHECK_EQ(ibv_modify_qp(local.qp, &attr, IBV_QP_STATE), EINVAL);
	attr.qp_state = IBV_QPS_INIT;
	CHECK_EQ(ibv_modify_qp(local.qp, &attr, init), EINVAL);
	attr.port_num = local.limits.phys_port_cnt + 1;
	CHECK_EQ(ibv_modify_qp(local.qp, &attr, init), EINVAL);
	attr.port_num = 1;
	CHECK_EQ(ibv_modify_qp(local.qp, &attr, init & ~IBV_QP_PORT), EINVAL);
	CHECK_EQ(ibv_modify_qp(local.qp, &attr, init | IBV_QP_QKEY), EINVAL);
	attr.pkey_index = port.pkey_tbl_len;
	CHECK_EQ(ibv_modify_qp(local.qp, &attr, init), EINVAL);
	CHECK_EQ(query_qp(local.qp).qp_state, IBV_QPS_RESET);

	remote.qp = create_qp(&remote, IBV_QPT_RC);
	connect_qps(&local, &remote);
	send_message(&local, &remote, 10);
}

static void error_flushes_in_order(void)
{
	connect_nodes(IBV_QPT_RC);
	for (int id = 0; id < QUEUE_DEPTH; id++)
		post_receive(local.qp, piece(&local, 0, 8), id);
	set_qp_state(local.qp, IBV_QPS_ERR);
	for (int id = 0; id < QUEUE_DEPTH; id++)
		CHECK_EQ(expect_completion(local.cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	expect_no_completion(local.cq);
}

static void reset_qp_can_be_used_again(void)
{
	connect_nodes(IBV_QPT_RC);
	for (int round = 0; round < 3; round++) {
		send_message(&local, &remote, 100);
		send_message(&remote, &local, 100);
		post_receive(local.qp, piece(&local, 0, 8), 0);
		set_qp_state(local.qp, IBV_QPS_RESET);
		set_qp_state(remote.qp, IBV_QPS_RESET);
		connect_qps(&local, &remote);
	}
}

static void drained_send_queue_holds_requests(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1, .timeout = 17 };
	struct ibv_send_wr wr;

	connect_nodes(IBV_QPT_RC);
	CHECK_OK(ibv_modify_qp(local.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	CHECK(expect_async_event(local.context, IBV_EVENT_SQ_DRAINED).element.qp == local.qp);
	CHECK_EQ(query_qp(local.qp).qp_state, IBV_QPS_SQD);
	CHECK_OK(ibv_modify_qp(local.qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT));
	CHECK_EQ(query_qp(local.qp).timeout, 17);

	send_message(&remote, &local, 10);
	wr = request(IBV_WR_SEND, NULL, &remote);
	post_receive(remote.qp, piece(&remote, 0, 8), 0);
	post(local.qp, &wr);
	expect_no_completion(remote.cq);
	set_qp_state(local.qp, IBV_QPS_RTS);
	expect_completion(local.cq, IBV_WC_SUCCESS);
	expect_completion(remote.cq, IBV_WC_SUCCESS);
}

static void ud_recovers_from_a_send_error(void)
{
	struct ibv_ah_attr path;
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	connect_nodes(IBV_QPT_UD);
	path = path_to(&remote, 1);
	sge = piece(&local, BUFFER_SIZE - 4, 8);
	wr = request(IBV_WR_SEND, &sge, &remote);
	wr.wr.ud.ah = CHECK(ibv_create_ah(local.pd, &path));
	wr.wr.ud.remote_qpn = remote.qp->qp_num;
	wr.wr.ud.remote_qkey = QKEY;
	perform(&local, &wr, IBV_WC_LOC_PROT_ERR);
	CHECK_EQ(query_qp(local.qp).qp_state, IBV_QPS_SQE);

	set_qp_state(local.qp, IBV_QPS_RTS);
	sge.length = 4;
	post_receive(remote.qp, piece(&remote, 0, PAGE), 0);
	perform(&local, &wr, IBV_WC_SUCCESS);
	expect_completion(remote.cq, IBV_WC_SUCCESS);
}

static void arm_alternate_path(struct node *node, struct node *peer)
{
	struct ibv_qp_attr attr = {
		.alt_ah_attr = path_to(peer, 2),
		.alt_port_num = 2,
		.alt_timeout = 15,
		.path_mig_state = IBV_MIG_REARM,
	};

	CHECK_OK(ibv_modify_qp(node->qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE));
	attr = query_qp(node->qp);
	CHECK_EQ(attr.alt_port_num, 2);
	CHECK_EQ(attr.alt_timeout, 15);
	CHECK_EQ(attr.alt_ah_attr.dlid, port_lid(peer, 2));
}

/* Needs both ports active. */
static void migrate_to_port_2(void)
{
	struct ibv_qp_attr attr = { .path_mig_state = IBV_MIG_MIGRATED };

	connect_nodes(IBV_QPT_RC);
	arm_alternate_path(&local, &remote);
	arm_alternate_path(&remote, &local);
	/* Each side arms when it hears from the other. */
	send_message(&local, &remote, 10);
	send_message(&remote, &local, 10);
	CHECK_EQ(query_qp(local.qp).path_mig_state, IBV_MIG_ARMED);

	CHECK_OK(ibv_modify_qp(local.qp, &attr, IBV_QP_PATH_MIG_STATE));
	send_message(&local, &remote, 5000);
	CHECK(expect_async_event(remote.context, IBV_EVENT_PATH_MIG).element.qp == remote.qp);
	send_message(&remote, &local, 5000);
	CHECK_EQ(query_qp(local.qp).ah_attr.port_num, 2);
	CHECK_EQ(query_qp(remote.qp).ah_attr.port_num, 2);
}

const struct test_case cases[] = {
	CASE(query_returns_what_was_set),
	CASE(optional_attributes_in_rts),
	CASE(read_depth_of_zero_serves_no_reads),
	CASE(read_depth_is_rounded_up),
	CASE(rate_beyond_the_card_is_lowered),
	CASE(optional_attributes_of_a_ud_qp),
	CASE(bad_transitions_change_nothing),
	CASE(error_flushes_in_order),
	CASE(reset_qp_can_be_used_again),
	CASE(drained_send_queue_holds_requests),
	CASE(ud_recovers_from_a_send_error),
	SCRIPTED_CASE(migrate_to_port_2),
	{}
};
