// SPDX-License-Identifier: GPL-2.0
#include "xrc.h"

#include <fcntl.h>

struct ibv_xrcd *try_open_xrcd(int file)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = file,
		.oflags = O_CREAT,
	};

	return ibv_open_xrcd(local.context, &attr);
}

struct ibv_srq *try_create_xrc_srq(struct ibv_xrcd *domain)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = 15, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD |
			     IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_XRC,
		.xrcd = domain,
		.cq = local.cq,
		.pd = local.pd,
	};

	return ibv_create_srq_ex(local.context, &attr);
}

struct ibv_qp *try_create_xrc_target(struct ibv_xrcd *domain)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = domain,
	};

	return ibv_create_qp_ex(local.context, &attr);
}
