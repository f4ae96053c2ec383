/* SPDX-License-Identifier: GPL-2.0 */
/* Raw packet QPs, work queues and their flow rules. DEVICE and PEER are interfaces. */
#ifndef RECEIVER_H
#define RECEIVER_H

#include "flow.h"
#include "node.h"

#define SLOTS 16
#define SLOT_SIZE 2048

/* One of the two queues, with a CQ and buffers to itself. */
struct receiver {
	struct ibv_qp *qp;
	struct ibv_wq *wq;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
};

struct rule {
	struct ibv_flow_attr attr;
	uint8_t specs[256];
};

/* Packet sockets, and the address of the card's interface, once open_port() has run. */
extern int interface, peer;
extern uint64_t own_mac;

/* Opens `local` on the interface's RDMA device. */
void open_port(void);
/* From RESET to RTS, or to RTR for an RSS QP. */
void start_raw_qp(struct ibv_qp *qp, enum ibv_qp_state goal);
/* Each has all its buffers posted. The QP sends to `local.cq`, and is in RTS. */
struct receiver raw_receiver(void);
struct receiver queue_receiver(uint32_t flags);
void post_buffers(const struct receiver *receiver);

/* Waits for a frame that begin_frame() has made, and posts its buffer again. */
bool receive_raw(const struct receiver *receiver, struct frame *frame, struct ibv_wc *wc, int milliseconds);

#define INTERFACE (1U << 31)
/* The peer sends it. It reaches whole those receivers that have a bit in `wanted`, and no other. */
#define EXPECT_TAKERS(flow, receivers, wanted) \
	CHECK_EQ(takers_of(flow, receivers, ARRAY_SIZE(receivers), wanted), wanted)
unsigned int takers_of(struct flow flow, const struct receiver *receivers, size_t count, unsigned int wanted);

/* For port 1, with no spec yet. */
struct rule rule_of_type(enum ibv_flow_attr_type type);
/* These return the spec that they have appended. A field of zero matches anything. */
struct ibv_flow_spec *add_spec(struct rule *rule, enum ibv_flow_spec_type type, size_t size);
struct ibv_flow_spec_eth *match_mac(struct rule *rule, uint64_t mac, uint16_t vlan);
struct ibv_flow_spec_ipv4 *match_ip(struct rule *rule, uint32_t from, uint32_t to);
struct ibv_flow_spec_tcp_udp *match_ports(struct rule *rule, uint8_t protocol, uint16_t from, uint16_t to);
/* With specs up to the last layer of which the pattern has a field. */
struct rule rule_for(struct flow pattern);
struct ibv_flow *try_rule(struct ibv_qp *qp, struct rule rule);

#endif
