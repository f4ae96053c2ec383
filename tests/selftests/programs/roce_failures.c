// SPDX-License-Identifier: GPL-2.0
/* The verbs that only an Ethernet port has, in which one allocation or one firmware command fails. */
#include <arpa/inet.h>

#include "support/receiver.h"
#include "support/sweep.h"

/* From the local GID with the index in the third argument, to the peer's IPv4 address. */
static struct ibv_ah_attr path;
static struct ibv_wq *queue;
static struct ibv_rwq_ind_table *table;

static void *make_ah(void)
{
	return ibv_create_ah(local.pd, &path);
}

/* Takes a new QP from RESET on, with one mask for each step. */
static void *advance(struct ibv_qp *qp, const int *masks, size_t steps)
{
	struct ibv_qp_attr attr = {
		.port_num = 1, .qkey = QKEY, .ah_attr = path, .path_mtu = IBV_MTU_1024, .dest_qp_num = 0x100,
	};

	for (size_t step = 0; qp && step < steps; step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step])) {
			CHECK_OK(ibv_destroy_qp(qp));
			return NULL;
		}
	}
	return qp;
}

#define ADVANCE(qp, ...) advance(qp, (int[]){ __VA_ARGS__ }, ARRAY_SIZE(((int[]){ __VA_ARGS__ })))

static struct ibv_qp *try_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = qp_request(&local, type);

	return ibv_create_qp(local.pd, &attr);
}

static void *connect_qp(void)
{
	return ADVANCE(try_qp(IBV_QPT_UC), IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN, IBV_QP_SQ_PSN);
}

static void *start_datagram_qp(void)
{
	return ADVANCE(try_qp(IBV_QPT_UD), IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN);
}

static void *start_raw_packet_qp(void)
{
	return ADVANCE(try_qp(IBV_QPT_RAW_PACKET), IBV_QP_PORT, 0, 0);
}

static void *make_flow(void)
{
	return try_rule(local.qp, rule_for(flow_to(OTHER_MAC, 7000)));
}

/* This one takes two rules. */
static void *make_sniffer(void)
{
	return try_rule(local.qp, rule_of_type(IBV_FLOW_ATTR_SNIFFER));
}

static void *make_wq(void)
{
	struct ibv_wq_init_attr attr = {
		.wq_type = IBV_WQT_RQ, .max_wr = SLOTS, .max_sge = 1, .pd = local.pd, .cq = local.cq,
	};

	return ibv_create_wq(local.context, &attr);
}

static void *make_table(void)
{
	return ibv_create_rwq_ind_table(local.context, &(struct ibv_rwq_ind_table_init_attr){ 0, &queue, 0 });
}

/* The card first hears of the work queue in this step. */
static void *start_rss_qp(void)
{
	uint8_t key[KEY_SIZE] = {};
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = local.pd,
		.rwq_ind_tbl = table,
		.rx_hash_conf = {
			IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(key), key, IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4,
		},
	};

	return ADVANCE(ibv_create_qp_ex(local.context, &attr), IBV_QP_PORT, 0);
}

static const struct verb verbs[] = {
	VERB(make_ah, ibv_destroy_ah),
	VERB(connect_qp, ibv_destroy_qp),
	VERB(start_datagram_qp, ibv_destroy_qp),
	VERB(start_raw_packet_qp, ibv_destroy_qp),
	VERB(make_flow, ibv_destroy_flow),
	VERB(make_sniffer, ibv_destroy_flow),
	VERB(make_wq, ibv_destroy_wq),
	VERB(make_table, ibv_destroy_rwq_ind_table),
	VERB(start_rss_qp, ibv_destroy_qp),
};

/* The arguments are a stride, a seed and the index of a GID. */
static void sweep_verbs(const struct saboteur *saboteur)
{
	uint32_t peer_ip = htonl(PEER_IP);

	seed_random(argument(1));
	path = (struct ibv_ah_attr){
		.is_global = 1, .port_num = 1,
		.grh = { .dgid.raw = { [10] = 0xff, 0xff }, .sgid_index = argument(2), .hop_limit = 64 },
	};
	memcpy(path.grh.dgid.raw + 12, &peer_ip, sizeof(peer_ip));
	open_node(&local, device_name);
	local.qp = CHECK(start_raw_packet_qp());
	queue = CHECK(make_wq());
	CHECK_OK(ibv_modify_wq(queue, &(struct ibv_wq_attr){ .attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY }));
	table = CHECK(make_table());

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		sweep(&verbs[i], saboteur);
	report_sweeps(saboteur);
}

static void fail_each_allocation(void)
{
	sweep_verbs(&of_allocations);
}

static void fail_each_command(void)
{
	sweep_verbs(&of_commands);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(fail_each_allocation),
	SCRIPTED_CASE(fail_each_command),
	{}
};
