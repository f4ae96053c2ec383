// SPDX-License-Identifier: GPL-2.0
/* Asynchronous events, for scripts that cause them. */
#include <signal.h>
#include <unistd.h>

#include "support/node.h"

static bool is_active(const struct node *node)
{
	struct ibv_port_attr attr;

	CHECK_OK(ibv_query_port(node->context, node->port, &attr));
	return attr.state == IBV_PORT_ACTIVE;
}

/* Prints port 1's events, one a line, until it is killed. */
static void watch(void)
{
	struct ibv_context *context = CHECK(try_open_device(device_name));
	struct ibv_async_event event;

	puts("watching");
	for (;;) {
		CHECK_OK(ibv_get_async_event(context, &event));
		if (event.element.port_num == 1)
			puts(ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
}

/* Holds one object of each kind, and prints the hardware numbers that a program can know. */
static void hold_objects(void)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 15, .max_sge = 1 } };

	connect_nodes(IBV_QPT_RC);
	CHECK(ibv_create_srq(local.pd, &srq));
	send_message(&local, &remote, 10);
	printf("holding %u %u\n", local.qp->qp_num, local.mr->lkey);
	expect_async_event(local.context, IBV_EVENT_DEVICE_FATAL);
}

/* More than one chunk of ICM has room for. */
static void hold_many_qps(void)
{
	struct ibv_qp_init_attr attr;

	open_node(&local, device_name);
	for (int i = 0; i < 2200; i++) {
		attr = qp_request(&local, IBV_QPT_UD);
		attr.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
		CHECK(ibv_create_qp(local.pd, &attr));
	}
	puts("holding");
	pause();
}

/* Keeps ringing doorbells, through BlueFlame too, until the card is taken away. */
static void send_until_the_card_is_gone(void)
{
	struct ibv_send_wr *bad, wr;
	struct ibv_sge sge;
	struct ibv_wc wc;

	sge = piece(&local, 0, 8);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &remote);
	perform(&local, &wr, IBV_WC_SUCCESS);
	puts("sending");
	while (!is_readable(local.context->async_fd, 2)) {
		wr.send_flags ^= IBV_SEND_INLINE;
		ibv_post_send(local.qp, &wr, &bad);
		ibv_poll_cq(local.cq, 1, &wc);
	}
	expect_async_event(local.context, IBV_EVENT_DEVICE_FATAL);
	while (ibv_alloc_pd(local.context))
		usleep(10000);
	CHECK_EQ(errno, EIO);
}

/* The pages stay mapped when the card has gone. SIGUSR1 says when to write to them. */
static void ring_without_a_card(void)
{
	struct ibv_send_wr wr;
	struct ibv_qp *idle;
	struct ibv_sge sge;
	sigset_t go = block_sigusr1();

	connect_nodes(IBV_QPT_RC);
	idle = create_qp(&local, IBV_QPT_RC);
	start_qp(idle, &local, &local, idle->qp_num);
	send_until_the_card_is_gone();

	CHECK_EQ(sigwaitinfo(&go, NULL), SIGUSR1);
	sge = piece(&local, 0, 8);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &local);
	for (int i = 0; i < QUEUE_DEPTH; i++) {
		wr.send_flags ^= IBV_SEND_INLINE;
		post(idle, &wr);
		CHECK_OK(ibv_req_notify_cq(local.cq, false));
	}
}

static void outlive_the_card(void)
{
	connect_nodes(IBV_QPT_RC);
	send_until_the_card_is_gone();
}

/* Says when a send has failed. The script pulls the cable. */
static void send_until_the_link_fails(void)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct ibv_wc wc;

	connect_nodes(IBV_QPT_RC);
	sge = piece(&local, 0, PAGE);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &remote);
	perform(&local, &wr, IBV_WC_SUCCESS);
	puts("sending");
	do {
		usleep(2000);
		post(local.qp, &wr);
		wc = next_completion(local.cq);
	} while (wc.status == IBV_WC_SUCCESS);
	CHECK_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
	perform(&local, &wr, IBV_WC_WR_FLUSH_ERR);
	expect_async_event(local.context, IBV_EVENT_PORT_ERR);
	puts("failed");

	expect_async_event(local.context, IBV_EVENT_PORT_ACTIVE);
	while (!is_active(&remote))
		usleep(10000);
	set_qp_state(local.qp, IBV_QPS_RESET);
	set_qp_state(remote.qp, IBV_QPS_RESET);
	connect_qps(&local, &remote);
	send_message(&local, &remote, PAGE);
}

/* Checked messages over one connection, until SIGUSR1. */
static void send_until_told(void)
{
	const struct timespec pause = { .tv_nsec = 5000000 };
	sigset_t stop = block_sigusr1();

	connect_nodes(IBV_QPT_RC);
	puts("sending");
	while (sigtimedwait(&stop, NULL, &pause) < 0)
		send_message(&local, &remote, 1000);
	send_message(&remote, &local, 1000);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(watch),
	SCRIPTED_CASE(hold_objects),
	SCRIPTED_CASE(hold_many_qps),
	SCRIPTED_CASE(outlive_the_card),
	SCRIPTED_CASE(ring_without_a_card),
	SCRIPTED_CASE(send_until_the_link_fails),
	SCRIPTED_CASE(send_until_told),
	{}
};
