// SPDX-License-Identifier: GPL-2.0

//! Work queue descriptors: their segments, and how a send descriptor is put together.

use super::layout::{layout, Fit};
use kernel::{num::Bounded, prelude::*};

/// Descriptors are measured in units of this many bytes.
pub(crate) const UNIT: usize = 16;

/// The card prefetches a send queue in chunks of this many bytes.
#[doc(alias = "MLX4_INLINE_ALIGN")]
pub(crate) const CHUNK: usize = 64;

/// How far the card may prefetch past the descriptor that it is working on.
#[doc(alias = "MLX4_IB_MAX_HEADROOM")]
pub(crate) const PREFETCH: u32 = 2048;

/// As the first word of a chunk, tells the card that what it has prefetched is not valid yet.
pub(crate) const STAMP: u32 = 0xffff_ffff;

/// The offset of the send doorbell in a UAR.
#[doc(alias = "MLX4_SEND_DOORBELL")]
pub(crate) const DOORBELL: usize = 0x14;

/// The value that rings the send doorbell of QP `number`.
pub(crate) fn doorbell(number: u32) -> u32 {
    number << 8
}

/// The bytes of a receive queue's doorbell record, which counts the posted descriptors.
pub(crate) const RECORD_SIZE: u64 = 4;

/// What a send descriptor does.
pub(crate) mod opcode {
    #[doc(alias = "MLX4_OPCODE_NOP")]
    pub(crate) const NOP: u8 = 0x00;
    #[doc(alias = "MLX4_OPCODE_SEND_INVAL")]
    pub(crate) const SEND_INVALIDATE: u8 = 0x01;
    #[doc(alias = "MLX4_OPCODE_RDMA_WRITE")]
    pub(crate) const WRITE: u8 = 0x08;
    #[doc(alias = "MLX4_OPCODE_RDMA_WRITE_IMM")]
    pub(crate) const WRITE_IMMEDIATE: u8 = 0x09;
    #[doc(alias = "MLX4_OPCODE_SEND")]
    pub(crate) const SEND: u8 = 0x0a;
    #[doc(alias = "MLX4_OPCODE_SEND_IMM")]
    pub(crate) const SEND_IMMEDIATE: u8 = 0x0b;
    #[doc(alias = "MLX4_OPCODE_LSO")]
    pub(crate) const SEGMENTED_SEND: u8 = 0x0e;
    #[doc(alias = "MLX4_OPCODE_RDMA_READ")]
    pub(crate) const READ: u8 = 0x10;
    #[doc(alias = "MLX4_OPCODE_ATOMIC_CS")]
    pub(crate) const COMPARE_SWAP: u8 = 0x11;
    #[doc(alias = "MLX4_OPCODE_ATOMIC_FA")]
    pub(crate) const FETCH_ADD: u8 = 0x12;
    #[doc(alias = "MLX4_OPCODE_MASKED_ATOMIC_CS")]
    pub(crate) const MASKED_COMPARE_SWAP: u8 = 0x14;
    #[doc(alias = "MLX4_OPCODE_MASKED_ATOMIC_FA")]
    pub(crate) const MASKED_FETCH_ADD: u8 = 0x15;
    #[doc(alias = "MLX4_OPCODE_FMR")]
    pub(crate) const FAST_REGISTER: u8 = 0x19;
    #[doc(alias = "MLX4_OPCODE_LOCAL_INVAL")]
    pub(crate) const LOCAL_INVALIDATE: u8 = 0x1b;
}

layout! {
    /// The start of every send descriptor.
    #[doc(alias("mlx4_wqe_ctrl_seg", "mlx4_wqe_mlx_seg"))]
    struct Control[0x10] {
        /// Flips on each pass through the queue, starting with 0.
        #[doc(alias = "owner_opcode")]
        owner: bool = 0x00[31];
        /// As `checksums`, for the packet inside VXLAN.
        #[doc(alias("owner_opcode", "MLX4_WQE_CTRL_IIP", "MLX4_WQE_CTRL_ILP"))]
        inner_checksums: u8 = 0x00[4:3];
        /// With `blueflame_qp`, says where a BlueFlame copy belongs.
        #[doc(alias("owner_opcode", "bf_index"))]
        blueflame_index: u32 = 0x00[23:8];
        /// The segmentation headers run into a second chunk.
        #[doc(alias("owner_opcode", "blh"))]
        large_headers: bool = 0x00[6];
        #[doc(alias = "owner_opcode")]
        opcode: u8 = 0x03[4:0];
        #[doc(alias = "bf_qpn")]
        blueflame_qp: u32 = 0x04[31:8];
        /// With the next two, this takes the place of `blueflame_qp`.
        vlan_tag: u16 = 0x04;
        #[doc(alias("ins_vlan", "MLX4_WQE_CTRL_INS_SVLAN"))]
        insert_service_tag: bool = 0x04[15];
        #[doc(alias("ins_vlan", "MLX4_WQE_CTRL_INS_CVLAN"))]
        insert_customer_tag: bool = 0x04[14];
        #[doc(alias("fence_size", "MLX4_WQE_CTRL_FENCE"))]
        fence: bool = 0x04[6];
        #[doc(alias = "fence_size")]
        units: u8 = 0x07[5:0];
        #[doc(alias("srcrb_flags", "MLX4_WQE_CTRL_STRONG_ORDER"))]
        strong_order: bool = 0x08[7];
        /// One bit each for the IP and the TCP or UDP checksum.
        #[doc(alias("srcrb_flags", "MLX4_WQE_CTRL_IP_CSUM", "MLX4_WQE_CTRL_TCP_UDP_CSUM"))]
        checksums: u8 = 0x0b[5:4];
        #[doc(alias("srcrb_flags", "MLX4_WQE_CTRL_CQ_UPDATE"))]
        completion: u8 = 0x0b[3:2];
        #[doc(alias("srcrb_flags", "MLX4_WQE_CTRL_SOLICITED"))]
        solicited: bool = 0x08[1];
        /// The immediate data, or the key that the peer is to invalidate.
        #[doc(alias = "imm")]
        immediate: u32 = 0x0c;

        // On the raw transport these take the place of `immediate` and of all flags but
        // `completion`.
        #[doc(alias = "MLX4_WQE_MLX_VL15")]
        management_lane: bool = 0x08[17];
        /// Send the header's source LID as it is, without the port's base LID.
        #[doc(alias = "MLX4_WQE_MLX_SLR")]
        keep_source_lid: bool = 0x08[16];
        #[doc(alias = "flags")]
        service_level: u8 = 0x0a[3:0];
        #[doc(alias = "rlid")]
        lid: u16 = 0x0c;

        // On an Ethernet port.
        #[doc(alias("srcrb_flags", "MLX4_WQE_CTRL_FORCE_LOOPBACK"))]
        force_loopback: bool = 0x08[0];
        /// Of a packet of QP1.
        #[doc(alias = "sched_prio")]
        priority: u8 = 0x04[7:5];
        /// With the next field, lets the card turn a frame for one of its own addresses back.
        #[doc(alias = "srcrb_flags16")]
        destination_high: u16 = 0x08;
        #[doc(alias = "imm")]
        destination_low: u32 = 0x0c;
    }

    /// A piece of local memory, in a send or a receive descriptor.
    #[doc(alias = "mlx4_wqe_data_seg")]
    struct Data[0x10] {
        #[doc(alias = "byte_count")]
        length: u32 = 0x00;
        #[doc(alias = "lkey")]
        key: u32 = 0x04;
        #[doc(alias = "addr")]
        address: u64 = 0x08;
    }

    /// Memory of the peer.
    #[doc(alias = "mlx4_wqe_raddr_seg")]
    struct RemoteAddress[0x10] {
        #[doc(alias = "raddr")]
        address: u64 = 0x00;
        #[doc(alias = "rkey")]
        key: u32 = 0x08;
    }

    /// The operands of an atomic. A masked compare-and-swap has a second one, with the masks.
    #[doc(alias("mlx4_wqe_atomic_seg", "mlx4_wqe_masked_atomic_seg"))]
    struct Operands[0x10] {
        #[doc(alias("swap_add", "swap_add_mask"))]
        swap_or_add: u64 = 0x00;
        /// For a masked add, the bits out of which no carry goes.
        #[doc(alias = "compare_mask")]
        compare: u64 = 0x08;
    }

    #[doc(alias = "mlx4_wqe_datagram_seg")]
    struct DatagramSegment[0x30] {
        #[doc(alias = "av")]
        address_vector: [u8; 0x20] = 0x00;
        #[doc(alias = "dqpn")]
        qp: u32 = 0x20;
        qkey: u32 = 0x24;
        /// This and the next are for an Ethernet port.
        #[doc(alias = "vlan")]
        vlan_tag: u16 = 0x28;
        #[doc(alias = "mac")]
        destination_mac: [u8; 6] = 0x2a;
    }

    #[doc(alias = "mlx4_wqe_fmr_seg")]
    struct FastRegister[0x30] {
        #[doc(alias = "MLX4_WQE_FMR_AND_BIND_PERM_ATOMIC")]
        remote_atomic: bool = 0x00[31];
        #[doc(alias = "MLX4_WQE_FMR_AND_BIND_PERM_REMOTE_WRITE")]
        remote_write: bool = 0x00[30];
        #[doc(alias = "MLX4_WQE_FMR_AND_BIND_PERM_REMOTE_READ")]
        remote_read: bool = 0x00[29];
        #[doc(alias = "MLX4_WQE_FMR_PERM_LOCAL_WRITE")]
        local_write: bool = 0x00[28];
        #[doc(alias = "MLX4_WQE_FMR_PERM_LOCAL_READ")]
        local_read: bool = 0x00[27];
        #[doc(alias = "mem_key")]
        key: u32 = 0x04;
        #[doc(alias = "buf_list")]
        page_list: u64 = 0x08;
        #[doc(alias = "start_addr")]
        start: u64 = 0x10;
        #[doc(alias = "reg_len")]
        length: u64 = 0x18;
        #[doc(alias = "page_size")]
        page_shift: u32 = 0x24;
    }

    #[doc(alias = "mlx4_wqe_local_inval_seg")]
    struct LocalInvalidate[0x20] {
        #[doc(alias = "mem_key")]
        key: u32 = 0x08;
    }
}

impl Control {
    #[inline]
    pub(crate) fn set_destination(&mut self, [a, b, c, d, e, f]: [u8; 6]) -> &mut Self {
        self.set_destination_high(u16::from_be_bytes([a, b]))
            .set_destination_low(u32::from_be_bytes([c, d, e, f]))
    }

    pub(crate) const BOTH_CHECKSUMS: Bounded<u8, 2> = Bounded::<u8, 2>::new::<0b11>();
    pub(crate) const IP_CHECKSUM: Bounded<u8, 2> = Bounded::<u8, 2>::new::<0b01>();
    #[doc(alias = "MLX4_WQE_CTRL_CQ_UPDATE")]
    pub(crate) const SIGNALED: Bounded<u8, 2> = Bounded::<u8, 2>::new::<0b11>();
    pub(crate) const MAX_UNITS: Bounded<u8, 6> =
        Bounded::<u8, 6>::new::<{ (Self::MAX_DESCRIPTOR_SIZE / UNIT) as u8 }>();
    pub(crate) const MAX_DESCRIPTOR_SIZE: usize = 0x3f * UNIT;
    /// The word with `units`.
    pub(crate) const SIZE_OFFSET: usize = 0x04;

    /// The bytes of a descriptor whose word at [`Self::SIZE_OFFSET`] is `word`.
    pub(crate) fn descriptor_size(word: u32) -> usize {
        (word & 0x3f) as usize * UNIT
    }
}

impl Data {
    /// Ends a scatter list that is shorter than its descriptor.
    pub(crate) fn terminator() -> Self {
        #[doc(alias = "MLX4_INVALID_LKEY")]
        const INVALID_KEY: u32 = 0x100;
        *Self::default().set_key(INVALID_KEY)
    }
}

/// Marks a length word as the start of data that lies in the descriptor.
#[doc(alias = "MLX4_INLINE_SEG")]
pub(crate) const INLINE: u32 = 1 << 31;
#[doc(alias = "mlx4_wqe_inline_seg")]
pub(crate) const INLINE_HEADER: usize = size_of::<u32>();

/// The card reads a length of 0 as 2 GiB, and one with the top bit set as inline data.
#[cold]
fn extreme_length(length: u32) -> Result<u32> {
    match length {
        0 => Ok(INLINE),
        INLINE => Ok(0),
        _ => Err(EINVAL),
    }
}

/// The bytes that `length` bytes of inline data take from `offset` in a descriptor, unpadded.
///
/// A piece cannot cross a chunk, so each chunk has a length word of its own.
pub(crate) fn inline_size(offset: usize, length: usize) -> usize {
    let in_first_chunk = CHUNK - offset % CHUNK - INLINE_HEADER;
    let later_chunks = length
        .saturating_sub(in_first_chunk)
        .div_ceil(CHUNK - INLINE_HEADER);
    length.saturating_add(INLINE_HEADER * (1 + later_chunks))
}

/// The most inline data that fits between `offset` and `end` of a descriptor.
pub(crate) fn inline_capacity(offset: usize, end: usize) -> usize {
    let chunks = end.div_ceil(CHUNK).saturating_sub(offset / CHUNK);
    end.saturating_sub(offset + INLINE_HEADER * chunks)
}

/// The largest descriptor that another driver has been seen to send through BlueFlame. It is half a
/// register, on every card of the family.
#[doc(alias = "MAX_BF")]
pub(crate) const MAX_BLUEFLAME_SIZE: usize = 256;

pub(crate) const SEGMENTATION_HEADER: usize = 4;

/// What goes before the `headers` bytes that each segment of at most `segment_size` bytes gets.
#[doc(alias = "mss_hdr_size")]
#[inline(always)]
pub(crate) fn segmentation_header(headers: u16, segment_size: u16) -> [u8; SEGMENTATION_HEADER] {
    ((u32::from(segment_size) << 16) | u32::from(headers)).to_be_bytes()
}

/// A send descriptor that is being put together in ordinary memory.
///
/// Whatever does not fit is `EINVAL`.
pub(crate) struct Descriptor<'a> {
    pub(crate) control: Control,
    bytes: &'a mut [u8],
    /// A multiple of [`UNIT`] between calls.
    size: usize,
    has_inline_data: bool,
}

impl<'a> Descriptor<'a> {
    /// Starts a descriptor that may grow to the length of `bytes`.
    #[inline(always)]
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        Self {
            control: Control::default(),
            bytes,
            size: Control::SIZE,
            has_inline_data: false,
        }
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Whether the card can send it without reading the host's memory.
    #[inline(always)]
    pub(crate) fn is_self_contained(&self) -> bool {
        match self.control.opcode() {
            opcode::READ => true,
            opcode::WRITE | opcode::WRITE_IMMEDIATE if !self.has_inline_data => {
                self.size == Control::SIZE + RemoteAddress::SIZE
            }
            _ => self.has_inline_data,
        }
    }

    #[inline(always)]
    fn put(&mut self, offset: usize, bytes: &[u8]) -> Result<usize> {
        let room = self.bytes.get_mut(offset..).ok_or(EINVAL)?;
        room.get_mut(..bytes.len())
            .ok_or(EINVAL)?
            .copy_from_slice(bytes);
        Ok(offset + bytes.len())
    }

    /// Ends the last segment at `end`, and pads it to a whole unit.
    #[inline(always)]
    fn pad(&mut self, end: usize) -> Result {
        let size = end.next_multiple_of(UNIT);
        self.bytes.get_mut(end..size).ok_or(EINVAL)?.fill(0);
        self.size = size;
        Ok(())
    }

    /// Appends one of the segment layouts.
    #[inline(always)]
    pub(crate) fn push<const N: usize>(&mut self, segment: &[u8; N]) -> Result {
        const_assert!(N % UNIT == 0);
        self.size = self.put(self.size, segment)?;
        Ok(())
    }

    /// Appends a piece of memory to gather.
    #[inline(always)]
    pub(crate) fn push_gather(&mut self, address: u64, length: u32, key: u32) -> Result {
        let length = match length {
            1..INLINE => length,
            _ => extreme_length(length)?,
        };
        let mut data = Data::default();
        data.set_length(length).set_key(key).set_address(address);
        self.push(data.as_bytes())
    }

    /// Appends the concatenation of `pieces` as inline data.
    pub(crate) fn push_inline<'p>(&mut self, pieces: impl Iterator<Item = &'p [u8]>) -> Result {
        let mut header = self.size;
        let mut end = header;
        for mut piece in pieces {
            while !piece.is_empty() {
                if end == self.size || end % CHUNK == 0 {
                    header = end;
                    end += INLINE_HEADER;
                }
                let (now, later) = piece.split_at(piece.len().min(CHUNK - end % CHUNK));
                end = self.put(end, now)?;
                let length = (end - header - INLINE_HEADER) as u32;
                self.put(header, &(INLINE | length).to_be_bytes())?;
                self.has_inline_data = true;
                piece = later;
            }
        }
        self.pad(end)
    }

    /// Appends the `headers` that go before each segment of at most `segment_size` bytes.
    #[inline(always)]
    pub(crate) fn push_segmentation(&mut self, headers: &[u8], segment_size: u16) -> Result {
        let start = self.size;
        let length = u16::try_from(headers.len()).map_err(|_| EINVAL)?;
        let end = self.put(start, &segmentation_header(length, segment_size))?;
        let end = self.put(end, headers)?;
        self.control.set_large_headers(end - start > CHUNK);
        self.pad(end)
    }

    /// Stores the control segment, and gives back the whole descriptor.
    #[inline(always)]
    pub(crate) fn finish(mut self) -> Result<&'a [u8]> {
        let control = *self.control.set_units((self.size / UNIT).fit()?);
        self.put(0, control.as_bytes())?;
        self.bytes.get(..self.size).ok_or(EINVAL)
    }
}
