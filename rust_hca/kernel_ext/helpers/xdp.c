// SPDX-License-Identifier: GPL-2.0

enum rust_hca_xdp_constant {
	XDP_RX_HEADROOM = XDP_PACKET_HEADROOM,
	XDP_BUFF_HAS_FRAGS = XDP_FLAGS_HAS_FRAGS,
	XDP_DESC_CONTINUES = XDP_PKT_CONTD,
	XDP_XMIT_FLUSHES = XDP_XMIT_FLUSH,
	XDP_DEVICE_FEATURES = NETDEV_XDP_ACT_XSK | NETDEV_XDP_ACT_RX_SG | NETDEV_XDP_ACT_NDO_XMIT |
			      NETDEV_XDP_ACT_NDO_XMIT_SG,
};

u32 rust_hca_helper_bpf_prog_run_xdp(const struct bpf_prog *program, struct xdp_buff *xdp)
{
	return bpf_prog_run_xdp(program, xdp);
}

void rust_hca_helper_bpf_prog_put(struct bpf_prog *program)
{
	bpf_prog_put(program);
}

bool rust_hca_helper_bpf_prog_has_frags(const struct bpf_prog *program)
{
	return program->aux->xdp_has_frags;
}

void rust_hca_helper_xdp_exception(struct net_device *dev, const struct bpf_prog *program,
				   u32 action)
{
	if (action > XDP_REDIRECT)
		bpf_warn_invalid_xdp_action(dev, program, action);
	trace_xdp_exception(dev, program, action);
}

/* Never merges two buffers, so that each fragment stays within one. */
bool rust_hca_helper_xdp_buff_add_buffer(struct xdp_buff *xdp, void *data, u32 length)
{
	netmem_ref netmem = virt_to_netmem(data);

	if (!__xdp_buff_add_frag(xdp, netmem, offset_in_page(data), length, xdp->frame_sz, false))
		return false;
	if (netmem_is_pfmemalloc(netmem))
		xdp_buff_set_frag_pfmemalloc(xdp);
	return true;
}

struct skb_shared_info *rust_hca_helper_xdp_buff_shinfo(const struct xdp_buff *xdp)
{
	return xdp_get_shared_info_from_buff(xdp);
}

struct skb_shared_info *rust_hca_helper_xdp_frame_shinfo(const struct xdp_frame *frame)
{
	return xdp_get_shared_info_from_frame(frame);
}

void *rust_hca_helper_skb_frag_address(const skb_frag_t *fragment)
{
	return skb_frag_address(fragment);
}

/* Locks this CPU's queue among those of the first traffic class, and returns its index. */
unsigned int rust_hca_helper_netif_tx_lock_for_xdp(struct net_device *dev)
{
	unsigned int count = netdev_get_num_tc(dev) > 0 ? READ_ONCE(dev->tc_to_txq[0].count) : 0;
	unsigned int cpu = smp_processor_id();
	unsigned int index = cpu % (count ?: READ_ONCE(dev->real_num_tx_queues));
	struct netdev_queue *queue = netdev_get_tx_queue(dev, index);

	__netif_tx_lock(queue, cpu);
	return index;
}

void rust_hca_helper_netif_tx_unlock_for_xdp(struct netdev_queue *queue, bool has_sent)
{
	/* The watchdog goes by this, while XDP's frames keep the stack's out. */
	if (has_sent)
		txq_trans_cond_update(queue);
	__netif_tx_unlock(queue);
}

int rust_hca_helper_xsk_pool_dma_map(struct xsk_buff_pool *pool, struct device *device)
{
	return xsk_pool_dma_map(pool, device, 0);
}

void rust_hca_helper_xsk_pool_dma_unmap(struct xsk_buff_pool *pool)
{
	xsk_pool_dma_unmap(pool, 0);
}

u32 rust_hca_helper_xsk_pool_get_rx_frame_size(struct xsk_buff_pool *pool)
{
	return xsk_pool_get_rx_frame_size(pool);
}

u32 rust_hca_helper_xsk_pool_get_rx_frag_step(struct xsk_buff_pool *pool)
{
	/* The core refuses a step above a buffer's size, which lacks the owner's headroom. */
	return pool->headroom ? 0 : xsk_pool_get_rx_frag_step(pool);
}

bool rust_hca_helper_xsk_pool_has_frags(struct xsk_buff_pool *pool)
{
	return pool->umem->flags & XDP_UMEM_SG_FLAG;
}

void rust_hca_helper_xsk_pool_set_rxq_info(struct xsk_buff_pool *pool, struct xdp_rxq_info *rxq)
{
	xsk_pool_set_rxq_info(pool, rxq);
}

u32 rust_hca_helper_xsk_buff_alloc_batch(struct xsk_buff_pool *pool, struct xdp_buff **xdp, u32 max)
{
	return xsk_buff_alloc_batch(pool, xdp, max);
}

void rust_hca_helper_xsk_buff_free(struct xdp_buff *xdp)
{
	xsk_buff_free(xdp);
}

bool rust_hca_helper_xsk_buff_add_frag(struct xdp_buff *head, struct xdp_buff *xdp)
{
	/* The socket's owner may have put one address into the fill ring twice. */
	return list_empty(&container_of(xdp, struct xdp_buff_xsk, xdp)->list_node) &&
	       xsk_buff_add_frag(head, xdp);
}

struct xdp_buff *rust_hca_helper_xsk_buff_get_frag(const struct xdp_buff *first)
{
	return xsk_buff_get_frag(first);
}

/*
 * xdp_build_skb_from_zc() copies into memory of the buffer's size, and never checks that this leaves
 * room for the skb_shared_info. A socket's buffer need not have any.
 */
struct sk_buff *rust_hca_helper_xsk_buff_to_skb(struct xdp_buff *xdp)
{
	struct list_head *fragments = &container_of(xdp, struct xdp_buff_xsk, xdp)->pool->xskb_list;
	u32 head = xdp->data_end - xdp->data_meta, meta = xdp->data - xdp->data_meta, length = head;
	struct xdp_buff_xsk *fragment;
	struct sk_buff *skb;

	if (xdp->data_meta + LARGEST_ALIGN(head) <= xdp_data_hard_end(xdp))
		return xdp_build_skb_from_zc(xdp);

	list_for_each_entry(fragment, fragments, list_node)
		length += fragment->xdp.data_end - fragment->xdp.data;
	skb = netdev_alloc_skb_ip_align(xdp->rxq->dev, length);
	if (!skb)
		return NULL;
	skb_put_data(skb, xdp->data_meta, head);
	list_for_each_entry(fragment, fragments, list_node)
		skb_put_data(skb, fragment->xdp.data, fragment->xdp.data_end - fragment->xdp.data);
	skb_metadata_set(skb, meta);
	__skb_pull(skb, meta);
	skb_record_rx_queue(skb, xdp->rxq->queue_index);
	skb->protocol = eth_type_trans(skb, xdp->rxq->dev);
	xsk_buff_free(xdp);
	return skb;
}

dma_addr_t rust_hca_helper_xsk_buff_raw_get_dma(struct xsk_buff_pool *pool, u64 address)
{
	return xsk_buff_raw_get_dma(pool, address);
}

u32 rust_hca_helper_xsk_tx_peek_release_desc_batch(struct xsk_buff_pool *pool, u32 max)
{
	return xsk_tx_peek_release_desc_batch(pool, max);
}

const struct xdp_desc *rust_hca_helper_xsk_pool_tx_descs(const struct xsk_buff_pool *pool)
{
	return pool->tx_descs;
}

void rust_hca_helper_xsk_tx_completed(struct xsk_buff_pool *pool, u32 count)
{
	xsk_tx_completed(pool, count);
}

bool rust_hca_helper_xsk_uses_need_wakeup(struct xsk_buff_pool *pool)
{
	return xsk_uses_need_wakeup(pool);
}

void rust_hca_helper_xsk_rx_need_wakeup(struct xsk_buff_pool *pool, bool needs)
{
	if (needs)
		xsk_set_rx_need_wakeup(pool);
	else
		xsk_clear_rx_need_wakeup(pool);
}

void rust_hca_helper_xsk_tx_need_wakeup(struct xsk_buff_pool *pool, bool needs)
{
	if (needs)
		xsk_set_tx_need_wakeup(pool);
	else
		xsk_clear_tx_need_wakeup(pool);
}
