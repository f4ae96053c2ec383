// SPDX-License-Identifier: GPL-2.0

//! The multicast groups of a QP.

use crate::{
    device::queues::{Joined, Qp},
    kernel_ext::rdma::Gid,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};

/// `ib_core` counts an attach for each GID and LID, while the card knows a group by its GID alone.
pub(super) struct Groups {
    joined: RBTree<Gid, (Joined, usize)>,
    block_loopback: bool,
}

impl Groups {
    pub(super) fn new(block_loopback: bool) -> Self {
        Self {
            joined: RBTree::new(),
            block_loopback,
        }
    }

    pub(super) fn move_to<M>(&mut self, qp: &Qp<M>, port: u32) -> Result {
        let port = port.try_into()?;
        for (group, (place, _)) in &mut self.joined {
            if !place.holds_on(port) {
                *place = qp.join(group, port, self.block_loopback)?;
            }
        }
        Ok(())
    }

    pub(super) fn attach<M>(&mut self, qp: &Qp<M>, port: u32, group: &Gid) -> Result {
        if let Some((_, attaches)) = self.joined.get_mut(group) {
            *attaches += 1;
        } else {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            let place = qp.join(group, port.try_into()?, self.block_loopback)?;
            self.joined.insert(node.into_node(*group, (place, 1)));
        }
        Ok(())
    }

    /// Fails only for a group that was not attached: otherwise `ib_core` would abandon the QP.
    pub(super) fn detach(&mut self, group: &Gid) -> Result {
        let (_, attaches) = self.joined.get_mut(group).ok_or(EINVAL)?;
        *attaches -= 1;
        if *attaches == 0 {
            self.joined.remove(group);
        }
        Ok(())
    }
}
