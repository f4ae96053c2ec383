// SPDX-License-Identifier: MIT OR Apache-2.0

//! Traffic classes and congestion control. They are checked and kept, and hold no frame back.

use crate::bytes::Fields;
use crate::violation::Checked;

/// There are as many classes as priorities.
pub const PRIORITIES: usize = 8;
/// The enable bits, and then the ten parameters of a reaction point that `mlx4_en` sets.
const QCN_FIELDS: std::ops::Range<usize> = 12..56;

#[derive(Clone, Copy, Default)]
pub struct TrafficClass {
    /// A lower group is served first.
    pub group: u16,
    /// Its percentage within the group.
    pub share: u16,
    /// In Mb/s.
    pub limit: u32,
}

#[derive(Default)]
pub struct Dcb {
    /// By priority.
    pub class_of: [u8; PRIORITIES],
    pub classes: [TrafficClass; PRIORITIES],
    /// By priority, as in the mailbox.
    qcn: [Vec<u8>; PRIORITIES],
}

impl TrafficClass {
    /// See `mlx4_SET_PORT_SCHEDULER`. Even a class without a limit or a share is given one.
    fn parse(entry: &[u8]) -> Checked<Self> {
        let [group, share, unit, rate] = [0, 2, 4, 6].map(|offset| entry.be16(offset));
        require!(
            group < 8 && (1..=100).contains(&share) && (3..=4).contains(&unit) && rate > 0,
            BadParameter,
            "a class in group {group} with {share}%, and a limit of {rate} in unit {unit}"
        );
        Ok(Self {
            group,
            share,
            limit: u32::from(rate) * if unit == 3 { 100 } else { 1000 },
        })
    }
}

impl Dcb {
    pub fn set_priority_classes(&mut self, inbox: &[u8]) -> Checked {
        let digits = inbox.be32(0);
        require!(
            digits & 0x8888_8888 == 0,
            BadParameter,
            "priorities in classes {digits:08x}"
        );
        self.class_of = std::array::from_fn(|priority| (digits >> (28 - 4 * priority)) as u8 & 7);
        Ok(())
    }

    pub fn set_scheduler(&mut self, inbox: &[u8]) -> Checked {
        let mut classes = self.classes;
        for (class, entry) in classes.iter_mut().zip(inbox.chunks(8)) {
            *class = TrafficClass::parse(entry)?;
        }
        self.classes = classes;
        Ok(())
    }

    pub fn set_qcn(&mut self, priority: usize, inbox: &[u8]) -> Checked {
        require!(
            inbox.be64(0) == 0xc000_0000_ffc0_0000,
            BadParameter,
            "not the fields that `mlx4_en_dcbnl_ieee_setqcn` changes"
        );
        self.qcn[priority] = inbox[QCN_FIELDS].to_vec();
        Ok(())
    }

    pub fn qcn(&self, priority: usize) -> Vec<u8> {
        let mut outbox = vec![0; 0x100];
        outbox.put(QCN_FIELDS.start, &self.qcn[priority]);
        outbox
    }

    pub fn has_qcn(&self, priority: usize) -> bool {
        self.qcn[priority].byte(0) & 0x80 != 0
    }
}
