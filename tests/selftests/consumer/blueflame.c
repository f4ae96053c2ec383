// SPDX-License-Identifier: GPL-2.0
/* Sends whose route to the card, BlueFlame or a doorbell, a script then checks. */
#include "consumer.h"

#include <linux/workqueue.h>

#define INLINE_SIZE 128

static int connect_for_inline(struct rig *rig, enum ib_qp_type type)
{
	struct ib_qp_init_attr local = qp_request(&rig->local, type);
	struct ib_qp_init_attr remote = qp_request(&rig->remote, type);

	local.cap.max_inline_data = INLINE_SIZE;
	CHECK_OK(create_qp(&rig->local, &local));
	CHECK(local.cap.max_inline_data >= INLINE_SIZE);
	CHECK_OK(create_qp(&rig->remote, &remote));
	return connect_qps(rig);
}

/* Arguments: the count, the QP type, and whether to send inline. */
static int single_sends(struct rig *rig)
{
	bool is_inline = rig->arguments[2];

	CHECK_OK((is_inline ? connect_for_inline : connect_rig)(rig, rig->arguments[1]));
	for (unsigned int i = 0; i < rig->arguments[0]; i++)
		CHECK_OK(send_message(&rig->local, &rig->remote, 1 + i % INLINE_SIZE,
				      is_inline ? IB_SEND_INLINE : 0));
	return 0;
}

/* Argument: how many lists of two sends. */
static int chained_sends(struct rig *rig)
{
	struct ib_ud_wr first, second;
	struct ib_wc wc;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	first = second = send_request(&rig->local, &rig->remote, NULL);
	first.wr.next = &second.wr;
	first.wr.send_flags = 0;
	for (unsigned int i = 0; i < rig->arguments[0]; i++) {
		for (int id = 0; id < 2; id++)
			CHECK_OK(post_receive(&rig->remote, piece(&rig->remote, 0, 8), id));
		CHECK_OK(perform(&rig->local, &first.wr, IB_WC_SUCCESS));
		for (int id = 0; id < 2; id++)
			CHECK_OK(expect_completion(&rig->remote, IB_WC_SUCCESS, &wc));
	}
	return 0;
}

struct sender {
	struct work_struct work;
	struct rig rig;
	int error;
};

/* Posts without a pause, so that the CPUs meet in the driver as often as can be. */
static int send_burst(struct rig *rig, u32 seed)
{
	struct endpoint *local = &rig->local, *remote = &rig->remote;
	struct ib_sge sge = { .length = INLINE_SIZE };
	struct ib_ud_wr send = send_request(local, remote, &sge);
	struct ib_wc wc;

	fill(local->buffer, QUEUE_DEPTH * INLINE_SIZE, seed);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		CHECK_OK(post_receive(remote, piece(remote, i * INLINE_SIZE, INLINE_SIZE), i));
	send.wr.send_flags |= IB_SEND_INLINE;
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		sge.addr = (uintptr_t)local->buffer + i * INLINE_SIZE;
		CHECK_OK(ib_post_send(local->qp, &send.wr, NULL));
	}
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		CHECK_OK(expect_completion(local, IB_WC_SUCCESS, &wc));
		CHECK_OK(expect_completion(remote, IB_WC_SUCCESS, &wc));
	}
	CHECK(is_filled(remote->buffer, QUEUE_DEPTH * INLINE_SIZE, seed));
	return 0;
}

static void run_sender(struct work_struct *work)
{
	struct sender *sender = container_of(work, struct sender, work);

	for (u32 burst = 0; burst < sender->rig.arguments[0] && !sender->error; burst++)
		sender->error = send_burst(&sender->rig, burst + sender->rig.local.qp->qp_num);
}

/* Argument: how many bursts of 64 each of two CPUs sends. */
static int parallel_sends(struct rig *rig)
{
	struct sender *senders __free(kfree) = kcalloc(2, sizeof(*senders), GFP_KERNEL);
	int error = 0;

	CHECK(senders && num_online_cpus() >= 2);
	for (int i = 0; i < 2 && !error; i++) {
		struct rig *own = &senders[i].rig;

		own->arguments[0] = rig->arguments[0];
		INIT_WORK(&senders[i].work, run_sender);
		error = open_endpoint(&own->local, rig->local.device) ?:
			open_endpoint(&own->remote, rig->remote.device) ?:
			connect_for_inline(own, IB_QPT_RC);
	}
	if (!error) {
		for (int i = 0; i < 2; i++)
			queue_work_on(cpumask_nth(i, cpu_online_mask), system_long_wq, &senders[i].work);
		for (int i = 0; i < 2; i++)
			flush_work(&senders[i].work);
	}
	for (int i = 0; i < 2; i++) {
		error = error ?: senders[i].error;
		close_endpoint(&senders[i].rig.local);
		close_endpoint(&senders[i].rig.remote);
	}
	return error;
}

const struct consumer_case blueflame_cases[] = {
	SCRIPTED_CASE(single_sends),
	SCRIPTED_CASE(chained_sends),
	SCRIPTED_CASE(parallel_sends),
	{}
};
