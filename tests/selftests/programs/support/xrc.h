/* SPDX-License-Identifier: GPL-2.0 */
/* XRC objects of the local node. Each returns NULL and sets errno, as the verbs do. */
#ifndef XRC_H
#define XRC_H

#include "node.h"

/* With a file of -1, the domain is private. */
struct ibv_xrcd *try_open_xrcd(int file);
struct ibv_srq *try_create_xrc_srq(struct ibv_xrcd *domain);
struct ibv_qp *try_create_xrc_target(struct ibv_xrcd *domain);

#endif
