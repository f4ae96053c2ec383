// SPDX-License-Identifier: GPL-2.0

//! The multicast groups of a QP.

use crate::{
    device::{queues::Qp, Membership},
    kernel_ext::rdma::Gid,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};

/// `ib_core` counts an attach for each GID and LID, while the card knows a group by its GID alone.
pub(super) struct Groups(RBTree<Gid, (Membership, usize)>);

impl Groups {
    pub(super) fn new() -> Self {
        Self(RBTree::new())
    }

    pub(super) fn attach<M>(&mut self, qp: &Qp<M>, group: &Gid, block_loopback: bool) -> Result {
        if let Some((_, attaches)) = self.0.get_mut(group) {
            *attaches += 1;
        } else {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            let membership = qp.join(group, block_loopback)?;
            self.0.insert(node.into_node(*group, (membership, 1)));
        }
        Ok(())
    }

    /// Fails only for a group that was not attached: otherwise `ib_core` would abandon the QP.
    pub(super) fn detach(&mut self, group: &Gid) -> Result {
        let (_, attaches) = self.0.get_mut(group).ok_or(EINVAL)?;
        *attaches -= 1;
        if *attaches == 0 {
            self.0.remove(group);
        }
        Ok(())
    }
}
