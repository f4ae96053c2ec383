// SPDX-License-Identifier: GPL-2.0
/* UD multicast groups on the card under test. */
#include <unistd.h>

#include "support/node.h"

#define GROUP_LID 0xc001
#define OTHER_LID 0xc002
#define MULTICAST_QPN 0xffffff

static union ibv_gid random_group(void)
{
	union ibv_gid gid = { .raw = { 0xff, 0x12 } };

	for (int i = 4; i < 16; i++)
		gid.raw[i] = next_random();
	return gid;
}

static struct ibv_qp *make_member(struct node *node, int receives)
{
	struct ibv_qp_init_attr attr = qp_request(node, IBV_QPT_UD);
	struct ibv_qp *qp;

	attr.cap = (struct ibv_qp_cap){ 1, receives, 1, 1, 0 };
	qp = CHECK(ibv_create_qp(node->pd, &attr));
	start_qp(qp, node, NULL, 0);
	while (receives--)
		post_receive(qp, piece(node, PAGE, PAGE), 0);
	return qp;
}

static void send_to(struct node *sender, union ibv_gid group)
{
	struct ibv_ah_attr path = {
		.is_global = 1, .grh = { .dgid = group }, .dlid = GROUP_LID, .port_num = 1,
	};
	struct ibv_sge sge = piece(sender, 0, 100);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, sender);

	fill(sender->buffer, 100, 9);
	wr.wr.ud.ah = CHECK(ibv_create_ah(sender->pd, &path));
	wr.wr.ud.remote_qpn = MULTICAST_QPN;
	wr.wr.ud.remote_qkey = QKEY;
	perform(sender, &wr, IBV_WC_SUCCESS);
	CHECK_OK(ibv_destroy_ah(wr.wr.ud.ah));
}

/* Returns the number of the QP that received it. */
static uint32_t expect_delivery(union ibv_gid group)
{
	struct ibv_wc wc = expect_completion(local.cq, IBV_WC_SUCCESS);
	struct ibv_grh *header = (struct ibv_grh *)(local.buffer + PAGE);

	CHECK_OK(memcmp(&header->dgid, &group, sizeof(group)));
	CHECK(is_filled(header + 1, 100, 9));
	return wc.qp_num;
}

static void open_with_sender(void)
{
	open_nodes();
	remote.qp = make_member(&remote, 1);
}

static void members_receive_until_they_leave(void)
{
	union ibv_gid group = random_group();
	struct ibv_qp *first, *second;

	open_with_sender();
	first = make_member(&local, 4);
	second = make_member(&local, 4);
	CHECK_OK(ibv_attach_mcast(first, &group, GROUP_LID));
	CHECK_OK(ibv_attach_mcast(second, &group, GROUP_LID));
	send_to(&remote, group);
	CHECK(expect_delivery(group) != expect_delivery(group));

	CHECK_OK(ibv_detach_mcast(first, &group, GROUP_LID));
	send_to(&remote, group);
	CHECK_EQ(expect_delivery(group), second->qp_num);

	CHECK_OK(ibv_detach_mcast(second, &group, GROUP_LID));
	send_to(&remote, group);
	expect_no_completion(local.cq);
	CHECK(ibv_detach_mcast(second, &group, GROUP_LID) != 0);
}

static void own_card_hears_a_send(void)
{
	union ibv_gid group = random_group();

	open_node(&local, device_name);
	open_node(&remote, device_name);
	remote.qp = make_member(&remote, 1);
	CHECK_OK(ibv_attach_mcast(make_member(&local, 1), &group, GROUP_LID));
	send_to(&remote, group);
	expect_delivery(group);
}

/* With 4096 buckets, 400 random groups give about 20 collisions, whatever the hash. */
static void colliding_groups_stay_apart(void)
{
	static union ibv_gid groups[400];
	struct ibv_qp *members[2];

	open_with_sender();
	members[0] = make_member(&local, 512);
	members[1] = make_member(&local, 512);
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		groups[i] = random_group();
		CHECK_OK(ibv_attach_mcast(members[i % 2], &groups[i], GROUP_LID));
	}
	for (size_t i = 0; i < ARRAY_SIZE(groups); i += 3)
		CHECK_OK(ibv_detach_mcast(members[i % 2], &groups[i], GROUP_LID));

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		send_to(&remote, groups[i]);
		if (i % 3)
			CHECK_EQ(expect_delivery(groups[i]), members[i % 2]->qp_num);
	}

	/* A group that has moved up in its chain must still be found. */
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		if (i % 3) {
			CHECK_OK(ibv_detach_mcast(members[i % 2], &groups[i], GROUP_LID));
			send_to(&remote, groups[i]);
		}
	}
	expect_no_completion(local.cq);
	CHECK_EQ(query_qp(members[0]).qp_state, IBV_QPS_RTS);
}

static void full_group_refuses_one_more(void)
{
	union ibv_gid group = random_group();
	struct ibv_qp *member = NULL, *extra;
	int room;

	open_with_sender();
	room = local.limits.max_mcast_qp_attach;
	CHECK(room > 0 && room <= local.cq->cqe);
	for (int i = 0; i < room; i++) {
		member = make_member(&local, 1);
		CHECK_OK(ibv_attach_mcast(member, &group, GROUP_LID));
	}
	extra = make_member(&local, 1);
	CHECK_EQ(ibv_attach_mcast(extra, &group, GROUP_LID), ENOMEM);
	CHECK_OK(ibv_detach_mcast(member, &group, GROUP_LID));
	CHECK_OK(ibv_attach_mcast(extra, &group, GROUP_LID));

	send_to(&remote, group);
	for (int i = 0; i < room; i++)
		CHECK(expect_delivery(group) != member->qp_num);
	expect_no_completion(local.cq);
}

/* The kernel folds attaches under one LID into one, and passes those under two to the driver. */
static struct ibv_qp *attach_twice(const union ibv_gid *group)
{
	struct ibv_qp *member = make_member(&local, 4);

	CHECK_OK(ibv_attach_mcast(member, group, GROUP_LID));
	CHECK_OK(ibv_attach_mcast(member, group, OTHER_LID));
	return member;
}

static void exit_while_attached_twice(void)
{
	union ibv_gid group = random_group();

	CHECK_OK(setgid(NOBODY));
	CHECK_OK(setuid(NOBODY));
	open_node(&local, device_name);
	attach_twice(&group);
}

static void expect_one_delivery(union ibv_gid group)
{
	send_to(&remote, group);
	expect_delivery(group);
	expect_no_completion(local.cq);
}

/* Scripted, because the C driver does not count them. */
static void attaches_are_counted(void)
{
	union ibv_gid group = random_group();
	struct ibv_qp *member;

	open_with_sender();
	member = attach_twice(&group);
	expect_one_delivery(group);

	CHECK_OK(ibv_detach_mcast(member, &group, OTHER_LID));
	expect_one_delivery(group);

	CHECK_OK(ibv_detach_mcast(member, &group, GROUP_LID));
	send_to(&remote, group);
	expect_no_completion(local.cq);
	CHECK_OK(ibv_destroy_qp(member));
}

/* Each takes kernel memory, and nothing of the card's. Several QPs keep ib_core's lists short. */
static void repeated_attaches_have_a_limit(void)
{
	union ibv_gid group = random_group();
	struct ibv_qp *member = NULL;
	int attaches, error = 0;
	uint16_t lid;

	open_node(&local, device_name);
	for (attaches = 0; attaches < 6000 && !error; attaches++) {
		lid = GROUP_LID + attaches % 256;
		if (lid == GROUP_LID)
			member = make_member(&local, 1);
		error = ibv_attach_mcast(member, &group, lid);
	}
	CHECK_EQ(error, ENOMEM);
	CHECK_OK(ibv_detach_mcast(member, &group, GROUP_LID));
	CHECK_OK(ibv_attach_mcast(member, &group, lid));
}

/* SIGUSR1 says when. */
static void detach_when_told(void)
{
	union ibv_gid group = random_group();
	struct ibv_qp *member;
	sigset_t go = block_sigusr1();

	open_node(&local, device_name);
	member = make_member(&local, 1);
	CHECK_OK(ibv_attach_mcast(member, &group, GROUP_LID));
	puts("attached");
	CHECK_EQ(sigwaitinfo(&go, NULL), SIGUSR1);
	CHECK_OK(ibv_detach_mcast(member, &group, GROUP_LID));
}

const struct test_case cases[] = {
	CASE(members_receive_until_they_leave),
	CASE(own_card_hears_a_send),
	CASE(colliding_groups_stay_apart),
	CASE(full_group_refuses_one_more),
	SCRIPTED_CASE(exit_while_attached_twice),
	SCRIPTED_CASE(attaches_are_counted),
	SCRIPTED_CASE(repeated_attaches_have_a_limit),
	SCRIPTED_CASE(detach_when_told),
	{}
};
