// SPDX-License-Identifier: GPL-2.0

//! The multicast table: a hash table of groups, whose second half holds the collisions.

use super::{
    command::{Command, Destination, Opcode, Reply},
    layout::{layout, Field, Fit},
};
use kernel::prelude::*;

pub(crate) type Mgid = [u8; 16];

/// The protocol of an InfiniBand group.
#[doc(alias = "MLX4_PROT_IB_IPV6")]
pub(crate) const INFINIBAND: u8 = 0;
#[doc(alias = "MLX4_PROT_ETH")]
pub(crate) const ETHERNET: u8 = 1;

#[doc(alias = "qp")]
const MEMBERS_OFFSET: usize = 0x20;
#[doc(alias = "MGM_BLCK_LB_BIT")]
const BLOCK_LOOPBACK: u32 = 1 << 30;
#[doc(alias = "MGM_QPN_MASK")]
const QP_NUMBER: u32 = 0xff_ffff;

layout! {
    /// A group and its member QPs, at the largest size that INIT_HCA can ask for.
    #[doc(alias = "mlx4_mgm")]
    #[derive(Zeroable)]
    struct GroupEntry[0x1000] {
        /// The next entry with the same hash, or 0.
        #[doc(alias = "next_gid_index")]
        next: u32 = 0x00[31:6];
        #[doc(alias("members_count", "prot"))]
        protocol: u8 = 0x04[7:6];
        /// In a [`FirmwareRequest`], the members are to be detached.
        #[doc(alias("members_count", "rem_mcg"))]
        detach: bool = 0x04[24];
        #[doc(alias = "members_count")]
        count: u32 = 0x04[23:0];
        gid: [u8; 16] = 0x10;
    }

    /// The reply to GET_OP_REQ: something that firmware needs the driver to do.
    #[doc(alias = "mlx4_opreq_action")]
    struct FirmwareRequest[0x420] {
        #[doc(alias = "GET_OP_REQ_TOKEN_OFFSET")]
        token: u16 = 0x14;
        #[doc(alias = "GET_OP_REQ_TYPE_OFFSET")]
        operation: u16 = 0x1a[11:0];
        #[doc(alias = "GET_OP_REQ_DATA_OFFSET")]
        group: [u8; 0x400] = 0x20;
    }
}

impl GroupEntry {
    /// One without members, which never lies on the stack.
    pub(crate) fn boxed() -> Result<KBox<Self>> {
        KBox::init(pin_init::init_zeroed(), GFP_KERNEL)
    }

    /// How many members fit an entry of `size` bytes.
    #[doc(alias = "mlx4_get_qp_per_mgm")]
    pub(crate) fn capacity(size: usize) -> usize {
        (size - MEMBERS_OFFSET) / 4
    }

    fn len(&self) -> usize {
        Self::capacity(Self::SIZE).min(self.count() as usize)
    }

    fn slot(&self, index: usize) -> u32 {
        Field::load(&self.0, MEMBERS_OFFSET + 4 * index)
    }

    fn set_slot(&mut self, index: usize, value: u32) {
        value.store(&mut self.0, MEMBERS_OFFSET + 4 * index);
    }

    /// The members' QP numbers.
    pub(crate) fn members(&self) -> impl Iterator<Item = u32> + '_ {
        (0..self.len()).map(|index| self.slot(index) & QP_NUMBER)
    }

    /// `ENOMEM` if the group fills its `size` bytes.
    pub(crate) fn add(&mut self, qp: u32, block_loopback: bool, size: usize) -> Result {
        let len = self.len();
        if len >= Self::capacity(size) {
            return Err(ENOMEM);
        }
        let flags = if block_loopback { BLOCK_LOOPBACK } else { 0 };
        self.set_slot(len, (qp & QP_NUMBER) | flags);
        self.set_count((len + 1).fit()?);
        Ok(())
    }

    /// `EINVAL` if `qp` is no member.
    pub(crate) fn remove(&mut self, qp: u32) -> Result {
        let index = self.members().position(|member| member == qp);
        let (index, last) = (index.ok_or(EINVAL)?, self.len() - 1);
        self.set_slot(index, self.slot(last));
        self.set_slot(last, 0);
        self.set_count(last.fit()?);
        Ok(())
    }
}

impl FirmwareRequest {
    /// Attach QPs of firmware's own to a group, or detach them.
    #[doc(alias = "ADD_TO_MCG")]
    pub(crate) const CHANGE_GROUP: u16 = 0x26;
}

/// The reply to MGID_HASH.
#[derive(Default)]
pub(crate) struct Hash(u64);

impl Hash {
    pub(crate) fn index(&self) -> u32 {
        (self.0 & 0xffff) as u32
    }
}

impl Reply for Hash {
    fn destination(&mut self) -> Destination<'_> {
        self.0.destination()
    }
}

/// With `steered`, an Ethernet group is hashed by its address and port alone.
pub(crate) fn hash(gid: &Mgid, steered: bool) -> Command<'_, Hash> {
    Command::new(Opcode::MgidHash)
        .opcode_modifier(steered.into())
        .mailbox(gid)
}

pub(crate) fn read(index: u32) -> Command<'static, GroupEntry> {
    Command::new(Opcode::ReadMcg).input_modifier(index)
}

pub(crate) fn write(index: u32, group: &GroupEntry) -> Command<'_> {
    Command::new(Opcode::WriteMcg)
        .input_modifier(index)
        .mailbox(&group.as_bytes()[..MEMBERS_OFFSET + 4 * group.len()])
}

pub(crate) fn fetch_request() -> Command<'static, FirmwareRequest> {
    Command::new(Opcode::GetOpReq)
}

/// Answers the request that was fetched, with 0 or an error number.
///
/// The upper half is meant for the request's token, but Linux leaves it zero on little-endian hosts.
pub(crate) fn answer_request(errno: u16) -> Command<'static> {
    const ACKNOWLEDGE: u8 = 1;
    Command::new(Opcode::GetOpReq)
        .opcode_modifier(ACKNOWLEDGE)
        .input_modifier(errno.into())
}

/// The group of the frames that come to `port` for `mac`.
pub(crate) fn ethernet_group(port: u8, mac: &[u8; 6]) -> Mgid {
    let is_unicast = mac[0] & 1 == 0;
    let mut gid = Mgid::default();
    (gid[5], gid[7]) = (port, u8::from(is_unicast) << 1);
    gid[10..].copy_from_slice(mac);
    gid
}

/// The port of an Ethernet group.
pub(crate) fn ethernet_port(gid: &Mgid) -> u8 {
    gid[5]
}

/// Names the QPs that get the `unicast` or the multicast frames for which `port` has no group.
#[doc(alias = "mlx4_WRITE_PROMISC")]
pub(crate) fn write_default(port: u8, unicast: bool, members: &GroupEntry) -> Command<'_> {
    write((u32::from(port) << 16) | (u32::from(unicast) << 1), members).opcode_modifier(1)
}
