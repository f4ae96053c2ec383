// SPDX-License-Identifier: GPL-2.0

/* Macros whose values bindgen cannot work out. */
enum rust_hca_net_constant {
	SKB_RX_HEADROOM = NET_IP_ALIGN + 64,
	SKB_RX_TAILROOM = SKB_DATA_ALIGN(sizeof(struct skb_shared_info)),
	PAGE_POOL_MAPS_AND_SYNCS = PP_FLAG_DMA_MAP | PP_FLAG_DMA_SYNC_DEV,
	COALESCE_PARAMETERS = ETHTOOL_COALESCE_USECS | ETHTOOL_COALESCE_MAX_FRAMES |
			      ETHTOOL_COALESCE_TX_MAX_FRAMES_IRQ | ETHTOOL_COALESCE_USE_ADAPTIVE_RX |
			      ETHTOOL_COALESCE_RX_USECS_LOW | ETHTOOL_COALESCE_RX_USECS_HIGH,
	TSO_MAX_SIZE_OF_BIG_TCP = GSO_MAX_SIZE,
	ETHTOOL_OPS_UNDER_RTNL = ETHTOOL_OP_NEEDS_RTNL_LINKSETTINGS | ETHTOOL_OP_NEEDS_RTNL_GLINK |
				 ETHTOOL_OP_NEEDS_RTNL_SRINGPARAM | ETHTOOL_OP_NEEDS_RTNL_SCHANNELS |
				 ETHTOOL_OP_NEEDS_RTNL_RSS | ETHTOOL_OP_NEEDS_RTNL_TEST,
	SKB_VLAN_PROTO_OFFSET = offsetof(struct sk_buff, vlan_proto),
	SKB_VLAN_TCI_OFFSET = offsetof(struct sk_buff, vlan_tci),
};

/* Where the CPU and the device find a buffer. */
struct rust_hca_buffer {
	void *start;
	dma_addr_t address;
};

void rust_hca_helper_netdev_lock(struct net_device *dev)
{
	netdev_lock(dev);
}

void rust_hca_helper_netdev_unlock(struct net_device *dev)
{
	netdev_unlock(dev);
}

void rust_hca_helper_netdev_assert_locks(struct net_device *dev, bool with_rtnl)
{
	netdev_assert_locked(dev);
	lockdep_assert(!with_rtnl || lockdep_rtnl_is_held());
}

void rust_hca_helper_eth_hw_addr_set(struct net_device *dev, const u8 *address)
{
	eth_hw_addr_set(dev, address);
}

bool rust_hca_helper_netif_carrier_ok(struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

bool rust_hca_helper_netdev_is_registered(struct net_device *dev)
{
	return dev->reg_state == NETREG_REGISTERED;
}

void rust_hca_helper_netdev_add_private_flags(struct net_device *dev, unsigned long flags)
{
	dev->priv_flags |= flags;
}

void rust_hca_helper_netdev_print(const char *level, struct net_device *dev, const void *arguments)
{
	netdev_printk(level, dev, "%pA\n", arguments);
}

void rust_hca_helper_netif_tx_disable(struct net_device *dev)
{
	netif_tx_disable(dev);
}

struct netdev_queue *rust_hca_helper_netdev_get_tx_queue(struct net_device *dev, unsigned int index)
{
	return netdev_get_tx_queue(dev, index);
}

void rust_hca_helper_netif_tx_lock_queue(struct netdev_queue *queue)
{
	__netif_tx_lock_bh(queue);
}

void rust_hca_helper_netif_tx_unlock_queue(struct netdev_queue *queue)
{
	__netif_tx_unlock_bh(queue);
}

void rust_hca_helper_netif_tx_stop_queue(struct netdev_queue *queue)
{
	netif_tx_stop_queue(queue);
}

void rust_hca_helper_netif_tx_start_queue(struct netdev_queue *queue)
{
	netif_tx_start_queue(queue);
}

void rust_hca_helper_netdev_tx_reset_queue(struct netdev_queue *queue)
{
	netdev_tx_reset_queue(queue);
}

void rust_hca_helper_netdev_xmit_set_more(bool more)
{
	netdev_xmit_set_more(more);
}

bool rust_hca_helper_netdev_tx_sent(struct netdev_queue *queue, struct sk_buff *skb,
				    unsigned int bytes)
{
	bool is_last = __netdev_tx_sent_queue(queue, bytes, netdev_xmit_more());

	skb_tx_timestamp(skb);
	return is_last;
}

/* Returns whether the driver has stopped the queue. */
bool rust_hca_helper_netdev_txq_completed(struct netdev_queue *queue, unsigned int packets,
					  unsigned int bytes)
{
	/* Pairs with the barrier in stop_until_room(). */
	netdev_txq_completed_mb(queue, packets, bytes);
	/* That orders nothing if only XDP's frames have made room. */
	if (!bytes)
		smp_mb();
	return netif_tx_queue_stopped(queue);
}

/* Makes a zeroed instance look as a disabled one does. */
void rust_hca_helper_napi_prepare(struct napi_struct *napi)
{
	napi->state = NAPIF_STATE_SCHED | NAPIF_STATE_NPSVC;
	napi->list_owner = -1;
}

/* With an index that is not negative, it has the id and the settings of the last one there. */
void rust_hca_helper_netif_napi_add(struct net_device *dev, struct napi_struct *napi,
				    int (*poll)(struct napi_struct *, int), int index, int irq)
{
	if (index < 0)
		netif_napi_add_locked(dev, napi, poll);
	else
		netif_napi_add_config_locked(dev, napi, poll, index);
	netif_napi_set_irq_locked(napi, irq);
}

void rust_hca_helper_skb_set_hash_and_checksum(struct sk_buff *skb, u32 hash,
					       enum pkt_hash_types kind, bool is_verified)
{
	skb_set_hash(skb, hash, kind);
	skb->ip_summed = is_verified ? CHECKSUM_UNNECESSARY : CHECKSUM_NONE;
	/* GRO reuses a packet with the level of the last tunnel that it has merged. */
	skb->csum_level = 0;
}

/* The usual case of that. With constants, all the flags take one store. */
static __always_inline void set_verified_flow(struct sk_buff *skb, u32 hash)
{
	skb_set_hash(skb, hash, PKT_HASH_TYPE_L4);
	skb->ip_summed = CHECKSUM_UNNECESSARY;
	skb->csum_level = 0;
}

void rust_hca_helper_skb_set_verified_flow(struct sk_buff *skb, u32 hash)
{
	set_verified_flow(skb, hash);
}

void rust_hca_helper_napi_receive_verified_flow(struct napi_struct *napi, struct sk_buff *skb,
						u32 hash)
{
	set_verified_flow(skb, hash);
	napi_gro_receive(napi, skb);
}

void rust_hca_helper_napi_gro_receive(struct napi_struct *napi, struct sk_buff *skb)
{
	napi_gro_receive(napi, skb);
}

/* Passes on the packet of napi_get_frags(), as one that is all in a single page of a page pool. */
void rust_hca_helper_napi_receive_frag(struct napi_struct *napi, struct sk_buff *skb, void *data,
				       u32 length, u32 size, u16 queue)
{
	struct skb_shared_info *shared = skb_shinfo(skb);
	struct page *page = virt_to_page(data);

	__skb_fill_page_desc_noacc(shared, 0, page, offset_in_page(data), length);
	shared->nr_frags = 1;
	skb->len += length;
	skb->data_len += length;
	skb->truesize += size;
	if (unlikely(page_is_pfmemalloc(page)))
		skb->pfmemalloc = true;
	skb_mark_for_recycle(skb);
	skb_record_rx_queue(skb, queue);
	napi_gro_frags(napi);
}

struct sk_buff *rust_hca_helper_netdev_alloc_skb(struct net_device *dev, unsigned int length)
{
	return netdev_alloc_skb(dev, length);
}

void rust_hca_helper_skb_put_data(struct sk_buff *skb, const void *data, unsigned int length)
{
	skb_put_data(skb, data, length);
}

void rust_hca_helper_dev_kfree_skb_any(struct sk_buff *skb)
{
	dev_kfree_skb_any(skb);
}

void rust_hca_helper_vlan_hwaccel_put_tag(struct sk_buff *skb, __be16 protocol, u16 tag)
{
	__vlan_hwaccel_put_tag(skb, protocol, tag);
}

static __always_inline unsigned int tcp_all_headers(const struct sk_buff *skb)
{
	if (unlikely(skb->encapsulation))
		return skb_inner_tcp_all_headers(skb);
	return skb_tcp_all_headers(skb);
}

unsigned int rust_hca_helper_skb_tcp_all_headers(const struct sk_buff *skb)
{
	return tcp_all_headers(skb);
}

void rust_hca_helper_skb_set_hardware_time(struct sk_buff *skb, ktime_t time)
{
	skb_hwtstamps(skb)->hwtstamp = time;
}

void rust_hca_helper_skb_report_hardware_time(struct sk_buff *skb, ktime_t time)
{
	skb_tstamp_tx(skb, &(struct skb_shared_hwtstamps) { .hwtstamp = time });
}

dma_addr_t rust_hca_helper_dma_map_for_sending(struct device *device, void *data, size_t size)
{
	return dma_map_single(device, data, size, DMA_TO_DEVICE);
}

dma_addr_t rust_hca_helper_skb_frag_dma_map(struct device *device, const skb_frag_t *fragment)
{
	return skb_frag_dma_map(device, fragment);
}

bool rust_hca_helper_dma_mapping_failed(struct device *device, dma_addr_t address)
{
	return dma_mapping_error(device, address);
}

static __always_inline struct rust_hca_buffer *
take_pages(struct page_pool *pool, struct rust_hca_buffer *next, size_t pages, u32 size, gfp_t flags)
{
	for (; pages; pages--) {
		struct page *page = (__force struct page *)page_pool_alloc_netmems(pool, flags);
		dma_addr_t address;
		void *start;

		if (unlikely(!page))
			break;
		page_pool_fragment_page(page, PAGE_SIZE / size);
		start = page_address(page);
		address = page_pool_get_dma_addr(page);
		for (int offset = PAGE_SIZE - size; offset >= 0; offset -= size)
			*next++ = (struct rust_hca_buffer) { start + offset, address + offset };
	}
	return next;
}

/*
 * Cuts up to so many pages into buffers of 2 or 4 KiB, each of which is to be given back by itself.
 * Returns the end of those that it has listed.
 */
struct rust_hca_buffer *rust_hca_helper_page_pool_take(struct page_pool *pool,
						       struct rust_hca_buffer *list, size_t pages,
						       u32 size, gfp_t flags)
{
	if (size == SZ_2K)
		return take_pages(pool, list, pages, SZ_2K, flags);
	return take_pages(pool, list, pages, SZ_4K, flags);
}

void rust_hca_helper_page_pool_give_back(struct page_pool *pool, void *data)
{
	page_pool_put_full_page(pool, virt_to_page(data), false);
}

dma_addr_t rust_hca_helper_page_pool_dma_address(void *data)
{
	return page_pool_get_dma_addr(virt_to_page(data)) + offset_in_page(data);
}

bool rust_hca_helper_dma_dev_need_sync(const struct device *device)
{
	return dma_dev_need_sync(device);
}

void rust_hca_helper_dma_sync_buffer(struct device *device, dma_addr_t address, size_t size,
				     enum dma_data_direction direction, bool for_cpu)
{
	if (for_cpu)
		dma_sync_single_for_cpu(device, address, size, direction);
	else
		dma_sync_single_for_device(device, address, size, direction);
}

void rust_hca_helper_dim_update_sample(u16 events, u64 packets, u64 bytes,
				       struct dim_sample *sample)
{
	dim_update_sample(events, packets, bytes, sample);
}

u64 rust_hca_helper_timecounter_cyc2time(const struct timecounter *counter, u64 cycles)
{
	return timecounter_cyc2time(counter, cycles);
}

u64 rust_hca_helper_adjust_by_scaled_ppm(u64 base, long scaled_ppm)
{
	return adjust_by_scaled_ppm(base, scaled_ppm);
}

void rust_hca_helper_ptp_read_system_prets(struct ptp_system_timestamp *system)
{
	ptp_read_system_prets(system);
}

void rust_hca_helper_ptp_read_system_postts(struct ptp_system_timestamp *system)
{
	ptp_read_system_postts(system);
}

bool rust_hca_helper_netif_is_rxfh_configured(const struct net_device *dev)
{
	return netif_is_rxfh_configured(dev);
}
