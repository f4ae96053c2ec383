// SPDX-License-Identifier: GPL-2.0
/*
 * The benchmarks' control-path loops. The first two arguments are the rounds and the turns in each.
 * A round runs on one card and then on the other, and prints the nanoseconds of both.
 */
#include <pthread.h>

#include "support/node.h"

/* The fewest QPs whose contexts fill a chunk of ICM, and the first number in a chunk of its own. */
#define QPS_PER_CHUNK 512
#define FIRST_UNSHARED_QP 1024
#define MAX_THREADS 64

static void alternate(void (*work)(struct node *node, unsigned long turns))
{
	for (unsigned long round = 0; round < argument(0); round++) {
		struct node *nodes[] = { &local, &remote };
		long long times[2];

		/* Neither card is always the one that finds the caches cold. */
		for (int i = 0; i < 2; i++) {
			int side = (round + i) % 2;
			long long start = nanoseconds();

			work(nodes[side], argument(1));
			times[side] = nanoseconds() - start;
		}
		printf("%lld %lld\n", times[0], times[1]);
	}
}

static void cycle_contexts(struct node *node, unsigned long turns)
{
	struct ibv_device_attr limits;

	while (turns--) {
		struct ibv_context *context = CHECK(ibv_open_device(node->context->device));

		CHECK_OK(ibv_query_device(context, &limits));
		CHECK_OK(ibv_close_device(context));
	}
}

static void open_and_query(void)
{
	open_nodes();
	alternate(cycle_contexts);
}

static void *memory;

static void cycle_regions(struct node *node, unsigned long turns)
{
	size_t size = argument(2) * PAGE;

	while (turns--)
		CHECK_OK(ibv_dereg_mr(CHECK(ibv_reg_mr(node->pd, memory, size, FULL_ACCESS))));
}

/* Third argument: the size in pages. */
static void register_memory(void)
{
	memory = scattered_pages(argument(1) ? argument(2) : 1);
	open_nodes();
	alternate(cycle_regions);
}

struct share {
	struct node *node;
	/* To itself. */
	struct ibv_ah_attr path;
	unsigned long turns;
	pthread_t thread;
};

static struct ibv_ah_attr local_path, remote_path;

static void *cycle_queues(void *context)
{
	const struct share *share = context;
	struct node *node = share->node;
	bool anchored = argument(3);

	for (unsigned long i = 0; i < share->turns; i++) {
		struct ibv_cq *cq = CHECK(ibv_create_cq(node->context, QUEUE_DEPTH, NULL, NULL, 0));
		struct ibv_qp_init_attr request = qp_request(node, IBV_QPT_RC);
		struct ibv_qp *qp;

		request.send_cq = request.recv_cq = cq;
		qp = CHECK(ibv_create_qp(node->pd, &request));
		start_qp_towards(qp, node, share->path, qp->qp_num);

		/* Left to the end of the process, this one keeps its chunk mapped for the others. */
		if (anchored && qp->qp_num % QPS_PER_CHUNK == 0)
			continue;
		CHECK_OK(ibv_destroy_qp(qp));
		CHECK_OK(ibv_destroy_cq(cq));
	}
	return NULL;
}

static void cycle_queues_in_threads(struct node *node, unsigned long turns)
{
	struct share shares[MAX_THREADS];
	unsigned long threads = argument(2);

	CHECK(threads >= 1 && threads <= MAX_THREADS && turns % threads == 0);
	for (unsigned long i = 0; i < threads; i++) {
		shares[i] = (struct share){
			.node = node,
			.path = node == &local ? local_path : remote_path,
			.turns = turns / threads,
		};
		if (i)
			CHECK_OK(pthread_create(&shares[i].thread, NULL, cycle_queues, &shares[i]));
	}
	cycle_queues(&shares[0]);
	for (unsigned long i = 1; i < threads; i++)
		CHECK_OK(pthread_join(shares[i].thread, NULL));
}

/* Further arguments: the threads that share the turns, and whether other QPs keep the ICM mapped. */
static void create_queues(void)
{
	open_nodes();
	local_path = path_to(&local, 1);
	remote_path = path_to(&remote, 1);
	if (argument(3)) {
		create_qp(&local, IBV_QPT_RC);
		create_qp(&remote, IBV_QPT_RC);
	}
	alternate(cycle_queues_in_threads);
}

static void use_up_first_qps(struct node *node)
{
	uint32_t number = 0;

	while (number < FIRST_UNSHARED_QP) {
		struct ibv_qp *qp = create_qp(node, IBV_QPT_RC);

		number = qp->qp_num;
		CHECK_OK(ibv_destroy_qp(qp));
	}
}

/* Uses up the QP numbers whose chunks QP0 and QP1 keep mapped. */
static void leave_the_first_chunks(void)
{
	open_nodes();
	use_up_first_qps(&local);
	use_up_first_qps(&remote);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(open_and_query),
	SCRIPTED_CASE(register_memory),
	SCRIPTED_CASE(create_queues),
	SCRIPTED_CASE(leave_the_first_chunks),
	{}
};
