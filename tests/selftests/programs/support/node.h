/* SPDX-License-Identifier: GPL-2.0 */
/* One end of a cable, with the objects that nearly every case needs. */
#ifndef NODE_H
#define NODE_H

#include <infiniband/verbs.h>

#include "harness.h"

#define BUFFER_SIZE (16 * PAGE)
#define QUEUE_DEPTH 64
#define QKEY 0x11111111
#define GRH_SIZE 40
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

struct node {
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	uint8_t *buffer;
	uint8_t port;
};

/* The card under test and its peer, once open_nodes() or connect_nodes() has run. */
extern struct node local, remote;

struct ibv_context *try_open_device(const char *name);
void open_node(struct node *node, const char *name);
void open_nodes(void);
void connect_nodes(enum ibv_qp_type type);

uint16_t port_lid(const struct node *node, uint8_t port);
struct ibv_ah_attr path_to(const struct node *peer, uint8_t port);

struct ibv_qp_init_attr qp_request(const struct node *node, enum ibv_qp_type type);
struct ibv_qp *create_qp(const struct node *node, enum ibv_qp_type type);
/* From RESET to RTS, or to RTR for an XRC receiver. A UD QP ignores the peer. */
void start_qp(struct ibv_qp *qp, const struct node *node, const struct node *peer, uint32_t peer_qpn);
void start_qp_towards(struct ibv_qp *qp, const struct node *node, struct ibv_ah_attr path, uint32_t peer_qpn);
/* Starts the `qp` of both nodes. */
void connect_qps(struct node *one, struct node *other);
void set_qp_state(struct ibv_qp *qp, enum ibv_qp_state state);
struct ibv_qp_attr query_qp(struct ibv_qp *qp);

struct ibv_sge piece(const struct node *node, size_t offset, size_t size);
/* A signalled request. RDMA and atomics aim at the start of the peer's buffer. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge, const struct node *peer);
void post(struct ibv_qp *qp, struct ibv_send_wr *wr);
void post_receive(struct ibv_qp *qp, struct ibv_sge sge, uint64_t id);
/* Posts on the node's QP, and waits for a completion that has this status. */
struct ibv_wc perform(struct node *node, struct ibv_send_wr *wr, enum ibv_wc_status status);
/* One checked send between connected QPs. */
void send_message(struct node *from, struct node *to, size_t size);

struct ibv_wc next_completion(struct ibv_cq *cq);
struct ibv_wc expect_completion(struct ibv_cq *cq, enum ibv_wc_status status);
void expect_no_completion(struct ibv_cq *cq);
bool is_readable(int fd, int milliseconds);
void expect_cq_event(struct node *node);
/* Passes over port events, which the subnet manager may cause at any time. */
struct ibv_async_event expect_async_event(struct ibv_context *context, enum ibv_event_type type);

#define PATIENCE_MS 60000
/* How long to watch for something that must not happen. */
#define QUIET_MS 200

#endif
