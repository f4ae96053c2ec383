/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Headers whose declarations Rust needs and kernel::bindings lacks.
 * bindgen_parameters names the items to generate.
 */

#include <net/netlink.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/iter.h>
#include <rdma/rdma_netlink.h>
#include <rdma/restrack.h>
#include <rdma/uverbs_ioctl.h>
