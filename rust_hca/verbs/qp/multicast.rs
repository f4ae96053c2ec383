// SPDX-License-Identifier: GPL-2.0

//! The multicast groups of a QP.

use crate::{
    device::queues::{Joined, Qp},
    kernel_ext::rdma::Gid,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// Attaches that take nothing of the card's, so that only this bounds their memory.
const MAX_LOOSE_ATTACHES: u32 = 4096;

/// One of a device's [`MAX_LOOSE_ATTACHES`].
struct LooseAttach(Arc<Atomic<u32>>);

impl LooseAttach {
    fn new(count: &Arc<Atomic<u32>>) -> Result<Self> {
        let (before, attach) = (count.fetch_add(1, Relaxed), Self(count.clone()));
        (before < MAX_LOOSE_ATTACHES)
            .then_some(attach)
            .ok_or(ENOMEM)
    }
}

impl Drop for LooseAttach {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// `ib_core` counts an attach for each GID and LID, while the card knows a group by its GID alone.
struct Group {
    place: Joined,
    /// If the QP has joined before it had the port that a rule needs.
    _early: Option<LooseAttach>,
    repeats: KVec<LooseAttach>,
}

pub(super) struct Groups {
    joined: RBTree<Gid, Group>,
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
        for (group, Group { place, .. }) in &mut self.joined {
            if !place.holds_on(port) {
                *place = qp.join(group, port, self.block_loopback)?;
            }
        }
        Ok(())
    }

    pub(super) fn attach<M>(
        &mut self,
        qp: &Qp<M>,
        port: u32,
        group: &Gid,
        loose: &Arc<Atomic<u32>>,
    ) -> Result {
        if let Some(joined) = self.joined.get_mut(group) {
            joined.repeats.push(LooseAttach::new(loose)?, GFP_KERNEL)?;
        } else {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            let place = qp.join(group, port.try_into()?, self.block_loopback)?;
            let joined = Group {
                _early: place
                    .is_waiting()
                    .then(|| LooseAttach::new(loose))
                    .transpose()?,
                place,
                repeats: KVec::new(),
            };
            self.joined.insert(node.into_node(*group, joined));
        }
        Ok(())
    }

    /// Fails only for a group that was not attached: otherwise `ib_core` would abandon the QP.
    pub(super) fn detach(&mut self, group: &Gid) -> Result {
        if self
            .joined
            .get_mut(group)
            .ok_or(EINVAL)?
            .repeats
            .pop()
            .is_none()
        {
            self.joined.remove(group);
        }
        Ok(())
    }
}
