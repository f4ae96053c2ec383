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
};

void *rust_hca_helper_netdev_priv(struct net_device *dev)
{
	return netdev_priv(dev);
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

bool rust_hca_helper_netif_tx_queue_stopped(struct netdev_queue *queue)
{
	return netif_tx_queue_stopped(queue);
}

void rust_hca_helper_netdev_tx_reset_queue(struct netdev_queue *queue)
{
	netdev_tx_reset_queue(queue);
}

bool rust_hca_helper_netdev_tx_sent_last(struct netdev_queue *queue, unsigned int bytes)
{
	return __netdev_tx_sent_queue(queue, bytes, netdev_xmit_more());
}

void rust_hca_helper_netdev_tx_sent_queue(struct netdev_queue *queue, unsigned int bytes)
{
	netdev_tx_sent_queue(queue, bytes);
}

void rust_hca_helper_netdev_txq_completed_mb(struct netdev_queue *queue, unsigned int packets,
					     unsigned int bytes)
{
	netdev_txq_completed_mb(queue, packets, bytes);
}

void rust_hca_helper_netif_napi_add(struct net_device *dev, struct napi_struct *napi,
				    int (*poll)(struct napi_struct *, int))
{
	netif_napi_add(dev, napi, poll);
}

void rust_hca_helper_netif_napi_del(struct napi_struct *napi)
{
	netif_napi_del(napi);
}

void rust_hca_helper_netif_napi_set_irq(struct napi_struct *napi, int irq)
{
	netif_napi_set_irq(napi, irq);
}

void rust_hca_helper_napi_schedule(struct napi_struct *napi)
{
	napi_schedule(napi);
}

void rust_hca_helper_napi_receive_ethernet(struct napi_struct *napi, struct sk_buff *skb)
{
	skb->protocol = eth_type_trans(skb, napi->dev);
	napi_gro_receive(napi, skb);
}

struct sk_buff *rust_hca_helper_netdev_alloc_skb(struct net_device *dev, unsigned int length)
{
	return netdev_alloc_skb(dev, length);
}

void rust_hca_helper_skb_put_data(struct sk_buff *skb, const void *data, unsigned int length)
{
	skb_put_data(skb, data, length);
}

void rust_hca_helper_skb_reserve(struct sk_buff *skb, int length)
{
	skb_reserve(skb, length);
}

void rust_hca_helper_dev_kfree_skb_any(struct sk_buff *skb)
{
	dev_kfree_skb_any(skb);
}

void rust_hca_helper_skb_mark_for_recycle(struct sk_buff *skb)
{
	skb_mark_for_recycle(skb);
}

void rust_hca_helper_skb_record_rx_queue(struct sk_buff *skb, u16 queue)
{
	skb_record_rx_queue(skb, queue);
}

void rust_hca_helper_skb_set_hash(struct sk_buff *skb, u32 hash, enum pkt_hash_types kind)
{
	skb_set_hash(skb, hash, kind);
}

void rust_hca_helper_skb_set_verified(struct sk_buff *skb)
{
	skb->ip_summed = CHECKSUM_UNNECESSARY;
}

void rust_hca_helper_vlan_hwaccel_put_tag(struct sk_buff *skb, __be16 protocol, u16 tag)
{
	__vlan_hwaccel_put_tag(skb, protocol, tag);
}

void rust_hca_helper_skb_add_rx_page(struct sk_buff *skb, struct page *page, int offset, int length,
				     unsigned int size)
{
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, offset, length, size);
}

struct skb_shared_info *rust_hca_helper_skb_shinfo(const struct sk_buff *skb)
{
	return skb_shinfo(skb);
}

bool rust_hca_helper_skb_needs_checksum(const struct sk_buff *skb)
{
	return skb->ip_summed == CHECKSUM_PARTIAL;
}

u16 rust_hca_helper_skb_get_queue_mapping(const struct sk_buff *skb)
{
	return skb_get_queue_mapping(skb);
}

u32 rust_hca_helper_skb_vlan(const struct sk_buff *skb)
{
	return (u32)ntohs(skb->vlan_proto) << 16 | skb_vlan_tag_get(skb);
}

int rust_hca_helper_skb_tcp_all_headers(const struct sk_buff *skb)
{
	return skb->encapsulation ? skb_inner_tcp_all_headers(skb) : skb_tcp_all_headers(skb);
}

void rust_hca_helper_skb_tx_timestamp(struct sk_buff *skb)
{
	skb_tx_timestamp(skb);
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

struct page *rust_hca_helper_page_pool_take(struct page_pool *pool, unsigned int *offset,
					    unsigned int size, gfp_t flags)
{
	return page_pool_alloc_frag(pool, offset, size, flags);
}

void rust_hca_helper_page_pool_give_back(struct page *page)
{
	page_pool_put_full_page(pp_page_to_nmdesc(page)->pp, page, false);
}

dma_addr_t rust_hca_helper_page_pool_get_dma_addr(const struct page *page)
{
	return page_pool_get_dma_addr(page);
}

void rust_hca_helper_page_pool_sync_for_cpu(const struct page *page, u32 offset, u32 size)
{
	page_pool_dma_sync_netmem_for_cpu(pp_page_to_nmdesc(page)->pp, page_to_netmem(page),
					  offset, size);
}

void *rust_hca_helper_page_address(const struct page *page)
{
	return page_address(page);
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
