// SPDX-License-Identifier: GPL-2.0
/* Completion queues and their events. */
#include <unistd.h>

#include "support/node.h"

/* The peer sends, so that the completions appear on the card under test. */
static void cause_receives(int first, int count, unsigned int flags)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL, &local);

	wr.send_flags |= flags;
	for (int id = first; id < first + count; id++) {
		post_receive(local.qp, piece(&local, 0, 8), id);
		perform(&remote, &wr, IBV_WC_SUCCESS);
	}
}

static void expect_receives(int first, int count)
{
	for (int id = first; id < first + count; id++)
		CHECK_EQ(expect_completion(local.cq, IBV_WC_SUCCESS).wr_id, id);
}

static void connect_with_cq(struct ibv_cq *cq)
{
	local.cq = cq;
	local.qp = create_qp(&local, IBV_QPT_RC);
	remote.qp = create_qp(&remote, IBV_QPT_RC);
	connect_qps(&local, &remote);
}

static void one_event_for_each_request(void)
{
	connect_nodes(IBV_QPT_RC);
	for (int round = 0; round < 6; round++) {
		CHECK_OK(ibv_req_notify_cq(local.cq, false));
		cause_receives(0, 3, 0);
		expect_cq_event(&local);
		expect_receives(0, 3);
	}
	CHECK(!is_readable(local.channel->fd, QUIET_MS));
}

static void only_solicited_sends_wake(void)
{
	connect_nodes(IBV_QPT_RC);
	CHECK_OK(ibv_req_notify_cq(local.cq, true));
	cause_receives(0, 1, 0);
	CHECK(!is_readable(local.channel->fd, QUIET_MS));
	cause_receives(1, 1, IBV_SEND_SOLICITED);
	expect_cq_event(&local);
	expect_receives(0, 2);
}

static void every_vector_delivers(void)
{
	open_nodes();
	for (int vector = 0; vector < local.context->num_comp_vectors; vector++) {
		connect_with_cq(CHECK(ibv_create_cq(local.context, 8, NULL, local.channel, vector)));
		CHECK_OK(ibv_req_notify_cq(local.cq, false));
		cause_receives(0, 1, 0);
		expect_cq_event(&local);
	}
}

static void resize_keeps_what_is_queued(void)
{
	open_nodes();
	connect_with_cq(CHECK(ibv_create_cq(local.context, 15, NULL, NULL, 0)));
	/* The queued entries straddle the end of the ring. */
	cause_receives(0, 12, 0);
	expect_receives(0, 12);
	cause_receives(12, 10, 0);

	CHECK_OK(ibv_resize_cq(local.cq, 1000));
	CHECK(local.cq->cqe >= 1000);
	cause_receives(22, 30, 0);
	expect_receives(12, 30);

	CHECK(ibv_resize_cq(local.cq, 3) != 0);
	CHECK_OK(ibv_resize_cq(local.cq, 31));
	cause_receives(52, 15, 0);
	expect_receives(42, 25);
	expect_no_completion(local.cq);
}

static void moderation_waits_for_the_count_or_the_period(void)
{
	struct ibv_modify_cq_attr attr = {
		.attr_mask = IBV_CQ_ATTR_MODERATE,
		.moderate = { .cq_count = 4, .cq_period = 50000 },
	};
	struct timespec start, end;

	connect_nodes(IBV_QPT_RC);
	CHECK_OK(ibv_modify_cq(local.cq, &attr));
	CHECK_OK(ibv_req_notify_cq(local.cq, false));
	cause_receives(0, 4, 0);
	expect_cq_event(&local);
	expect_receives(0, 4);

	CHECK_OK(ibv_req_notify_cq(local.cq, false));
	clock_gettime(CLOCK_MONOTONIC, &start);
	cause_receives(0, 1, 0);
	expect_cq_event(&local);
	clock_gettime(CLOCK_MONOTONIC, &end);
	/* A lower bound, so a busy machine cannot break it. */
	CHECK((end.tv_sec - start.tv_sec) * 1000000 + (end.tv_nsec - start.tv_nsec) / 1000 >=
	      attr.moderate.cq_period / 2);
}

static void overrun_is_reported_to_the_owner(void)
{
	struct ibv_send_wr wr;

	open_nodes();
	connect_with_cq(CHECK(ibv_create_cq(local.context, 3, NULL, NULL, 0)));
	wr = request(IBV_WR_RDMA_WRITE, NULL, &remote);
	for (int i = 0; i < local.cq->cqe + 4; i++)
		post(local.qp, &wr);
	CHECK(expect_async_event(local.context, IBV_EVENT_CQ_ERR).element.cq == local.cq);
}

static uint64_t read_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK_OK(ibv_query_rt_values_ex(local.context, &values));
	return values.raw_clock.tv_sec * 1000000000ULL + values.raw_clock.tv_nsec;
}

static void timestamps_follow_the_clock(void)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_poll_cq_attr poll = {};
	struct ibv_device_attr_ex device;
	uint64_t before, stamp, mask;
	struct ibv_cq_ex *cq;

	open_nodes();
	CHECK_OK(ibv_query_device_ex(local.context, NULL, &device));
	if (!card_has(CLOCK, device.hca_core_clock))
		SKIP("the card has no clock");
	mask = device.completion_timestamp_mask;
	cq = CHECK(ibv_create_cq_ex(local.context, &attr));
	connect_with_cq(ibv_cq_ex_to_cq(cq));

	before = read_clock();
	usleep(1000);
	cause_receives(0, 1, 0);
	while (ibv_start_poll(cq, &poll) == ENOENT)
		usleep(100);
	stamp = ibv_wc_read_completion_ts(cq);
	ibv_end_poll(cq);
	usleep(1000);
	CHECK(((stamp - before) & mask) > 0);
	CHECK(((stamp - before) & mask) < ((read_clock() - before) & mask));
}

const struct test_case cases[] = {
	CASE(one_event_for_each_request),
	CASE(only_solicited_sends_wake),
	CASE(every_vector_delivers),
	CASE(resize_keeps_what_is_queued),
	CASE(moderation_waits_for_the_count_or_the_period),
	CASE(overrun_is_reported_to_the_owner),
	CASE(timestamps_follow_the_clock),
	{}
};
