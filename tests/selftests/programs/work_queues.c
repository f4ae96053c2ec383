// SPDX-License-Identifier: GPL-2.0
/* Work queues, indirection tables and RSS QPs. DEVICE and PEER are interfaces. */
#include <infiniband/mlx4dv.h>
#include <linux/if_ether.h>
#include <netinet/in.h>

#include "support/receiver.h"

#define LOG_QUEUES 2
#define QUEUES (1 << LOG_QUEUES)
#define BY_ADDRESSES (IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4)
#define BY_TCP_PORTS (IBV_RX_HASH_SRC_PORT_TCP | IBV_RX_HASH_DST_PORT_TCP)
#define BY_UDP_PORTS (IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP)

static struct receiver queues[QUEUES];
static uint8_t key[KEY_SIZE];

static int try_state(int index, enum ibv_wq_state state)
{
	struct ibv_wq_attr attr = { .attr_mask = IBV_WQ_ATTR_STATE, .wq_state = state };

	return ibv_modify_wq(queues[index].wq, &attr);
}

/* The next work queue begins an aligned range of numbers. */
static void ask_for_range(uint8_t log_size)
{
	CHECK_OK(mlx4dv_set_context_attr(local.context, MLX4DV_SET_CTX_ATTR_LOG_WQS_RANGE_SZ, &log_size));
}

static void open_queues(uint32_t flags)
{
	open_port();
	fill(key, sizeof(key), 1);
	ask_for_range(LOG_QUEUES);
	for (int i = 0; i < QUEUES; i++) {
		queues[i] = queue_receiver(flags);
		CHECK_OK(try_state(i, IBV_WQS_RDY));
	}
}

/* Each digit is the index of a queue. */
static struct ibv_rwq_ind_table *try_table(const char *digits)
{
	struct ibv_wq *members[QUEUES];
	struct ibv_rwq_ind_table_init_attr attr = { __builtin_ctz(strlen(digits)), members, 0 };

	for (size_t i = 0; digits[i]; i++)
		members[i] = queues[digits[i] - '0'].wq;
	return ibv_create_rwq_ind_table(local.context, &attr);
}

static struct ibv_qp *try_rss_qp(struct ibv_rwq_ind_table *table, uint64_t fields)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = local.pd,
		.rwq_ind_tbl = table,
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(key), key, fields },
	};

	return ibv_create_qp_ex(local.context, &attr);
}

/* A new RSS QP gets the frames for OTHER_MAC. */
static struct ibv_flow *spread(struct ibv_rwq_ind_table *table, uint64_t fields, struct ibv_qp **qp)
{
	*qp = CHECK(try_rss_qp(table, fields));
	start_raw_qp(*qp, IBV_QPS_RTR);
	return CHECK(try_rule(*qp, rule_for((struct flow){ .mac = OTHER_MAC })));
}

static void spread_over(const char *digits, uint64_t fields)
{
	struct ibv_qp *qp;

	spread(CHECK(try_table(digits)), fields, &qp);
}

/* `hashed` is how many bytes of the addresses and ports count. */
static void expect_toeplitz(uint8_t protocol, size_t hashed)
{
	static struct frame frame;
	unsigned int used = 0;

	for (int i = 0; used != (1 << QUEUES) - 1 || i < 8; i++) {
		struct flow flow = { OTHER_MAC, 0, protocol, next_random(), CARD_IP, next_random(), 7000 };
		unsigned int queue_bit;

		flow_frame(&frame, flow);
		queue_bit = 1 << toeplitz(key, frame.bytes + IP_ADDRESSES, hashed) % QUEUES;
		EXPECT_TAKERS(flow, queues, queue_bit);
		used |= queue_bit;
	}
}

static void frames_follow_toeplitz(void)
{
	open_queues(0);
	spread_over("0123", BY_ADDRESSES | BY_UDP_PORTS);
	expect_toeplitz(IPPROTO_UDP, 12);
	expect_toeplitz(IPPROTO_TCP, 8);
}

static void table_serves_a_second_qp_and_goes_last(void)
{
	struct ibv_rwq_ind_table *table;

	open_queues(0);
	table = CHECK(try_table("0123"));
	for (int turn = 0; turn < 2; turn++) {
		struct ibv_qp *qp;
		struct ibv_flow *flow = spread(table, BY_ADDRESSES | BY_TCP_PORTS, &qp);

		expect_toeplitz(IPPROTO_TCP, 12);
		CHECK_EQ(ibv_destroy_wq(queues[0].wq), EBUSY);
		CHECK_EQ(ibv_destroy_rwq_ind_table(table), EBUSY);
		CHECK_OK(ibv_destroy_flow(flow));
		CHECK_OK(ibv_destroy_qp(qp));
		fill(key, sizeof(key), 2);
	}
	CHECK_OK(ibv_destroy_rwq_ind_table(table));
	for (int i = 0; i < QUEUES; i++)
		CHECK_OK(ibv_destroy_wq(queues[i].wq));
}

static void queue_changes_state_under_its_rule(void)
{
	struct flow flow = flow_to(OTHER_MAC, 7000);

	open_queues(0);
	spread_over("2", BY_ADDRESSES);
	EXPECT_TAKERS(flow, queues, 1 << 2);

	CHECK_OK(try_state(2, IBV_WQS_ERR));
	for (int slot = 0; slot < SLOTS; slot++)
		expect_completion(queues[2].cq, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(try_state(2, IBV_WQS_RDY), EINVAL);
	CHECK_OK(try_state(2, IBV_WQS_RESET));
	CHECK_EQ(try_state(2, IBV_WQS_ERR), EINVAL);
	CHECK_OK(try_state(2, IBV_WQS_RDY));
	post_buffers(&queues[2]);
	EXPECT_TAKERS(flow, queues, 1 << 2);

	CHECK_OK(try_state(2, IBV_WQS_RESET));
	EXPECT_TAKERS(flow, queues, 0);
}

static void queue_can_keep_the_fcs(void)
{
	static struct frame frame;
	struct ibv_wc wc;

	open_queues(IBV_WQ_FLAGS_SCATTER_FCS);
	spread_over("0", BY_ADDRESSES);
	numbered_frame(&frame, OTHER_MAC, 0, 1, 200);
	send_frame(peer, &frame);
	CHECK(receive_raw(&queues[0], &frame, &wc, ARRIVAL_MS));
	CHECK_EQ(frame.length, 200 + ETH_FCS_LEN);
}

/* The card has no table: it adds the hash to the first queue's number. */
static void bad_shapes_are_refused(void)
{
	struct ibv_wq_init_attr attr = { .wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1 };
	struct ibv_device_attr_ex device;

	open_queues(0);
	CHECK_REFUSED(try_table("12"), EINVAL);
	CHECK_REFUSED(try_table("02"), EINVAL);
	CHECK_REFUSED(try_table("00"), EINVAL);
	CHECK_REFUSED(try_table("0132"), EINVAL);
	CHECK(try_table("23"));

	CHECK_OK(ibv_query_device_ex(local.context, NULL, &device));
	CHECK_EQ(device.rss_caps.max_rwq_indirection_table_size, 256);
	CHECK_EQ(device.rss_caps.supported_qpts, 1 << IBV_QPT_RAW_PACKET);
	attr.pd = local.pd;
	attr.cq = local.cq;
	ask_for_range(9);
	CHECK_REFUSED(ibv_create_wq(local.context, &attr), EOPNOTSUPP);
	ask_for_range(8);
	CHECK_EQ(CHECK(ibv_create_wq(local.context, &attr))->wq_num % 256, 0);
	ask_for_range(1);
	CHECK_REFUSED(ibv_create_wq(local.context, &attr), EINVAL);
}

static void bad_hashes_and_states_are_refused(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	struct ibv_rwq_ind_table *table;
	struct ibv_qp *qp;

	open_queues(0);
	table = CHECK(try_table("0123"));
	CHECK_REFUSED(try_rss_qp(table, IBV_RX_HASH_SRC_IPV4), EOPNOTSUPP);
	CHECK_REFUSED(try_rss_qp(table, BY_TCP_PORTS), EOPNOTSUPP);
	CHECK_REFUSED(try_rss_qp(table, BY_ADDRESSES | IBV_RX_HASH_DST_PORT_UDP), EOPNOTSUPP);
	CHECK_REFUSED(try_rss_qp(table, BY_ADDRESSES | IBV_RX_HASH_IPSEC_SPI), EOPNOTSUPP);
	spread(table, BY_ADDRESSES, &qp);
	CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE), EOPNOTSUPP);
	expect_toeplitz(IPPROTO_UDP, 8);
}

static void hold_until_the_card_goes(void)
{
	open_queues(0);
	spread_over("0123", BY_ADDRESSES);
	CHECK(try_rule(raw_receiver().qp, rule_of_type(IBV_FLOW_ATTR_SNIFFER)));
	puts("holding");
	expect_async_event(local.context, IBV_EVENT_DEVICE_FATAL);
}

const struct test_case cases[] = {
	CASE(frames_follow_toeplitz),
	CASE(table_serves_a_second_qp_and_goes_last),
	CASE(queue_changes_state_under_its_rule),
	CASE(queue_can_keep_the_fcs),
	CASE(bad_shapes_are_refused),
	CASE(bad_hashes_and_states_are_refused),
	SCRIPTED_CASE(hold_until_the_card_goes),
	{}
};
