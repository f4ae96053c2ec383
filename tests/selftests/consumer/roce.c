// SPDX-License-Identifier: GPL-2.0
/* The kernel's verbs on RoCE ports. */
#include "consumer.h"

#include <linux/etherdevice.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#define PRIORITY 5

static int read_gid(struct endpoint *end, u32 index, union ib_gid *gid, u8 *mac)
{
	const struct ib_gid_attr *entry = rdma_get_gid_attr(end->device, 1, index);
	int error;

	CHECK_OK(PTR_ERR_OR_ZERO(entry));
	*gid = entry->gid;
	error = rdma_read_gid_l2_fields(entry, NULL, mac);
	rdma_put_gid_attr(entry);
	return error;
}

static struct rdma_ah_attr route(u32 source_index, union ib_gid *gid, const u8 *mac)
{
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1, .sl = PRIORITY };

	rdma_ah_set_grh(&path, gid, 0, source_index, 64, 0);
	ether_addr_copy(path.roce.dmac, mac);
	return path;
}

static int address(struct endpoint *end, u32 source_index, union ib_gid *gid, const u8 *mac)
{
	struct rdma_ah_attr path = route(source_index, gid, mac);

	CREATE(end->ah, rdma_create_ah(end->pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	return 0;
}

/* Arguments: the index of each end's GID, and their VLAN id or 0. */
static int roce_datagrams(struct rig *rig)
{
	u32 near = rig->arguments[0], far = rig->arguments[1], vlan = rig->arguments[2];
	u8 near_mac[ETH_ALEN], far_mac[ETH_ALEN];
	union ib_gid near_gid, far_gid;
	struct ib_ud_wr send;
	struct ib_wc wc;

	CHECK_OK(read_gid(&rig->local, near, &near_gid, near_mac));
	CHECK_OK(read_gid(&rig->remote, far, &far_gid, far_mac));
	CHECK_OK(address(&rig->local, near, &far_gid, far_mac));
	CHECK_OK(address(&rig->remote, far, &near_gid, near_mac));
	CHECK_OK(connect_rig(rig, IB_QPT_UD));
	CHECK_OK(send_message(&rig->local, &rig->remote, 1001, 0));
	CHECK_OK(send_message(&rig->remote, &rig->local, 1001, 0));

	/* Each end says where a datagram has come from. */
	for (int turn = 0; turn < 2; turn++) {
		struct endpoint *from = turn ? &rig->remote : &rig->local;
		struct endpoint *to = turn ? &rig->local : &rig->remote;

		/* The C driver sends no tag. */
		if (vlan && turn)
			break;
		CHECK_OK(post_receive(to, piece(to, 0, 64), 0));
		send = send_request(from, to, NULL);
		CHECK_OK(perform(from, &send.wr, IB_WC_SUCCESS));
		CHECK_OK(expect_completion(to, IB_WC_SUCCESS, &wc));
		CHECK_EQ(wc.wc_flags & ~IB_WC_IP_CSUM_OK, IB_WC_GRH | IB_WC_WITH_SMAC | IB_WC_WITH_VLAN);
		CHECK(ether_addr_equal_unaligned(wc.smac, turn ? far_mac : near_mac));
		CHECK_EQ(wc.vlan_id, vlan ?: 0xffff);
		CHECK_EQ(wc.sl, vlan ? PRIORITY : 0);
	}
	return 0;
}

/* Arguments: the index of each end's GID. */
static int roce_connections(struct rig *rig)
{
	struct endpoint *ends[] = { &rig->local, &rig->remote };
	u8 mac[ETH_ALEN];
	union ib_gid gid;

	for (enum ib_qp_type type = IB_QPT_RC; type <= IB_QPT_UC; type++) {
		for (int own = 0; own < 2; own++) {
			struct ib_qp_init_attr attr = qp_request(ends[own], type);

			CHECK_OK(create_qp(ends[own], &attr));
		}
		for (int own = 0; own < 2; own++) {
			CHECK_OK(read_gid(ends[!own], rig->arguments[!own], &gid, mac));
			CHECK_OK(advance_qp_along(ends[own]->qp, IB_QPS_RTS,
						  route(rig->arguments[own], &gid, mac),
						  ends[!own]->qp->qp_num));
		}
		CHECK_OK(send_message(&rig->local, &rig->remote, 5001, 0));
		CHECK_OK(send_message(&rig->remote, &rig->local, 5001, 0));
	}
	return 0;
}

static int roce_multicast_loopback(struct rig *rig)
{
	static const u8 mac[ETH_ALEN] __aligned(2) = { 0x33, 0x33, [5] = 7 };
	union ib_gid group = OWN_GROUP;

	CHECK_OK(address(&rig->local, 0, &group, mac));
	CHECK_OK(address(&rig->remote, 0, &group, mac));
	return multicast_loopback_can_be_blocked(rig);
}

struct failed_send {
	struct ib_cqe cqe;
	struct completion done;
	enum ib_wc_status status;
};

static void note_status(struct ib_cq *cq, struct ib_wc *wc)
{
	struct failed_send *send = container_of(wc->wr_cqe, struct failed_send, cqe);

	send->status = wc->status;
	complete(&send->done);
}

static void ignore_send(struct ib_mad_agent *agent, struct ib_mad_send_wc *wc)
{
}

/* The second step is the one that the MAD layer takes after an error. */
static int fail_and_restart(struct endpoint *end, struct ib_qp *qp)
{
	static struct failed_send send = { .cqe.done = note_status };
	struct ib_qp_attr attr = { .cur_qp_state = IB_QPS_SQE, .qp_state = IB_QPS_RTS };
	struct ib_sge sge = { .addr = end->dma, .length = sizeof(struct ib_mad), .lkey = 0xdead00 };
	struct ib_ud_wr request = {
		.wr = { .wr_cqe = &send.cqe, .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
		.ah = end->ah, .remote_qpn = 1, .remote_qkey = IB_QP1_QKEY, .port_num = 1,
	};

	init_completion(&send.done);
	CHECK_OK(ib_post_send(qp, &request.wr, NULL));
	CHECK(wait_for_completion_timeout(&send.done, PATIENCE));
	CHECK_EQ(send.status, IB_WC_LOC_PROT_ERR);
	CHECK_OK(ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_CUR_STATE));
	return 0;
}

/* Argument: the index of the GID that sends. */
static int roce_management_error(struct rig *rig)
{
	struct ib_mad_agent *agent;
	union ib_gid gid;
	u8 mac[ETH_ALEN];
	int error;

	CHECK_OK(read_gid(&rig->local, rig->arguments[0], &gid, mac));
	CHECK_OK(address(&rig->local, rig->arguments[0], &gid, mac));
	CREATE(agent, ib_register_mad_agent(rig->local.device, 1, IB_QPT_GSI, NULL, 0, ignore_send,
					    NULL, NULL, 0));
	error = fail_and_restart(&rig->local, agent->qp);
	ib_unregister_mad_agent(agent);
	return error;
}

const struct consumer_case roce_cases[] = {
	SCRIPTED_CASE(roce_datagrams),
	SCRIPTED_CASE(roce_connections),
	SCRIPTED_CASE(roce_multicast_loopback),
	SCRIPTED_CASE(roce_management_error),
	{}
};
