// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues and XRC. The card under test receives. */
#include <fcntl.h>

#include "support/xrc.h"

static void post_shared(struct ibv_srq *srq, int id)
{
	struct ibv_sge sge = piece(&local, id * 256, 256);
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	CHECK_OK(ibv_post_srq_recv(srq, &wr, &bad));
}

/* Returns the id of the receive that took the message. */
static int deliver(struct ibv_qp *sender, uint32_t srq_number)
{
	struct ibv_sge sge = piece(&remote, 0, 250);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, &local);
	uint32_t seed = next_random();
	struct ibv_wc wc;

	wr.qp_type.xrc.remote_srqn = srq_number;
	fill(remote.buffer, 250, seed);
	post(sender, &wr);
	expect_completion(remote.cq, IBV_WC_SUCCESS);
	wc = expect_completion(local.cq, IBV_WC_SUCCESS);
	CHECK(is_filled(local.buffer + wc.wr_id * 256, 250, seed));
	return wc.wr_id;
}

static struct ibv_srq *open_with_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 15, .max_sge = 1 } };

	open_nodes();
	return CHECK(ibv_create_srq(local.pd, &attr));
}

/* Returns the peer's QP. */
static struct ibv_qp *connect_to_srq(struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = qp_request(&local, IBV_QPT_RC);

	attr.srq = srq;
	local.qp = CHECK(ibv_create_qp(local.pd, &attr));
	remote.qp = create_qp(&remote, IBV_QPT_RC);
	connect_qps(&local, &remote);
	return remote.qp;
}

static void qps_share_an_srq(void)
{
	struct ibv_srq *srq = open_with_srq();
	struct ibv_qp *senders[] = { connect_to_srq(srq), connect_to_srq(srq), connect_to_srq(srq) };

	for (int id = 0; id < 10; id++)
		post_shared(srq, id);
	for (int i = 0; i < 100; i++) {
		CHECK_EQ(deliver(senders[i % 3], 0), i % 10);
		post_shared(srq, i % 10);
	}
	CHECK_EQ(ibv_destroy_srq(srq), EBUSY);
}

static void limit_event_comes_once(void)
{
	struct ibv_srq *srq = open_with_srq();
	struct ibv_qp *sender = connect_to_srq(srq);
	struct ibv_srq_attr attr = { .srq_limit = 4 };

	for (int id = 0; id < 10; id++)
		post_shared(srq, id);
	CHECK_OK(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
	for (int i = 0; i < 4; i++)
		deliver(sender, 0);
	CHECK(!is_readable(local.context->async_fd, QUIET_MS));
	CHECK_OK(ibv_query_srq(srq, &attr));
	CHECK_EQ(attr.srq_limit, 4);

	for (int i = 0; i < 5; i++)
		deliver(sender, 0);
	CHECK(expect_async_event(local.context, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
	CHECK(!is_readable(local.context->async_fd, QUIET_MS));
	CHECK_OK(ibv_query_srq(srq, &attr));
	CHECK_EQ(attr.srq_limit, 0);

	attr.srq_limit = attr.max_wr + 1;
	CHECK_EQ(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), EINVAL);
}

static void failed_qp_leaves_the_srq_alone(void)
{
	struct ibv_srq *srq = open_with_srq();
	struct ibv_qp *sender = connect_to_srq(srq);

	connect_to_srq(srq);
	post_shared(srq, 7);
	set_qp_state(local.qp, IBV_QPS_ERR);
	CHECK(expect_async_event(local.context, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == local.qp);
	CHECK_EQ(deliver(sender, 0), 7);
}

static struct ibv_xrcd *open_domain(int fd)
{
	return CHECK(try_open_xrcd(fd));
}

/* Returns the number of a new XRC SRQ, which holds one receive. */
static uint32_t make_xrc_srq(struct ibv_xrcd *domain, int id)
{
	struct ibv_srq *srq = CHECK(try_create_xrc_srq(domain));
	uint32_t number;

	post_shared(srq, id);
	CHECK_OK(ibv_get_srq_num(srq, &number));
	return number;
}

static void connect_xrc(struct ibv_xrcd *domain)
{
	struct ibv_qp_init_attr_ex sender = {
		.qp_type = IBV_QPT_XRC_SEND,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = remote.pd,
		.send_cq = remote.cq,
		.cap = { .max_send_wr = 8, .max_send_sge = 1 },
	};

	local.qp = CHECK(try_create_xrc_target(domain));
	remote.qp = CHECK(ibv_create_qp_ex(remote.context, &sender));
	connect_qps(&local, &remote);
}

static void xrc_reaches_each_srq_of_its_domain(void)
{
	struct ibv_xrcd *domain;
	uint32_t first, second;

	open_nodes();
	domain = open_domain(-1);
	first = make_xrc_srq(domain, 1);
	second = make_xrc_srq(domain, 2);
	connect_xrc(domain);
	CHECK_EQ(deliver(remote.qp, second), 2);
	CHECK_EQ(deliver(remote.qp, first), 1);
	CHECK_EQ(ibv_close_xrcd(domain), EBUSY);
}

static void xrc_cannot_reach_another_domain(void)
{
	struct ibv_send_wr wr;

	open_nodes();
	connect_xrc(open_domain(-1));
	wr = request(IBV_WR_SEND, NULL, &local);
	wr.qp_type.xrc.remote_srqn = make_xrc_srq(open_domain(-1), 1);
	post(remote.qp, &wr);
	CHECK(next_completion(remote.cq).status != IBV_WC_SUCCESS);
	expect_no_completion(local.cq);
}

static void shared_xrc_qp_outlives_its_creator(void)
{
	int file = fileno(CHECK(tmpfile()));
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp *created;

	open_nodes();
	connect_xrc(open_domain(file));
	created = local.qp;

	open_node(&local, device_name);
	attr.xrcd = open_domain(file);
	attr.qp_num = created->qp_num;
	CHECK(ibv_open_qp(local.context, &attr));
	CHECK_OK(ibv_destroy_qp(created));
	CHECK_EQ(deliver(remote.qp, make_xrc_srq(attr.xrcd, 3)), 3);
}

const struct test_case cases[] = {
	CASE(qps_share_an_srq),
	CASE(limit_event_comes_once),
	CASE(failed_qp_leaves_the_srq_alone),
	CASE(xrc_reaches_each_srq_of_its_domain),
	CASE(xrc_cannot_reach_another_domain),
	CASE(shared_xrc_qp_outlives_its_creator),
	{}
};
