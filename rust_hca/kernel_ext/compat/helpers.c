// SPDX-License-Identifier: GPL-2.0
/* What older RDMA and network cores lack. The Makefile says what that is. */

#ifdef lacks_ethtool_op_needs_rtnl
/* Every operation runs under the RTNL. */
#define ETHTOOL_OP_NEEDS_RTNL_LINKSETTINGS 0
#define ETHTOOL_OP_NEEDS_RTNL_GLINK 0
#define ETHTOOL_OP_NEEDS_RTNL_SRINGPARAM 0
#define ETHTOOL_OP_NEEDS_RTNL_SCHANNELS 0
#define ETHTOOL_OP_NEEDS_RTNL_RSS 0
#define ETHTOOL_OP_NEEDS_RTNL_TEST 0
#endif

#ifdef lacks_umem_attributes
struct ib_umem *rust_hca_helper_ib_umem_get_attr_or_va(struct ib_device *device,
						       const struct uverbs_attr_bundle *attrs,
						       u16 attr_id, u64 address, size_t size,
						       int access)
{
	return attrs ? ERR_PTR(-EOPNOTSUPP) : ib_umem_get(device, address, size, access);
}

/* The core has checked the attributes, and pinned this buffer. This is a second pin, for Rust to own. */
struct ib_umem *rust_hca_helper_ib_umem_get_cq_buf(struct ib_device *device,
						   const struct uverbs_attr_bundle *attrs,
						   size_t size, int access)
{
	bool is_dmabuf = uverbs_attr_is_valid(attrs, UVERBS_ATTR_CREATE_CQ_BUFFER_FD);
	u16 start_id = is_dmabuf ? UVERBS_ATTR_CREATE_CQ_BUFFER_OFFSET : UVERBS_ATTR_CREATE_CQ_BUFFER_VA;
	struct ib_umem_dmabuf *dmabuf;
	u64 start, length;
	int error, file;

	if (!uverbs_attr_is_valid(attrs, start_id))
		return NULL;
	error = uverbs_copy_from(&start, attrs, start_id) ?:
		uverbs_copy_from(&length, attrs, UVERBS_ATTR_CREATE_CQ_BUFFER_LENGTH);
	if (error || length < size)
		return ERR_PTR(error ?: -EINVAL);
	if (!is_dmabuf)
		return ib_umem_get(device, start, length, access);
	/* uverbs_get_raw_fd() would make the module depend on ib_uverbs. */
	file = uverbs_attr_get(attrs, UVERBS_ATTR_CREATE_CQ_BUFFER_FD)->ptr_attr.data;
	dmabuf = ib_umem_dmabuf_get_pinned(device, start, length, file, access);
	return IS_ERR(dmabuf) ? ERR_CAST(dmabuf) : &dmabuf->umem;
}
#endif

/*
 * Linux 7.1 has these, but for a command that came by write() their errors follow a stray pointer.
 * No header shows the fix, so this goes by a function of the same release.
 */
#ifdef lacks_sound_udata_helpers
int rust_hca_helper_udata_read(struct ib_udata *udata, void *request, size_t size, size_t minimum)
{
	int error = udata->inlen < minimum ?
		-EINVAL : copy_struct_from_user(request, size, udata->inbuf, udata->inlen);

	return error == -E2BIG ? -EOPNOTSUPP : error;
}

int rust_hca_helper_udata_write(struct ib_udata *udata, const void *response, size_t size)
{
	return copy_struct_to_user(udata->outbuf, udata->outlen, response, size, NULL);
}
#endif

#ifdef lacks_early_restrack_removal
void rdma_restrack_del(struct rdma_restrack_entry *res);

/* The core does this only after the driver's destroy, and a second time does no harm. */
void rust_hca_helper_rdma_end_descriptions(struct rdma_restrack_entry *entry)
{
	rdma_restrack_del(entry);
}
#endif

#ifdef lacks_bounded_xsk_batch
/* The core fills an array that is only as long as the first socket's ring, and does not check. */
static u32 peek_bounded_batch(struct xsk_buff_pool *pool, u32 max)
{
	struct xdp_desc *batch = READ_ONCE(pool->tx_descs);

	if (!is_vmalloc_addr(batch))
		max = min_t(size_t, max, ksize(batch) / sizeof(*batch));
	return max ? xsk_tx_peek_release_desc_batch(pool, max) : 0;
}

#define xsk_tx_peek_release_desc_batch peek_bounded_batch
#endif

#ifdef lacks_rx_mode_async
#include "rx_mode.c"
#endif
