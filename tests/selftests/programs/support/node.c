// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "node.h"

struct node local, remote;

struct ibv_context *try_open_device(const char *name)
{
	static struct ibv_device **devices;

	if (!devices)
		devices = CHECK(ibv_get_device_list(NULL));
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	FAIL("no device is called %s", name);
}

void open_node(struct node *node, const char *name)
{
	node->port = 1;
	node->context = CHECK(try_open_device(name));
	CHECK_OK(ibv_query_device(node->context, &node->limits));
	node->pd = CHECK(ibv_alloc_pd(node->context));
	node->channel = CHECK(ibv_create_comp_channel(node->context));
	node->cq = CHECK(ibv_create_cq(node->context, 4 * QUEUE_DEPTH, NULL, node->channel, 0));
	node->buffer = scattered_pages(BUFFER_SIZE / PAGE);
	node->mr = CHECK(ibv_reg_mr(node->pd, node->buffer, BUFFER_SIZE, FULL_ACCESS));
}

void open_nodes(void)
{
	open_node(&local, device_name);
	open_node(&remote, peer_name);
}

void connect_nodes(enum ibv_qp_type type)
{
	open_nodes();
	local.qp = create_qp(&local, type);
	remote.qp = create_qp(&remote, type);
	connect_qps(&local, &remote);
}

uint16_t port_lid(const struct node *node, uint8_t port)
{
	struct ibv_port_attr attr;

	CHECK_OK(ibv_query_port(node->context, port, &attr));
	CHECK_EQ(attr.state, IBV_PORT_ACTIVE);
	return attr.lid;
}

/* The first GID that is an IPv4 address, for that version of RoCE. */
static struct ibv_gid_entry roce_gid(const struct node *node, uint8_t port, int version)
{
	enum ibv_gid_type type = version == 1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
	struct ibv_gid_entry entry;

	for (uint32_t index = 0; index < 128; index++)
		if (!ibv_query_gid_ex(node->context, port, index, &entry, 0) &&
		    entry.gid_type == type && !entry.gid.global.subnet_prefix)
			return entry;
	FAIL("%s has no such GID", ibv_get_device_name(node->context->device));
}

struct ibv_ah_attr path_to(const struct node *peer, uint8_t port)
{
	struct ibv_ah_attr path = { .dlid = port_lid(peer, port), .port_num = port };
	const char *version = getenv("HCA_ROCE_VERSION");

	if (version) {
		path.is_global = 1;
		path.grh.hop_limit = 64;
		path.grh.dgid = roce_gid(peer, port, atoi(version)).gid;
		path.grh.sgid_index = roce_gid(peer == &local ? &remote : &local, port, atoi(version)).gid_index;
	}
	return path;
}

struct ibv_qp_init_attr qp_request(const struct node *node, enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){
		.send_cq = node->cq,
		.recv_cq = node->cq,
		.qp_type = type,
		.cap = {
			.max_send_wr = QUEUE_DEPTH,
			.max_recv_wr = QUEUE_DEPTH,
			.max_send_sge = 4,
			.max_recv_sge = 4,
			.max_inline_data = 200,
		},
	};
}

struct ibv_qp *create_qp(const struct node *node, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = qp_request(node, type);

	return CHECK(ibv_create_qp(node->pd, &attr));
}

void start_qp_towards(struct ibv_qp *qp, const struct node *node, struct ibv_ah_attr path, uint32_t peer_qpn)
{
	struct ibv_qp_attr attr = {
		.port_num = node->port,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.path_mtu = IBV_MTU_2048,
		.dest_qp_num = peer_qpn,
		/* Just short of the wrap. */
		.rq_psn = 0xfffffc,
		.sq_psn = 0xfffffc,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int init = IBV_QP_PKEY_INDEX | IBV_QP_PORT, rtr = 0, rts = IBV_QP_SQ_PSN;

	if (qp->qp_type == IBV_QPT_UD) {
		init |= IBV_QP_QKEY;
	} else {
		attr.ah_attr = path;
		init |= IBV_QP_ACCESS_FLAGS;
		rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_XRC_RECV)
		rtr |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (qp->qp_type == IBV_QPT_RC || qp->qp_type == IBV_QPT_XRC_SEND)
		rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		       IBV_QP_MAX_QP_RD_ATOMIC;

	attr.qp_state = IBV_QPS_INIT;
	CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | init));
	attr.qp_state = IBV_QPS_RTR;
	CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | rtr));
	attr.qp_state = IBV_QPS_RTS;
	if (qp->qp_type != IBV_QPT_XRC_RECV)
		CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | rts));
}

void start_qp(struct ibv_qp *qp, const struct node *node, const struct node *peer, uint32_t peer_qpn)
{
	struct ibv_ah_attr none = {};

	start_qp_towards(qp, node, qp->qp_type == IBV_QPT_UD ? none : path_to(peer, node->port), peer_qpn);
}

void connect_qps(struct node *one, struct node *other)
{
	start_qp(one->qp, one, other, other->qp->qp_num);
	start_qp(other->qp, other, one, one->qp->qp_num);
}

void set_qp_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

struct ibv_qp_attr query_qp(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_OK(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr;
}

struct ibv_sge piece(const struct node *node, size_t offset, size_t size)
{
	return (struct ibv_sge){ (uintptr_t)node->buffer + offset, size, node->mr->lkey };
}

struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge, const struct node *peer)
{
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.sg_list = sge,
		.num_sge = !!sge,
		.send_flags = IBV_SEND_SIGNALED,
	};

	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = (uintptr_t)peer->buffer;
		wr.wr.atomic.rkey = peer->mr->rkey;
	} else {
		wr.wr.rdma.remote_addr = (uintptr_t)peer->buffer;
		wr.wr.rdma.rkey = peer->mr->rkey;
	}
	return wr;
}

void post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	CHECK_OK(ibv_post_send(qp, wr, &bad));
}

void post_receive(struct ibv_qp *qp, struct ibv_sge sge, uint64_t id)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	CHECK_OK(ibv_post_recv(qp, &wr, &bad));
}

struct ibv_wc perform(struct node *node, struct ibv_send_wr *wr, enum ibv_wc_status status)
{
	post(node->qp, wr);
	return expect_completion(node->cq, status);
}

void send_message(struct node *from, struct node *to, size_t size)
{
	struct ibv_sge sge = piece(from, 0, size);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, to);
	uint32_t seed = next_random();

	fill(from->buffer, size, seed);
	post_receive(to->qp, piece(to, 0, BUFFER_SIZE), 0);
	perform(from, &wr, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(to->cq, IBV_WC_SUCCESS).byte_len, size);
	CHECK(is_filled(to->buffer, size, seed));
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	time_t deadline = 0;
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc))) {
		if (!deadline)
			deadline = time(NULL) + PATIENCE_MS / 1000;
		if (time(NULL) > deadline)
			FAIL("no completion came");
		/* An emulated card needs the host's CPU as much as we do. */
		usleep(100);
	}
	CHECK_EQ(polled, 1);
	return wc;
}

struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(cq);

	if (wc.status != status)
		FAIL("request %lu on %s completed with '%s', not '%s'", wc.wr_id,
		     ibv_get_device_name(cq->context->device), ibv_wc_status_str(wc.status),
		     ibv_wc_status_str(status));
	return wc;
}

void expect_no_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	usleep(QUIET_MS * 1000);
	CHECK_EQ(ibv_poll_cq(cq, 1, &wc), 0);
}

bool is_readable(int fd, int milliseconds)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	return poll(&entry, 1, milliseconds) == 1;
}

void expect_cq_event(struct node *node)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(is_readable(node->channel->fd, PATIENCE_MS));
	CHECK_OK(ibv_get_cq_event(node->channel, &cq, &context));
	CHECK(cq == node->cq);
	ibv_ack_cq_events(cq, 1);
}

struct ibv_async_event expect_async_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	for (;;) {
		if (!is_readable(context->async_fd, PATIENCE_MS))
			FAIL("no '%s' event came", ibv_event_type_str(type));
		CHECK_OK(ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
		if (event.event_type == type)
			return event;

		switch (event.event_type) {
		case IBV_EVENT_PORT_ACTIVE:
		case IBV_EVENT_PORT_ERR:
		case IBV_EVENT_LID_CHANGE:
		case IBV_EVENT_PKEY_CHANGE:
		case IBV_EVENT_GID_CHANGE:
		case IBV_EVENT_SM_CHANGE:
		case IBV_EVENT_CLIENT_REREGISTER:
			break;
		default:
			FAIL("got '%s' while waiting for '%s'", ibv_event_type_str(event.event_type),
			     ibv_event_type_str(type));
		}
	}
}
