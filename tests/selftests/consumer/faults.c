// SPDX-License-Identifier: GPL-2.0
/* Objects whose creation fails, and events that race with their destruction. */
#include "consumer.h"

#include <linux/delay.h>

/* What the handlers of one object have seen. */
struct witness {
	unsigned int linger_us;
	atomic_t events;
	bool destroyed;
	bool too_late;
};

/* One object of each kind. */
struct objects {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_qp *qp;
	struct ib_mr *mr;
	struct ib_ah *ah;
	struct witness of_qp, of_cq, of_srq;
};

/* Lingers, so that a destruction which does not wait for it is caught. */
static void bear_witness(struct witness *witness)
{
	atomic_inc(&witness->events);
	for (unsigned int us = 0; us <= witness->linger_us; us += 100)
		udelay(100);
	if (READ_ONCE(witness->destroyed))
		WRITE_ONCE(witness->too_late, true);
}

static void on_completion(struct ib_cq *cq, void *witness)
{
	bear_witness(witness);
}

static void on_event(struct ib_event *event, void *witness)
{
	bear_witness(witness);
}

/* As CREATE(), where a failure is no surprise. */
#define TRY(slot, call) do { \
	typeof(slot) created = (call); \
	if (IS_ERR(created)) \
		return PTR_ERR(created); \
	(slot) = created; \
} while (0)

/* On a RoCE port, the case's first argument is the index of the source GID. */
static struct rdma_ah_attr some_path(const struct rig *rig)
{
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1, .roce.dmac = { 2 } };
	union ib_gid peer = { .raw = { [10] = 0xff, 0xff, 192, 0, 2, 2 } };

	if (!rdma_protocol_roce(rig->local.device, 1))
		return path_to(rig->local.lid);
	rdma_ah_set_grh(&path, &peer, 0, rig->arguments[0], 64, 0);
	return path;
}

static int create_objects(struct objects *all, const struct rig *rig)
{
	const struct endpoint *end = &rig->local;
	struct rdma_ah_attr path = some_path(rig);
	struct ib_qp_attr connect = { .qp_state = IB_QPS_RTR, .ah_attr = path, .path_mtu = IB_MTU_1024 };
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT, .port_num = 1 };
	struct ib_qp_init_attr qp = qp_request(end, IB_QPT_RC);
	struct ib_cq_init_attr cq = { .cqe = 1000 };
	struct ib_srq_init_attr srq = {
		.event_handler = on_event,
		.srq_context = &all->of_srq,
		.attr = { .max_wr = 500, .max_sge = 1 },
	};

	TRY(all->pd, ib_alloc_pd(end->device, 0));
	TRY(all->cq, ib_create_cq(end->device, on_completion, NULL, &all->of_cq, &cq));
	TRY(all->srq, ib_create_srq(all->pd, &srq));
	qp.send_cq = all->cq;
	qp.event_handler = on_event;
	qp.qp_context = &all->of_qp;
	TRY(all->qp, ib_create_qp(all->pd, &qp));
	TRY(all->mr, ib_alloc_mr(all->pd, IB_MR_TYPE_MEM_REG, 16));
	TRY(all->ah, rdma_create_ah(all->pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	return ib_modify_qp(all->qp, &init, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS) ?:
	       ib_modify_qp(all->qp, &connect, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			    IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
}

static void destroy_objects(struct objects *all)
{
	if (all->qp)
		ib_destroy_qp(all->qp);
	WRITE_ONCE(all->of_qp.destroyed, true);
	if (all->srq)
		ib_destroy_srq(all->srq);
	WRITE_ONCE(all->of_srq.destroyed, true);
	if (all->cq)
		ib_destroy_cq(all->cq);
	WRITE_ONCE(all->of_cq.destroyed, true);
	if (all->ah)
		rdma_destroy_ah(all->ah, RDMA_DESTROY_AH_SLEEPABLE);
	if (all->mr)
		ib_dereg_mr(all->mr);
	if (all->pd)
		ib_dealloc_pd(all->pd);
}

static int create_each_object(struct rig *rig)
{
	struct objects all = {};
	int error = create_objects(&all, rig);

	destroy_objects(&all);
	return error;
}

static int fail_each_allocation(struct rig *rig)
{
#ifdef CONFIG_FAULT_INJECTION
	unsigned int nth = 0, refusals = 0;
	bool reached = true;

	while (reached) {
		struct objects all = {};
		int error;

		WRITE_ONCE(current->fail_nth, ++nth);
		error = create_objects(&all, rig);
		reached = !xchg(&current->fail_nth, 0);
		destroy_objects(&all);
		if (error)
			CHECK_EQ(error, reached ? -ENOMEM : 0);
		refusals += !!error;
	}
	pr_info("failed: %u allocations, %u of them with an error\n", nth - 1, refusals);
	CHECK(refusals);
	return 0;
#else
	return -EOPNOTSUPP;
#endif
}

static bool all_kinds_have_events(struct objects *all)
{
	return atomic_read(&all->of_qp.events) && atomic_read(&all->of_cq.events) &&
	       atomic_read(&all->of_srq.events);
}

/* The script floods the objects with events, and the numbers after theirs too. */
static int events_never_outlive_objects(struct rig *rig)
{
	for (int round = 0; round < 3; round++) {
		unsigned long deadline = jiffies + PATIENCE;
		struct objects all = {};
		int error = create_objects(&all, rig);

		if (!error)
			pr_info("objects are ready\n");
		while (!error && !all_kinds_have_events(&all) && time_before(jiffies, deadline))
			usleep_range(500, 1000);
		destroy_objects(&all);
		msleep(QUIET_MS);

		CHECK_OK(error);
		CHECK(all_kinds_have_events(&all));
		CHECK(!all.of_qp.too_late && !all.of_cq.too_late && !all.of_srq.too_late);
	}
	return 0;
}

/* Returns as soon as the handler has begun. */
static int cause_event(struct rig *rig, struct ib_cq *cq, struct witness *witness)
{
	struct ib_qp_init_attr attr = qp_request(&rig->local, IB_QPT_RC);
	unsigned long deadline = jiffies + PATIENCE;
	struct ib_ud_wr send;

	CHECK_OK(connect_rig(rig, IB_QPT_RC));
	attr.send_cq = attr.recv_cq = cq;
	CHECK_OK(create_qp(&rig->local, &attr));
	CHECK_OK(set_qp_state(rig->remote.qp, IB_QPS_RESET));
	CHECK_OK(connect_qps(rig));
	CHECK_OK(post_receive(&rig->local, piece(&rig->local, 0, 8), 0));
	CHECK_OK(ib_req_notify_cq(cq, IB_CQ_NEXT_COMP));
	send = send_request(&rig->remote, &rig->local, NULL);
	send.wr.send_flags = 0;
	CHECK_OK(ib_post_send(rig->remote.qp, &send.wr, NULL));
	while (!atomic_read(&witness->events) && time_before(jiffies, deadline))
		cond_resched();
	return 0;
}

/* Vectors are spread over the CPUs, so some handler runs beside this thread. */
static int destroy_cq_waits_for_its_handler(struct rig *rig)
{
	for (int vector = 0; vector < min(rig->local.device->num_comp_vectors, 4); vector++) {
		struct ib_cq_init_attr attr = { .cqe = 4 * QUEUE_DEPTH, .comp_vector = vector };
		struct witness witness = { .linger_us = QUIET_MS * USEC_PER_MSEC };
		struct ib_cq *cq;
		int error;

		CREATE(cq, ib_create_cq(rig->local.device, on_completion, NULL, &witness, &attr));
		error = cause_event(rig, cq, &witness);
		if (rig->local.qp)
			ib_destroy_qp(no_free_ptr(rig->local.qp));
		ib_destroy_cq(cq);
		WRITE_ONCE(witness.destroyed, true);
		msleep(2 * QUIET_MS);

		CHECK_OK(error);
		CHECK_EQ(atomic_read(&witness.events), 1);
		CHECK(!witness.too_late);
	}
	return 0;
}

const struct consumer_case fault_cases[] = {
	CASE(destroy_cq_waits_for_its_handler),
	SCRIPTED_CASE(create_each_object),
	SCRIPTED_CASE(fail_each_allocation),
	SCRIPTED_CASE(events_never_outlive_objects),
	{}
};
