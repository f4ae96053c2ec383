// SPDX-License-Identifier: GPL-2.0
/*
 * One object of each kind, kept past the client's remove().
 *
 * A case makes them. Writing "arm", "use" or "destroy" to <debugfs>/hca_consumer/leaks then does
 * that to them. Reading it gives the calls of the CQ's, the QPs' and the SRQ's handlers before the
 * remove(), and those of all handlers since.
 */
#include "consumer.h"

#include <linux/delay.h>
#include <linux/seq_file.h>

#define GROUP_LID 0xc001
#define RECEIVES 4
/* Enough for the script to tell a write in each round from the kernel's own use of the card. */
#define ROUNDS 128

static union ib_gid group = { .raw = { 0xff, 0x12, [15] = 1 } };

static DEFINE_MUTEX(leaks_lock);
static struct leaks {
	struct ib_device *device;
	/* With a DMA region inside. */
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_qp *member, *srq_user;
	struct ib_mr *mr;
	struct ib_ah *ah;
	struct ib_xrcd *xrcd;
	bool attached, disowned;
	atomic_t cq_calls, qp_calls, srq_calls, late_calls;
} leaks;

static void count_call(atomic_t *calls)
{
	atomic_inc(READ_ONCE(leaks.disowned) ? &leaks.late_calls : calls);
}

static void on_completion(struct ib_cq *cq, void *calls)
{
	count_call(calls);
}

static void on_event(struct ib_event *event, void *calls)
{
	count_call(calls);
}

void disown_leaks(struct ib_device *device)
{
	if (device == leaks.device)
		WRITE_ONCE(leaks.disowned, true);
}

static struct ib_qp *create_leaked_qp(enum ib_qp_type type, struct ib_srq *srq)
{
	struct ib_qp_init_attr attr = qp_request(&(struct endpoint){ .cq = leaks.cq, .srq = srq }, type);

	attr.event_handler = on_event;
	attr.qp_context = &leaks.qp_calls;
	return ib_create_qp(leaks.pd, &attr);
}

/* No request names a buffer: a DMA mapping that outlives the binding is a fault of its own. */
static int leak_one_of_each(struct rig *rig)
{
	struct ib_device *device = rig->local.device;
	struct rdma_ah_attr path = path_to(rig->remote.lid);
	struct ib_cq_init_attr cq = { .cqe = 4 * QUEUE_DEPTH };
	struct ib_srq_init_attr srq = {
		.event_handler = on_event,
		.srq_context = &leaks.srq_calls,
		.attr = { .max_wr = 15, .max_sge = 1 },
	};
	struct ib_recv_wr receive = {};

	guard(mutex)(&leaks_lock);
	CHECK(!leaks.pd);
	leaks = (struct leaks){ .device = device };
	CREATE(leaks.pd, ib_alloc_pd(device, IB_PD_UNSAFE_GLOBAL_RKEY));
	CREATE(leaks.cq, ib_create_cq(device, on_completion, on_event, &leaks.cq_calls, &cq));
	CREATE(leaks.srq, ib_create_srq(leaks.pd, &srq));
	CREATE(leaks.member, create_leaked_qp(IB_QPT_UD, NULL));
	CREATE(leaks.srq_user, create_leaked_qp(IB_QPT_RC, leaks.srq));
	CREATE(leaks.mr, ib_alloc_mr(leaks.pd, IB_MR_TYPE_MEM_REG, 16));
	CREATE(leaks.ah, rdma_create_ah(leaks.pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	CREATE(leaks.xrcd, ib_alloc_xrcd_user(device, NULL, NULL));

	CHECK_OK(advance_qp(leaks.member, IB_QPS_RTS, 0, 0));
	CHECK_OK(advance_qp(leaks.srq_user, IB_QPS_RTS, rig->local.lid, leaks.srq_user->qp_num));
	CHECK_OK(ib_attach_mcast(leaks.member, &group, GROUP_LID));
	leaks.attached = true;
	for (int i = 0; i < RECEIVES; i++) {
		CHECK_OK(ib_post_recv(leaks.member, &receive, NULL));
		CHECK_OK(ib_post_srq_recv(leaks.srq, &receive, NULL));
	}
	return ib_req_notify_cq(leaks.cq, IB_CQ_NEXT_COMP);
}

/* A post must fail, since nothing would complete it. The other verbs may succeed or fail. */
static int use_data_path(void)
{
	struct ib_ud_wr send = {
		.wr = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED },
		.ah = leaks.ah,
	};
	struct ib_reg_wr reg = { .wr.opcode = IB_WR_REG_MR, .mr = leaks.mr, .key = leaks.mr->rkey };
	struct ib_recv_wr receive = {};
	struct scatterlist page;
	struct ib_wc wc;

	sg_init_table(&page, 1);
	sg_dma_address(&page) = PAGE_SIZE;
	sg_dma_len(&page) = PAGE_SIZE;
	ib_map_mr_sg(leaks.mr, &page, 1, NULL, PAGE_SIZE);
	CHECK(ib_post_send(leaks.member, &send.wr, NULL) < 0);
	CHECK(ib_post_send(leaks.srq_user, &send.wr, NULL) < 0);
	CHECK(ib_post_send(leaks.srq_user, &reg.wr, NULL) < 0);
	CHECK(ib_post_recv(leaks.member, &receive, NULL) < 0);
	CHECK(ib_post_srq_recv(leaks.srq, &receive, NULL) < 0);
	ib_req_notify_cq(leaks.cq, IB_CQ_NEXT_COMP);
	while (ib_poll_cq(leaks.cq, 1, &wc) > 0)
		CHECK_EQ(wc.status, IB_WC_WR_FLUSH_ERR);
	return 0;
}

/* Each verb may succeed or fail. An object that is granted must be destructible too. */
static int use_control_path(void)
{
	struct ib_srq_attr limit = { .srq_limit = 1 };
	struct ib_qp_init_attr init;
	struct rdma_ah_attr path;
	struct ib_qp_attr attr;
	struct ib_qp *qp;
	struct ib_mr *mr;

	ib_query_qp(leaks.srq_user, &attr, IB_QP_STATE, &init);
	ib_modify_srq(leaks.srq, &limit, IB_SRQ_LIMIT);
	ib_query_srq(leaks.srq, &limit);
	rdma_query_ah(leaks.ah, &path);
	rdma_set_cq_moderation(leaks.cq, 1, 1);
	set_qp_state(leaks.member, IB_QPS_ERR);
	set_qp_state(leaks.srq_user, IB_QPS_ERR);

	qp = create_leaked_qp(IB_QPT_UD, NULL);
	if (!IS_ERR(qp))
		CHECK_OK(ib_destroy_qp(qp));
	mr = ib_alloc_mr(leaks.pd, IB_MR_TYPE_MEM_REG, 16);
	if (!IS_ERR(mr))
		CHECK_OK(ib_dereg_mr(mr));
	return 0;
}

/* The data path in RTS, and then in ERR, as for a drain. */
static int use_leaks(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		if (round == ROUNDS / 2)
			CHECK_OK(use_control_path());
		CHECK_OK(use_data_path());
	}
	/* Time for a handler that should not run. */
	msleep(QUIET_MS);
	set_qp_state(leaks.srq_user, IB_QPS_RESET);
	return 0;
}

#define DESTROY(slot, destructor, ...) do { \
	if (slot) \
		CHECK_OK(destructor(slot, ##__VA_ARGS__)); \
	(slot) = NULL; \
} while (0)

int destroy_leaks(void)
{
	if (leaks.attached)
		CHECK_OK(ib_detach_mcast(leaks.member, &group, GROUP_LID));
	leaks.attached = false;
	DESTROY(leaks.xrcd, ib_dealloc_xrcd_user, NULL);
	DESTROY(leaks.ah, rdma_destroy_ah_user, RDMA_DESTROY_AH_SLEEPABLE, NULL);
	DESTROY(leaks.mr, ib_dereg_mr);
	DESTROY(leaks.srq_user, ib_destroy_qp);
	DESTROY(leaks.member, ib_destroy_qp);
	DESTROY(leaks.srq, ib_destroy_srq_user, NULL);
	DESTROY(leaks.cq, ib_destroy_cq_user, NULL);
	DESTROY(leaks.pd, ib_dealloc_pd_user, NULL);
	leaks.device = NULL;
	return 0;
}

static int act_on_leaks(const char *action)
{
	guard(mutex)(&leaks_lock);
	if (sysfs_streq(action, "destroy"))
		return destroy_leaks();
	/* That is the last step of the case. */
	CHECK(leaks.attached);
	if (sysfs_streq(action, "arm"))
		return ib_req_notify_cq(leaks.cq, IB_CQ_NEXT_COMP);
	return sysfs_streq(action, "use") ? use_leaks() : -EINVAL;
}

static ssize_t leaks_write(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	char *action __free(kfree) = memdup_user_nul(text, min(size, PAGE_SIZE));

	if (IS_ERR(action))
		return PTR_ERR(action);
	return act_on_leaks(action) ?: size;
}

static int leaks_show(struct seq_file *file, void *data)
{
	seq_printf(file, "%d %d %d %d\n", atomic_read(&leaks.cq_calls), atomic_read(&leaks.qp_calls),
		   atomic_read(&leaks.srq_calls), atomic_read(&leaks.late_calls));
	return 0;
}

static int leaks_open(struct inode *inode, struct file *file)
{
	return single_open(file, leaks_show, NULL);
}

const struct file_operations leak_operations = {
	.owner = THIS_MODULE,
	.open = leaks_open,
	.read = seq_read,
	.write = leaks_write,
	.release = single_release,
};

const struct consumer_case leak_cases[] = {
	SCRIPTED_CASE(leak_one_of_each),
	{}
};
