// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <netinet/in.h>
#include <unistd.h>

#include "receiver.h"

/* The card gives all takers a frame at once, so the last is not far behind the first. */
#define STRAGGLER_MS 50

int interface, peer;
uint64_t own_mac;

void open_port(void)
{
	char pattern[128];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/sys/class/net/%s/device/infiniband/*", device_name);
	CHECK_OK(glob(pattern, 0, NULL, &found));
	open_node(&local, strrchr(found.gl_pathv[0], '/') + 1);
	interface = frame_socket(CARD);
	peer = frame_socket(PEER);
	own_mac = card_address(interface);
}

void start_raw_qp(struct ibv_qp *qp, enum ibv_qp_state goal)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = local.port };

	CHECK_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
	for (enum ibv_qp_state state = IBV_QPS_RTR; state <= goal; state++)
		set_qp_state(qp, state);
}

static struct receiver without_queue(void)
{
	size_t size = SLOTS * SLOT_SIZE;

	return (struct receiver){
		.cq = CHECK(ibv_create_cq(local.context, SLOTS, NULL, NULL, 0)),
		.mr = CHECK(ibv_reg_mr(local.pd, scattered_pages(size / PAGE), size, IBV_ACCESS_LOCAL_WRITE)),
	};
}

static void post_buffer(const struct receiver *receiver, uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)receiver->mr->addr + slot * SLOT_SIZE, SLOT_SIZE, receiver->mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	if (receiver->wq)
		CHECK_OK(ibv_post_wq_recv(receiver->wq, &wr, &bad));
	else
		post_receive(receiver->qp, sge, slot);
}

void post_buffers(const struct receiver *receiver)
{
	for (int slot = 0; slot < SLOTS; slot++)
		post_buffer(receiver, slot);
}

struct receiver raw_receiver(void)
{
	struct ibv_qp_init_attr attr = qp_request(&local, IBV_QPT_RAW_PACKET);
	struct receiver receiver = without_queue();

	attr.recv_cq = receiver.cq;
	receiver.qp = CHECK(ibv_create_qp(local.pd, &attr));
	start_raw_qp(receiver.qp, IBV_QPS_RTS);
	post_buffers(&receiver);
	return receiver;
}

struct receiver queue_receiver(uint32_t flags)
{
	struct receiver receiver = without_queue();
	struct ibv_wq_init_attr attr = {
		.wq_type = IBV_WQT_RQ,
		.max_wr = SLOTS,
		.max_sge = 1,
		.pd = local.pd,
		.cq = receiver.cq,
		.comp_mask = flags ? IBV_WQ_INIT_ATTR_FLAGS : 0,
		.create_flags = flags,
	};

	receiver.wq = CHECK(ibv_create_wq(local.context, &attr));
	post_buffers(&receiver);
	return receiver;
}

bool receive_raw(const struct receiver *receiver, struct frame *frame, struct ibv_wc *wc, int milliseconds)
{
	long long deadline = nanoseconds() + milliseconds * 1000000LL;

	for (;;) {
		int polled = ibv_poll_cq(receiver->cq, 1, wc);

		if (!polled && nanoseconds() > deadline)
			return false;
		if (!polled) {
			usleep(100);
			continue;
		}
		CHECK_EQ(polled, 1);
		CHECK_EQ(wc->status, IBV_WC_SUCCESS);
		CHECK(wc->byte_len <= SLOT_SIZE);
		frame->length = wc->byte_len;
		memcpy(frame->bytes, receiver->mr->addr + wc->wr_id * SLOT_SIZE, frame->length);
		post_buffer(receiver, wc->wr_id);
		if (is_hand_made(frame))
			return true;
	}
}

static bool has_taken(const struct receiver *receiver, const struct frame *sent, int milliseconds)
{
	static struct frame frame;
	struct ibv_wc wc;

	if (!receive_raw(receiver, &frame, &wc, milliseconds))
		return false;
	CHECK_EQ(frame.length, sent->length);
	CHECK_OK(memcmp(frame.bytes, sent->bytes, frame.length));
	return true;
}

unsigned int takers_of(struct flow flow, const struct receiver *receivers, size_t count, unsigned int wanted)
{
	static struct frame sent, frame;
	unsigned int takers = 0;

	flow_frame(&sent, flow);
	send_frame(peer, &sent);
	for (size_t i = 0; i < count; i++)
		if (wanted >> i & 1)
			takers |= has_taken(&receivers[i], &sent, ARRIVAL_MS) << i;
	if (wanted & INTERFACE && receive_frame(interface, &frame, ARRIVAL_MS))
		takers |= INTERFACE;

	/* A second copy clears the bit again. */
	if (receive_frame(interface, &frame, wanted ? STRAGGLER_MS : QUIET_MS))
		takers ^= INTERFACE;
	for (size_t i = 0; i < count; i++)
		takers ^= has_taken(&receivers[i], &sent, 0) << i;
	return takers;
}

struct rule rule_of_type(enum ibv_flow_attr_type type)
{
	return (struct rule){ .attr = { .type = type, .size = sizeof(struct ibv_flow_attr), .port = 1 } };
}

struct ibv_flow_spec *add_spec(struct rule *rule, enum ibv_flow_spec_type type, size_t size)
{
	struct ibv_flow_spec *spec = (void *)rule + rule->attr.size;

	spec->hdr.type = type;
	spec->hdr.size = size;
	rule->attr.size += size;
	rule->attr.num_of_specs++;
	return spec;
}

struct ibv_flow_spec_eth *match_mac(struct rule *rule, uint64_t mac, uint16_t vlan)
{
	struct ibv_flow_spec_eth *spec = &add_spec(rule, IBV_FLOW_SPEC_ETH, sizeof(*spec))->eth;

	for (int i = 0; i < 6; i++) {
		spec->val.dst_mac[i] = mac >> 8 * (5 - i);
		spec->mask.dst_mac[i] = mac ? 0xff : 0;
	}
	spec->val.vlan_tag = htons(vlan);
	spec->mask.vlan_tag = htons(vlan ? 0xfff : 0);
	return spec;
}

struct ibv_flow_spec_ipv4 *match_ip(struct rule *rule, uint32_t from, uint32_t to)
{
	struct ibv_flow_spec_ipv4 *spec = &add_spec(rule, IBV_FLOW_SPEC_IPV4, sizeof(*spec))->ipv4;

	spec->val = (struct ibv_flow_ipv4_filter){ .src_ip = htonl(from), .dst_ip = htonl(to) };
	spec->mask = (struct ibv_flow_ipv4_filter){ .src_ip = -!!from, .dst_ip = -!!to };
	return spec;
}

struct ibv_flow_spec_tcp_udp *match_ports(struct rule *rule, uint8_t protocol, uint16_t from, uint16_t to)
{
	enum ibv_flow_spec_type type = protocol == IPPROTO_TCP ? IBV_FLOW_SPEC_TCP : IBV_FLOW_SPEC_UDP;
	struct ibv_flow_spec_tcp_udp *spec = &add_spec(rule, type, sizeof(*spec))->tcp_udp;

	spec->val = (struct ibv_flow_tcp_udp_filter){ .src_port = htons(from), .dst_port = htons(to) };
	spec->mask = (struct ibv_flow_tcp_udp_filter){ .src_port = -!!from, .dst_port = -!!to };
	return spec;
}

struct rule rule_for(struct flow pattern)
{
	struct rule rule = rule_of_type(IBV_FLOW_ATTR_NORMAL);

	match_mac(&rule, pattern.mac, pattern.vlan);
	if (pattern.from || pattern.to || pattern.protocol)
		match_ip(&rule, pattern.from, pattern.to);
	if (pattern.protocol)
		match_ports(&rule, pattern.protocol, pattern.from_port, pattern.to_port);
	return rule;
}

struct ibv_flow *try_rule(struct ibv_qp *qp, struct rule rule)
{
	return ibv_create_flow(qp, &rule.attr);
}
