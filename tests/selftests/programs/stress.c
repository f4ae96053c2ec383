// SPDX-License-Identifier: GPL-2.0
/* The load of the soak test. */
#include <unistd.h>

#include "support/node.h"

/* An ordinary failure exits with 1, which a fault may cause. No fault excuses wrong data. */
static void write_and_check(struct node *from, struct node *to)
{
	size_t size = 1 + next_random() % BUFFER_SIZE;
	struct ibv_sge sge = piece(from, 0, size);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE_WITH_IMM, &sge, to);
	uint32_t seed = next_random();

	fill(from->buffer, size, seed);
	post_receive(to->qp, piece(to, 0, 0), 0);
	CHECK_OK(ibv_req_notify_cq(to->cq, false));
	post(from->qp, &wr);
	expect_cq_event(to);
	expect_completion(to->cq, IBV_WC_SUCCESS);
	expect_completion(from->cq, IBV_WC_SUCCESS);
	if (!is_filled(to->buffer, size, seed))
		abort();
}

static void renew_objects(struct node *node)
{
	if (node->qp)
		CHECK_OK(ibv_destroy_qp(node->qp));
	CHECK_OK(ibv_destroy_cq(node->cq));
	CHECK_OK(ibv_dereg_mr(node->mr));
	node->mr = CHECK(ibv_reg_mr(node->pd, node->buffer, BUFFER_SIZE, FULL_ACCESS));
	node->cq = CHECK(ibv_create_cq(node->context, 2 * QUEUE_DEPTH + next_random() % 1000, NULL,
				       node->channel, next_random() % node->context->num_comp_vectors));
	node->qp = create_qp(node, IBV_QPT_RC);
}

/* Argument: the seed. Prints a line for each turn, until it is killed. */
static void churn(void)
{
	seed_random(argument(0));
	open_nodes();
	for (;;) {
		struct ibv_srq_init_attr attr = { .attr = { 1 + next_random() % 500, 1, 0 } };
		struct ibv_srq *srq = CHECK(ibv_create_srq(local.pd, &attr));

		renew_objects(&local);
		renew_objects(&remote);
		connect_qps(&local, &remote);
		for (int left = 1 + next_random() % 4; left; left--) {
			write_and_check(&local, &remote);
			write_and_check(&remote, &local);
		}
		CHECK_OK(ibv_destroy_srq(srq));
		puts("turn");
		usleep(next_random() % 200000);
	}
}

static void add_qp(void)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp_init_attr attr = qp_request(&local, IBV_QPT_RC);

	attr.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	CHECK_OK(ibv_modify_qp(CHECK(ibv_create_qp(local.pd, &attr)), &init,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
}

static void add_mr(void)
{
	CHECK(ibv_reg_mr(local.pd, local.buffer, PAGE, FULL_ACCESS));
}

static int compare_times(const void *one, const void *other)
{
	long long difference = *(const long long *)one - *(const long long *)other;

	return (difference > 0) - (difference < 0);
}

/* Prints the median microseconds for an object in each tenth. */
static void add_many(const char *kind, void (*add)(void), unsigned long count)
{
	long long *times = CHECK(calloc(count / 10, sizeof(*times)));

	printf("%lu %s, microseconds for each, by tenths:", count, kind);
	for (int tenth = 0; tenth < 10; tenth++) {
		for (unsigned long i = 0; i < count / 10; i++) {
			long long start = nanoseconds();

			add();
			times[i] = nanoseconds() - start;
		}
		qsort(times, count / 10, sizeof(*times), compare_times);
		printf(" %lld", times[count / 20] / 1000);
	}
	putchar('\n');
}

/* Arguments: the QPs and the regions. */
static void hold_many_objects(void)
{
	alarm(0);
	open_nodes();
	add_many("QPs", add_qp, argument(0));
	add_many("MRs", add_mr, argument(1));
	/* The traffic goes through the highest numbers. */
	local.qp = create_qp(&local, IBV_QPT_RC);
	remote.qp = create_qp(&remote, IBV_QPT_RC);
	local.mr = CHECK(ibv_reg_mr(local.pd, local.buffer, BUFFER_SIZE, FULL_ACCESS));
	connect_qps(&local, &remote);
	write_and_check(&remote, &local);
	puts("holding");
	pause();
}

const struct test_case cases[] = {
	SCRIPTED_CASE(churn),
	SCRIPTED_CASE(hold_many_objects),
	{}
};
