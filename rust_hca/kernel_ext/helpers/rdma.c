// SPDX-License-Identifier: GPL-2.0

void rust_hca_helper_rdma_umem_block_iter_start(struct ib_block_iter *iter, struct ib_umem *umem,
						unsigned long pgsz)
{
	__rdma_umem_block_iter_start(iter, umem, pgsz);
}

unsigned long rust_hca_helper_umem_best_block_size(struct ib_umem *umem, unsigned long sizes,
						   u64 iova)
{
	/* Linux 7.0 does not refuse a range that wraps. */
	if (umem->length - 1 > U64_MAX - iova)
		return 0;
	return ib_umem_find_best_pgsz(umem, sizes, iova);
}

struct ib_ucontext *rust_hca_helper_rdma_udata_to_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_udata *rust_hca_helper_uverbs_driver_udata(struct uverbs_attr_bundle *attrs)
{
	return &attrs->driver_udata;
}

struct nlattr *rust_hca_helper_rdma_nl_driver_start(struct sk_buff *msg)
{
	return nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);
}

void rust_hca_helper_rdma_nl_driver_end(struct sk_buff *msg, struct nlattr *start)
{
	nla_nest_end(msg, start);
}

void rust_hca_helper_rdma_nl_driver_cancel(struct sk_buff *msg, struct nlattr *start)
{
	nla_nest_cancel(msg, start);
}

void rust_hca_helper_ib_flush_events(void)
{
	flush_workqueue(ib_wq);
}

struct workqueue_struct *rust_hca_helper_rdma_alloc_workqueue(void)
{
	return alloc_workqueue(KBUILD_MODNAME "_rdma", WQ_UNBOUND, 0);
}

/* Otherwise this is plain RCU, which does not wait for a preempted task. */
#if defined(CONFIG_PREEMPTION) && !defined(CONFIG_TASKS_RCU)
#error "a preemptible kernel needs CONFIG_TASKS_RCU, which CONFIG_BPF_SYSCALL brings"
#endif

void rust_hca_helper_rdma_synchronize_tasks(void)
{
	synchronize_rcu_tasks();
}

bool rust_hca_helper_rdma_try_module_get(struct module *module)
{
	return try_module_get(module);
}

void rust_hca_helper_rdma_module_put(struct module *module)
{
	module_put(module);
}

pgprot_t rust_hca_helper_vma_io_protection(struct vm_area_struct *vma, bool write_combining)
{
	return write_combining ? pgprot_writecombine(vma->vm_page_prot) :
				 pgprot_noncached(vma->vm_page_prot);
}

enum ib_port_state rust_hca_helper_ib_get_curr_port_state(struct net_device *ndev)
{
	return ib_get_curr_port_state(ndev);
}

enum ib_mtu rust_hca_helper_iboe_get_netdev_mtu(struct net_device *ndev)
{
	return iboe_get_mtu(READ_ONCE(ndev->mtu));
}

void rust_hca_helper_dev_put(struct net_device *ndev)
{
	dev_put(ndev);
}

struct net_device *rust_hca_helper_lag_port_with_new_state(unsigned long event, void *info)
{
	struct net_device *ndev = netdev_notifier_info_to_dev(info);

	if (event != NETDEV_UP && event != NETDEV_DOWN && event != NETDEV_CHANGE)
		return NULL;
	return netif_is_lag_port(ndev) ? ndev : NULL;
}
