// SPDX-License-Identifier: GPL-2.0
#include "consumer.h"

#include <linux/delay.h>

static void count_cq_event(struct ib_cq *cq, void *end)
{
	atomic_inc(&((struct endpoint *)end)->cq_events);
}

int open_endpoint(struct endpoint *end, struct ib_device *device)
{
	struct ib_cq_init_attr attr = { .cqe = 4 * QUEUE_DEPTH };
	struct ib_port_attr port;

	end->device = device;
	CHECK_OK(ib_query_port(device, 1, &port));
	end->lid = port.lid;
	end->buffer = dma_alloc_coherent(device->dma_device, BUFFER_SIZE, &end->dma, GFP_KERNEL);
	CHECK(end->buffer);
	CREATE(end->pd, ib_alloc_pd(device, 0));
	CREATE(end->cq, ib_create_cq(device, count_cq_event, NULL, end, &attr));
	return 0;
}

void close_endpoint(struct endpoint *end)
{
	if (end->qp)
		ib_destroy_qp(end->qp);
	if (end->ah)
		rdma_destroy_ah(end->ah, RDMA_DESTROY_AH_SLEEPABLE);
	if (end->mr)
		ib_dereg_mr(end->mr);
	if (end->srq)
		ib_destroy_srq(end->srq);
	if (end->cq)
		ib_destroy_cq(end->cq);
	if (end->pd)
		ib_dealloc_pd(end->pd);
	if (end->buffer)
		dma_free_coherent(end->device->dma_device, BUFFER_SIZE, end->buffer, end->dma);
}

struct ib_qp_init_attr qp_request(const struct endpoint *end, enum ib_qp_type type)
{
	return (struct ib_qp_init_attr){
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.qp_type = type,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.cap = {
			.max_send_wr = QUEUE_DEPTH,
			.max_recv_wr = end->srq ? 0 : QUEUE_DEPTH,
			.max_send_sge = 4,
			.max_recv_sge = end->srq ? 0 : 4,
		},
	};
}

int create_qp(struct endpoint *end, struct ib_qp_init_attr *attr)
{
	struct ib_qp *qp = ib_create_qp(end->pd, attr);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	if (end->qp)
		ib_destroy_qp(end->qp);
	end->qp = qp;
	return 0;
}

struct rdma_ah_attr path_to(u32 lid)
{
	return (struct rdma_ah_attr){ .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1, .ib.dlid = lid };
}

int advance_qp_along(struct ib_qp *qp, enum ib_qp_state goal, struct rdma_ah_attr path, u32 peer_qpn)
{
	struct ib_qp_attr attr = {
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |
				   IB_ACCESS_REMOTE_ATOMIC,
		.ah_attr = path,
		.path_mtu = IB_MTU_2048,
		.dest_qp_num = peer_qpn,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT,
		[IB_QPS_RTS] = IB_QP_SQ_PSN,
	};

	if (qp->qp_type == IB_QPT_UD) {
		masks[IB_QPS_INIT] |= IB_QP_QKEY;
	} else {
		masks[IB_QPS_INIT] |= IB_QP_ACCESS_FLAGS;
		masks[IB_QPS_RTR] |= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
	}
	if (qp->qp_type == IB_QPT_RC) {
		masks[IB_QPS_RTR] |= IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
		masks[IB_QPS_RTS] |= IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
				     IB_QP_MAX_QP_RD_ATOMIC;
	}

	for (enum ib_qp_state state = IB_QPS_INIT; state <= goal; state++) {
		attr.qp_state = state;
		CHECK_OK(ib_modify_qp(qp, &attr, IB_QP_STATE | masks[state]));
	}
	return 0;
}

int advance_qp(struct ib_qp *qp, enum ib_qp_state goal, u32 peer_lid, u32 peer_qpn)
{
	return advance_qp_along(qp, goal, path_to(peer_lid), peer_qpn);
}

static int start_qp(struct endpoint *end, const struct endpoint *peer)
{
	struct rdma_ah_attr path = path_to(peer->lid);

	if (end->qp->qp_type == IB_QPT_UD && !end->ah)
		CREATE(end->ah, rdma_create_ah(end->pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	return advance_qp(end->qp, IB_QPS_RTS, peer->lid, peer->qp->qp_num);
}

int connect_qps(struct rig *rig)
{
	return start_qp(&rig->local, &rig->remote) ?: start_qp(&rig->remote, &rig->local);
}

int connect_rig(struct rig *rig, enum ib_qp_type type)
{
	struct ib_qp_init_attr local = qp_request(&rig->local, type);
	struct ib_qp_init_attr remote = qp_request(&rig->remote, type);

	CHECK_OK(create_qp(&rig->local, &local));
	CHECK_OK(create_qp(&rig->remote, &remote));
	return connect_qps(rig);
}

int set_qp_state(struct ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };

	return ib_modify_qp(qp, &attr, IB_QP_STATE);
}

static void count_srq_event(struct ib_event *event, void *end)
{
	if (event->event == IB_EVENT_SRQ_LIMIT_REACHED)
		atomic_inc(&((struct endpoint *)end)->srq_limit_events);
}

int create_srq(struct endpoint *end, u32 depth, u32 entries)
{
	struct ib_srq_init_attr attr = {
		.event_handler = count_srq_event,
		.srq_context = end,
		.attr = { .max_wr = depth, .max_sge = entries },
	};
	struct ib_srq *srq = ib_create_srq(end->pd, &attr);

	if (IS_ERR(srq))
		return PTR_ERR(srq);
	if (end->srq)
		ib_destroy_srq(end->srq);
	end->srq = srq;
	return 0;
}

struct ib_sge piece(const struct endpoint *end, size_t offset, size_t size)
{
	return (struct ib_sge){ end->dma + offset, size, end->pd->local_dma_lkey };
}

int post_receive(struct endpoint *end, struct ib_sge sge, u64 id)
{
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return end->srq ? ib_post_srq_recv(end->srq, &wr, NULL) : ib_post_recv(end->qp, &wr, NULL);
}

struct ib_ud_wr send_request(const struct endpoint *end, const struct endpoint *peer, struct ib_sge *sge)
{
	return (struct ib_ud_wr){
		.wr = {
			.opcode = IB_WR_SEND,
			.send_flags = IB_SEND_SIGNALED,
			.sg_list = sge,
			.num_sge = !!sge,
		},
		.ah = end->ah,
		.remote_qpn = peer->qp->qp_num,
		.remote_qkey = QKEY,
	};
}

int expect_completion(struct endpoint *end, enum ib_wc_status status, struct ib_wc *wc)
{
	unsigned long deadline = jiffies + PATIENCE;
	int polled;

	while (!(polled = ib_poll_cq(end->cq, 1, wc))) {
		CHECK(time_before(jiffies, deadline));
		usleep_range(100, 200);
	}
	CHECK_EQ(polled, 1);
	CHECK_EQ(wc->status, status);
	CHECK(wc->qp == end->qp);
	return 0;
}

int expect_no_completion(struct endpoint *end)
{
	struct ib_wc wc;

	msleep(QUIET_MS);
	CHECK_EQ(ib_poll_cq(end->cq, 1, &wc), 0);
	return 0;
}

int perform(struct endpoint *end, const struct ib_send_wr *wr, enum ib_wc_status status)
{
	struct ib_wc wc;

	CHECK_OK(ib_post_send(end->qp, wr, NULL));
	CHECK_OK(expect_completion(end, status, &wc));
	CHECK_EQ(wc.wr_id, wr->wr_id);
	return 0;
}

int send_message(struct endpoint *from, struct endpoint *to, size_t size, int flags)
{
	static atomic_t messages;
	size_t header = from->qp->qp_type == IB_QPT_UD ? GRH_SIZE : 0;
	struct ib_sge sge = piece(from, 0, size);
	struct ib_ud_wr send = send_request(from, to, &sge);
	u32 seed = atomic_inc_return(&messages);
	struct ib_wc wc;

	if (flags & IB_SEND_INLINE)
		sge.addr = (uintptr_t)from->buffer;
	send.wr.send_flags |= flags;
	send.wr.wr_id = seed;
	fill(from->buffer, size, seed);
	CHECK_OK(post_receive(to, piece(to, 0, BUFFER_SIZE), seed));
	CHECK_OK(perform(from, &send.wr, IB_WC_SUCCESS));
	CHECK_OK(expect_completion(to, IB_WC_SUCCESS, &wc));
	CHECK_EQ(wc.wr_id, seed);
	CHECK_EQ(wc.opcode, IB_WC_RECV);
	CHECK_EQ(wc.byte_len, header + size);
	CHECK(is_filled(to->buffer + header, size, seed));
	return 0;
}

bool wait_for_count(atomic_t *count, int wanted)
{
	unsigned long deadline = jiffies + PATIENCE;

	while (atomic_read(count) < wanted && time_before(jiffies, deadline))
		usleep_range(100, 200);
	return atomic_read(count) == wanted;
}

void fill(u8 *buffer, size_t size, u32 seed)
{
	for (size_t i = 0; i < size; i++)
		buffer[i] = hash_32(i + seed * 7919, 8);
}

bool is_filled(const u8 *buffer, size_t size, u32 seed)
{
	for (size_t i = 0; i < size; i++)
		if (buffer[i] != hash_32(i + seed * 7919, 8))
			return false;
	return true;
}
