// SPDX-License-Identifier: GPL-2.0

/* In the host's byte order. */
struct rust_hca_flow {
	u32 hash, source, destination;
	u16 source_port, destination_port;
	bool is_tcp;
};

/* Only for whole TCP or UDP packets over IPv4. */
bool rust_hca_helper_skb_flow(const struct sk_buff *skb, struct rust_hca_flow *flow)
{
	struct flow_keys keys;

	if (skb->encapsulation ||
	    !skb_flow_dissect_flow_keys(skb, &keys, FLOW_DISSECTOR_F_STOP_AT_ENCAP) ||
	    keys.basic.n_proto != htons(ETH_P_IP) ||
	    keys.control.flags & (FLOW_DIS_IS_FRAGMENT | FLOW_DIS_ENCAPSULATION))
		return false;
	*flow = (struct rust_hca_flow) {
		.hash = skb_get_hash_raw(skb),
		.source = ntohl(keys.addrs.v4addrs.src),
		.destination = ntohl(keys.addrs.v4addrs.dst),
		.source_port = ntohs(keys.ports.src),
		.destination_port = ntohs(keys.ports.dst),
		.is_tcp = keys.basic.ip_proto == IPPROTO_TCP,
	};
	return flow->is_tcp || keys.basic.ip_proto == IPPROTO_UDP;
}

bool rust_hca_helper_rps_may_expire_flow(struct net_device *dev, u16 queue, u32 flow, u16 filter)
{
#ifdef CONFIG_RFS_ACCEL
	return rps_may_expire_flow(dev, queue, flow, filter);
#else
	return true;
#endif
}

unsigned int rust_hca_helper_irq_cpu(int irq)
{
	const struct cpumask *cpus = irq < 0 ? NULL : irq_get_effective_affinity_mask(irq);

	return cpus ? cpumask_first(cpus) : nr_cpu_ids;
}

/* The stack reads the map without a lock, so it stays until the device is freed. */
int rust_hca_helper_netdev_map_cpus(struct net_device *dev, const u32 *cpus, u16 queues)
{
	int error = 0;
#ifdef CONFIG_RFS_ACCEL
	struct cpu_rmap *map = dev->rx_cpu_rmap ?: alloc_cpu_rmap(dev->num_rx_queues, GFP_KERNEL);
	unsigned int cpu;

	if (!map)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		WRITE_ONCE(map->near[cpu].index, cpu % queues);
		map->near[cpu].dist = CPU_RMAP_DIST_INF;
	}
	for (u16 queue = 0; queue < queues && !error; queue++)
		if (cpus[queue] < nr_cpu_ids)
			error = cpu_rmap_update(map, queue, cpumask_of(cpus[queue]));
	/* The reader's accesses depend on the pointer. */
	smp_store_release(&dev->rx_cpu_rmap, map);
#endif
	return error;
}

void rust_hca_helper_netdev_free_cpu_map(struct net_device *dev)
{
#ifdef CONFIG_RFS_ACCEL
	if (dev->rx_cpu_rmap)
		cpu_rmap_put(dev->rx_cpu_rmap);
#endif
}
