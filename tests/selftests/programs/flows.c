// SPDX-License-Identifier: GPL-2.0
/* Which QPs ibv_create_flow() gives a frame. DEVICE and PEER are interfaces. */
#include <netinet/in.h>

#include "support/receiver.h"

#define FIRST 1
#define SECOND 2
#define PORT 7000
#define LOWEST_PRIORITY 0xfff

static struct receiver qps[2];
/* To the interface's address, to another, and to a group that it has not joined. */
static struct flow own, other, group;

static void open_qps(void)
{
	open_port();
	qps[0] = raw_receiver();
	qps[1] = raw_receiver();
	own = flow_to(own_mac, PORT);
	other = flow_to(OTHER_MAC, PORT);
	group = flow_to(GROUP_MAC, PORT);
}

static struct ibv_flow *add(int index, struct rule rule)
{
	return CHECK(try_rule(qps[index].qp, rule));
}

static void rule_takes_frames_from_the_interface(void)
{
	struct ibv_flow *flow;

	open_qps();
	EXPECT_TAKERS(own, qps, INTERFACE);
	flow = add(0, rule_for((struct flow){ .mac = own_mac }));
	add(1, rule_for((struct flow){ .mac = GROUP_MAC }));
	EXPECT_TAKERS(own, qps, FIRST);
	EXPECT_TAKERS(group, qps, SECOND);
	EXPECT_TAKERS(other, qps, 0);
	CHECK_EQ(ibv_destroy_qp(qps[0].qp), EBUSY);
	CHECK_OK(ibv_destroy_flow(flow));
	EXPECT_TAKERS(own, qps, INTERFACE);
	CHECK_OK(ibv_destroy_qp(qps[0].qp));
}

/* Each pattern differs from `own` in one field, and its frame in that field alone. */
static void each_field_counts(void)
{
	const struct flow patterns[] = {
		{ .vlan = 100 },
		{ .from = PEER_IP + 1 },
		{ .to = CARD_IP + 2 },
		{ .protocol = IPPROTO_TCP },
		{ .protocol = IPPROTO_UDP, .from_port = 1 },
		{ .protocol = IPPROTO_UDP, .to_port = 1 },
	};

	open_qps();
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		struct flow pattern = patterns[i], matching = {
			own_mac, pattern.vlan, pattern.protocol ?: own.protocol, pattern.from ?: own.from,
			pattern.to ?: own.to, pattern.from_port ?: own.from_port, pattern.to_port ?: own.to_port,
		};
		struct ibv_flow *flow;

		printf("pattern %zu\n", i);
		pattern.mac = own_mac;
		flow = add(0, rule_for(pattern));
		EXPECT_TAKERS(matching, qps, FIRST);
		EXPECT_TAKERS(own, qps, INTERFACE);
		CHECK_OK(ibv_destroy_flow(flow));
	}
}

static void lower_priority_wins_and_equals_share(void)
{
	struct ibv_flow *flow;
	struct rule rule;

	open_qps();
	rule = rule_for(own);
	rule.attr.priority = LOWEST_PRIORITY;
	add(0, rule);
	EXPECT_TAKERS(own, qps, FIRST);
	rule.attr.priority = 0x100;
	flow = add(1, rule);
	EXPECT_TAKERS(own, qps, SECOND);
	CHECK_OK(ibv_destroy_flow(flow));
	rule.attr.priority = LOWEST_PRIORITY;
	add(1, rule);
	EXPECT_TAKERS(own, qps, FIRST | SECOND);
}

static void default_rules_take_the_rest(void)
{
	struct ibv_flow *flow;

	open_qps();
	flow = add(0, rule_of_type(IBV_FLOW_ATTR_MC_DEFAULT));
	EXPECT_TAKERS(group, qps, FIRST);
	EXPECT_TAKERS(other, qps, 0);
	CHECK_OK(ibv_destroy_flow(flow));
	add(1, rule_of_type(IBV_FLOW_ATTR_ALL_DEFAULT));
	EXPECT_TAKERS(group, qps, SECOND);
	EXPECT_TAKERS(other, qps, SECOND);
	EXPECT_TAKERS(own, qps, INTERFACE);
}

static void sniffer_sees_both_directions(void)
{
	static struct frame frame;
	struct ibv_flow *flow;
	struct ibv_wc wc;

	open_qps();
	flow = add(0, rule_of_type(IBV_FLOW_ATTR_SNIFFER));
	EXPECT_TAKERS(own, qps, FIRST | INTERFACE);
	EXPECT_TAKERS(other, qps, FIRST);
	numbered_frame(&frame, OTHER_MAC, 0, 77, 200);
	send_frame(interface, &frame);
	CHECK(receive_raw(&qps[0], &frame, &wc, ARRIVAL_MS));
	CHECK_EQ(checked_number(&frame), 77);
	CHECK_OK(ibv_destroy_flow(flow));
	EXPECT_TAKERS(own, qps, INTERFACE);
}

static struct rule without_trap(struct rule rule)
{
	rule.attr.flags = IBV_FLOW_ATTR_FLAGS_DONT_TRAP;
	return rule;
}

/* Such a rule can tell only multicast from unicast. */
static struct rule copy_of_kind(bool is_multicast)
{
	struct rule rule = without_trap(rule_of_type(IBV_FLOW_ATTR_NORMAL));
	struct ibv_flow_spec_eth *spec = match_mac(&rule, 0, 0);

	spec->val.dst_mac[0] = is_multicast;
	spec->mask.dst_mac[0] = 1;
	return rule;
}

static void dont_trap_takes_copies(void)
{
	struct ibv_flow *flow;
	struct rule rule;

	open_qps();
	flow = add(0, without_trap(rule_of_type(IBV_FLOW_ATTR_NORMAL)));
	add(1, copy_of_kind(true));
	EXPECT_TAKERS(own, qps, FIRST | INTERFACE);
	EXPECT_TAKERS(flow_to(BROADCAST, PORT), qps, FIRST | SECOND | INTERFACE);
	CHECK_OK(ibv_destroy_flow(flow));
	add(0, copy_of_kind(false));
	EXPECT_TAKERS(own, qps, FIRST | INTERFACE);
	EXPECT_TAKERS(flow_to(BROADCAST, PORT), qps, SECOND | INTERFACE);

	rule = copy_of_kind(true);
	rule.attr.priority = 1;
	CHECK_REFUSED(try_rule(qps[0].qp, rule), EOPNOTSUPP);
	CHECK_REFUSED(try_rule(qps[0].qp, without_trap(rule_for(own))), EOPNOTSUPP);
	CHECK_REFUSED(try_rule(qps[0].qp, without_trap(rule_of_type(IBV_FLOW_ATTR_SNIFFER))), EOPNOTSUPP);
	CHECK_REFUSED(try_rule(qps[0].qp, without_trap(rule_for((struct flow){ .mac = own_mac }))), EINVAL);
}

/* The statements spoil a rule that is for the interface's address, or that has no spec. */
#define EXPECT_INVALID(start, ...) do { \
	struct rule rule = start; \
	__VA_ARGS__; \
	CHECK_REFUSED(try_rule(qps[0].qp, rule), EINVAL); \
} while (0)

static void malformed_rules_are_refused(void)
{
	struct rule empty = rule_of_type(IBV_FLOW_ATTR_NORMAL), address;

	open_qps();
	address = rule_for((struct flow){ .mac = own_mac });
	EXPECT_INVALID(empty);
	EXPECT_INVALID(empty, match_ip(&rule, 0, CARD_IP));
	EXPECT_INVALID(empty, match_mac(&rule, own_mac, 0)->mask.dst_mac[5] = 0);
	EXPECT_INVALID(address, rule.attr.priority = LOWEST_PRIORITY + 1);
	EXPECT_INVALID(address, rule.attr.port = 3);
	EXPECT_INVALID(address, rule.attr.type = 77);
	EXPECT_INVALID(address, match_mac(&rule, own_mac, 0));
	EXPECT_INVALID(address, match_ports(&rule, IPPROTO_UDP, 0, PORT));
	EXPECT_INVALID(address, match_ip(&rule, 0, CARD_IP)->mask.dst_ip = htonl(0xffffff00));
	EXPECT_INVALID(address, add_spec(&rule, IBV_FLOW_SPEC_IPV6, sizeof(struct ibv_flow_spec_ipv6)));
	EXPECT_INVALID(address, add_spec(&rule, IBV_FLOW_SPEC_ACTION_DROP, sizeof(struct ibv_flow_spec_action_drop)));
	EXPECT_TAKERS(own, qps, INTERFACE);
}

/* Returns the port of the first rule that does not fit, and destroys the last that does. */
static uint16_t leave_room_for_one(void)
{
	struct ibv_flow *last = NULL, *flow;
	uint16_t port = PORT;

	open_qps();
	for (; (flow = try_rule(qps[0].qp, rule_for(flow_to(own_mac, port)))); port++) {
		CHECK(port < PORT + 100);
		last = flow;
	}
	CHECK_EQ(errno, ENOMEM);
	EXPECT_TAKERS(own, qps, FIRST);
	EXPECT_TAKERS(flow_to(own_mac, port), qps, INTERFACE);
	CHECK_OK(ibv_destroy_flow(CHECK(last)));
	return port;
}

static void expect_room_for(uint16_t port)
{
	add(1, rule_for(flow_to(own_mac, port)));
	EXPECT_TAKERS(flow_to(own_mac, port), qps, SECOND);
}

static void fill_the_table(void)
{
	expect_room_for(leave_room_for_one());
}

/* A sniffer takes a rule for each direction. */
static void overfill_the_table(void)
{
	uint16_t port = leave_room_for_one();

	CHECK_REFUSED(try_rule(qps[0].qp, rule_of_type(IBV_FLOW_ATTR_SNIFFER)), ENOMEM);
	expect_room_for(port);
}

const struct test_case cases[] = {
	CASE(rule_takes_frames_from_the_interface),
	CASE(each_field_counts),
	CASE(lower_priority_wins_and_equals_share),
	CASE(default_rules_take_the_rest),
	CASE(sniffer_sees_both_directions),
	CASE(dont_trap_takes_copies),
	CASE(malformed_rules_are_refused),
	SCRIPTED_CASE(fill_the_table),
	SCRIPTED_CASE(overfill_the_table),
	{}
};
