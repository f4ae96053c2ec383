// SPDX-License-Identifier: GPL-2.0
/* Each QP transition of each transport, bare and with each of its optional attributes. */

#include "support/xrc.h"

#define PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define CONNECTION (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define PATHS (IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS)
#define MIGRATION (PATHS | IBV_QP_PATH_MIG_STATE)
#define REROUTE (MIGRATION | PLACE | IBV_QP_AV)

struct transport {
	enum ibv_qp_type type;
	/* Required to reach INIT, RTR and RTS. */
	int init, rtr, rts;
	/* Optional on the way to RTR, on any way to RTS, and within SQD. */
	int rtr_options, rts_options, sqd_options;
};

/* No two attributes have the same value, so that one in the wrong place shows. */
static struct ibv_qp_attr attributes(enum ibv_qp_state state)
{
	struct ibv_ah_attr path = {
		.dlid = 0x1234, .sl = 5, .static_rate = IBV_RATE_10_GBPS, .port_num = 1, .is_global = 1,
		.grh = { .dgid.raw = { 0xfe, 0x80, [15] = 9 }, .flow_label = 0xabcde, .hop_limit = 33,
			 .traffic_class = 0x5a },
	};

	return (struct ibv_qp_attr){
		.qp_state = state, .port_num = 1, .pkey_index = 3, .qkey = 0x600d,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = path, .path_mtu = IBV_MTU_512, .dest_qp_num = 0x765432,
		.rq_psn = 0x111213, .sq_psn = 0x212223, .max_rd_atomic = 8, .max_dest_rd_atomic = 2,
		.min_rnr_timer = 17, .timeout = 19, .retry_cnt = 6, .rnr_retry = 4,
		.alt_ah_attr = { .dlid = 0x4321, .sl = 10, .src_path_bits = 1, .port_num = 2 },
		.alt_port_num = 2, .alt_pkey_index = 7, .alt_timeout = 21,
		.path_mig_state = IBV_MIG_REARM, .en_sqd_async_notify = 1,
	};
}

static void move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr given = attributes(state), shown;

	if (ibv_modify_qp(qp, &given, IBV_QP_STATE | mask))
		FAIL("the move to state %d with mask %#x was refused", state, mask);
	shown = query_qp(qp);
	CHECK_EQ(shown.qp_state, state);

#define CHECK_FIELD(bit, field) do { if (mask & (bit)) CHECK_EQ(shown.field, given.field); } while (0)
	CHECK_FIELD(IBV_QP_PKEY_INDEX, pkey_index);
	CHECK_FIELD(IBV_QP_QKEY, qkey);
	CHECK_FIELD(IBV_QP_AV, ah_attr.grh.flow_label);
	CHECK_FIELD(IBV_QP_DEST_QPN, dest_qp_num);
	CHECK_FIELD(IBV_QP_RQ_PSN, rq_psn);
	CHECK_FIELD(IBV_QP_SQ_PSN, sq_psn);
	CHECK_FIELD(IBV_QP_TIMEOUT, timeout);
	CHECK_FIELD(IBV_QP_RETRY_CNT, retry_cnt);
	CHECK_FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	CHECK_FIELD(IBV_QP_ALT_PATH, alt_ah_attr.dlid);
	CHECK_FIELD(IBV_QP_PATH_MIG_STATE, path_mig_state);
}

static void stay_with_each_option(struct ibv_qp *qp, enum ibv_qp_state state, int options)
{
	for (int bit = 1; bit <= options; bit <<= 1)
		if (options & bit)
			move(qp, state, bit);
}

static struct ibv_qp *create(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex sender = {
		.qp_type = IBV_QPT_XRC_SEND,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = local.pd,
		.send_cq = local.cq,
		.cap = { .max_send_wr = 8, .max_send_sge = 1 },
	};

	if (type == IBV_QPT_XRC_RECV)
		return CHECK(try_create_xrc_target(CHECK(try_open_xrcd(-1))));
	if (type == IBV_QPT_XRC_SEND)
		return CHECK(ibv_create_qp_ex(local.context, &sender));
	return create_qp(&local, type);
}

static void walk(struct transport transport)
{
	struct ibv_qp *qp;

	open_node(&local, device_name);
	if (!card_has(SECOND_PORT, local.limits.phys_port_cnt > 1))
		SKIP("the alternate path needs a second port");
	qp = create(transport.type);

	for (int round = 0; round < 2; round++) {
		int options = round ? ~0 : 0;

		move(qp, IBV_QPS_INIT, transport.init);
		stay_with_each_option(qp, IBV_QPS_INIT, options & transport.init);
		move(qp, IBV_QPS_RTR, transport.rtr | (options & transport.rtr_options));
		move(qp, IBV_QPS_RTS, transport.rts | (options & transport.rts_options));
		stay_with_each_option(qp, IBV_QPS_RTS, options & transport.rts_options);
		move(qp, IBV_QPS_SQD, options & IBV_QP_EN_SQD_ASYNC_NOTIFY);
		stay_with_each_option(qp, IBV_QPS_SQD, options & transport.sqd_options);
		move(qp, IBV_QPS_RTS, options & transport.rts_options);
		move(qp, IBV_QPS_ERR, 0);
		move(qp, IBV_QPS_RESET, 0);
	}
}

static void ud(void)
{
	walk((struct transport){
		IBV_QPT_UD, PLACE | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN,
		IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_QKEY, IBV_QP_PKEY_INDEX | IBV_QP_QKEY,
	});
}

static void uc(void)
{
	walk((struct transport){
		IBV_QPT_UC, PLACE | IBV_QP_ACCESS_FLAGS, CONNECTION, IBV_QP_SQ_PSN,
		PATHS | IBV_QP_PKEY_INDEX, MIGRATION, MIGRATION | IBV_QP_PKEY_INDEX,
	});
}

static void rc(void)
{
	walk((struct transport){
		IBV_QPT_RC, PLACE | IBV_QP_ACCESS_FLAGS, CONNECTION | RESPONDER, IBV_QP_SQ_PSN | REQUESTER,
		PATHS | IBV_QP_PKEY_INDEX, MIGRATION | IBV_QP_MIN_RNR_TIMER, REROUTE | REQUESTER | RESPONDER,
	});
}

static void xrc_initiator(void)
{
	walk((struct transport){
		IBV_QPT_XRC_SEND, PLACE | IBV_QP_ACCESS_FLAGS, CONNECTION, IBV_QP_SQ_PSN | REQUESTER,
		PATHS | IBV_QP_PKEY_INDEX, MIGRATION, REROUTE | REQUESTER,
	});
}

static void xrc_target(void)
{
	walk((struct transport){
		IBV_QPT_XRC_RECV, PLACE | IBV_QP_ACCESS_FLAGS, CONNECTION | RESPONDER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT, PATHS | IBV_QP_PKEY_INDEX,
		MIGRATION | IBV_QP_MIN_RNR_TIMER, REROUTE | IBV_QP_TIMEOUT | RESPONDER,
	});
}

const struct test_case cases[] = {
	CASE(ud),
	CASE(uc),
	CASE(rc),
	CASE(xrc_initiator),
	CASE(xrc_target),
	{}
};
