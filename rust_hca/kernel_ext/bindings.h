/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Headers whose declarations Rust needs and kernel::bindings lacks.
 * bindgen_parameters names the items to generate.
 */

#include <linux/async.h>
#include <linux/bpf_trace.h>
#include <linux/clocksource.h>
#include <linux/cpu_rmap.h>
#include <linux/dcbnl.h>
#include <linux/dim.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/if_vlan.h>
#include <linux/irq.h>
#include <linux/ptp_clock_kernel.h>
#include <linux/rtnetlink.h>
#include <linux/timecounter.h>
#include <net/dcbnl.h>
#include <net/devlink.h>
#include <net/netdev_lock.h>
#include <net/netdev_queues.h>
#include <net/netlink.h>
#include <net/page_pool/helpers.h>
#include <net/udp_tunnel.h>
#include <net/vxlan.h>
#include <net/xdp_sock_drv.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/iter.h>
#include <rdma/rdma_netlink.h>
#include <rdma/restrack.h>
#include <rdma/uverbs_ioctl.h>
