// SPDX-License-Identifier: GPL-2.0
/* QCN's parameters, for which dcb(8) has no words. DEVICE is an interface. */
#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include "support/harness.h"

static struct {
	struct nlmsghdr header;
	struct dcbmsg dcb;
	char attributes[8192];
} message;

/* `qcn` is NULL for a query. The reply takes the request's place. */
static void ask(const struct ieee_qcn *qcn)
{
	int link = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct dcbmsg dcb;
		struct rtattr name_head;
		char name[IFNAMSIZ];
		struct rtattr nest, qcn_head;
		struct ieee_qcn qcn;
	} request = {
		.header = { sizeof(request), qcn ? RTM_SETDCB : RTM_GETDCB, NLM_F_REQUEST },
		.dcb.cmd = qcn ? DCB_CMD_IEEE_SET : DCB_CMD_IEEE_GET,
		.name_head = { RTA_LENGTH(IFNAMSIZ), DCB_ATTR_IFNAME },
		.nest = { RTA_LENGTH(RTA_LENGTH(sizeof(*qcn))), DCB_ATTR_IEEE },
		.qcn_head = { RTA_LENGTH(sizeof(*qcn)), DCB_ATTR_IEEE_QCN },
	};

	snprintf(request.name, IFNAMSIZ, "%s", device_name);
	if (qcn)
		request.qcn = *qcn;
	CHECK_EQ(send(link, &request, sizeof(request), 0), sizeof(request));
	CHECK(recv(link, &message, sizeof(message), 0) > 0);
	CHECK_EQ(message.header.nlmsg_type, request.header.nlmsg_type);
}

static struct rtattr *find(void *first, int size, int type)
{
	for (struct rtattr *attribute = first; RTA_OK(attribute, size); attribute = RTA_NEXT(attribute, size))
		if ((attribute->rta_type & NLA_TYPE_MASK) == type)
			return attribute;
	FAIL("the reply has no attribute %d", type);
}

static struct rtattr *ieee_part(void)
{
	return find(message.attributes, NLMSG_PAYLOAD(&message.header, sizeof(message.dcb)), DCB_ATTR_IEEE);
}

/* On for priority 3 alone, and no two figures alike. */
static struct ieee_qcn wanted(void)
{
	struct ieee_qcn qcn = { .rpg_enable[3] = 1 };
	uint32_t *rows[] = {
		qcn.rppp_max_rps, qcn.rpg_time_reset, qcn.rpg_byte_reset, qcn.rpg_threshold, qcn.rpg_max_rate,
		qcn.rpg_ai_rate, qcn.rpg_hai_rate, qcn.rpg_gd, qcn.rpg_min_dec_fac, qcn.rpg_min_rate,
	};

	for (size_t place = 0; place < ARRAY_SIZE(rows) * IEEE_8021QAZ_MAX_TCS; place++)
		rows[place / IEEE_8021QAZ_MAX_TCS][place % IEEE_8021QAZ_MAX_TCS] = place + 1;
	return qcn;
}

static void set(void)
{
	struct ieee_qcn qcn = wanted();

	ask(&qcn);
	CHECK_OK(*(uint8_t *)RTA_DATA(ieee_part()));
}

static void reads_as_set(void)
{
	struct ieee_qcn qcn = wanted();
	struct rtattr *ieee;

	ask(NULL);
	ieee = ieee_part();
	CHECK_OK(memcmp(RTA_DATA(find(RTA_DATA(ieee), RTA_PAYLOAD(ieee), DCB_ATTR_IEEE_QCN)), &qcn, sizeof(qcn)));
	find(RTA_DATA(ieee), RTA_PAYLOAD(ieee), DCB_ATTR_IEEE_QCN_STATS);
}

const struct test_case cases[] = {
	SCRIPTED_CASE(set),
	SCRIPTED_CASE(reads_as_set),
	{}
};
