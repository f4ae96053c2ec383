// SPDX-License-Identifier: MIT OR Apache-2.0

//! BAR 2: doorbells, BlueFlame, and what happens to send doorbells that must wait.

mod blueflame;
mod link_table;
mod queue;

pub use blueflame::BlueFlame;
pub use link_table::LinkTable;
pub use queue::DoorbellQueue;

use crate::bytes::Fields;
use crate::card::Card;
use crate::memory::EQ_DOORBELL_UARS;
use crate::pci::Region;
use crate::violation::Checked;

const PAGE: u64 = 4096;
const SEND: usize = 0x14;
const CQ: usize = 0x20;
const CQ_LOW: usize = 0x24;
const EQ: usize = 0x800;

impl Card {
    pub fn write_doorbell(&mut self, offset: u64, data: &[u8]) -> Checked {
        let (page, within) = ((offset / PAGE) as u32, (offset % PAGE) as usize);
        if let Some(uar) = page.checked_sub(1 << self.profile.log_uars) {
            return self.write_blueflame(uar, within, data);
        }
        self.record_write(Region::Doorbells, offset, data);
        self.write_uar(page, within, data)
    }

    fn write_uar(&mut self, page: u32, offset: usize, data: &[u8]) -> Checked {
        let is_eq_doorbell = (EQ..EQ + 32).contains(&offset) && offset % 8 == 0 && data.len() == 4;
        if page < EQ_DOORBELL_UARS && is_eq_doorbell {
            return self.eq_doorbell(4 * page + (offset - EQ) as u32 / 8, data.be32(0));
        }
        require!(
            page >= self.hca.layout.first_queue_uar(),
            Register,
            "{}-byte write at {offset:#x} of EQ doorbell page {page}",
            data.len()
        );
        match (offset, data.len()) {
            (SEND, 4) => self.send_doorbell(page, data.be32(0)),
            (CQ, 8) => self.cq_doorbell(page, data.be64(0)),
            (CQ, 4) => {
                self.hca.half_arms.insert(page, data.be32(0));
                Ok(())
            }
            (CQ_LOW, 4) => match self.hca.half_arms.remove(&page) {
                Some(high) => {
                    self.cq_doorbell(page, (u64::from(high) << 32) | u64::from(data.be32(0)))
                }
                None => Ok(()),
            },
            // A user program can write anywhere in its page.
            _ => Ok(()),
        }
    }

    /// Returns whether the QP exists. A program may post to a QP that is in RESET.
    fn check_doorbell_owner(&self, uar: u32, number: u32) -> Checked<bool> {
        let Some(qp) = self.qp(number) else {
            return Ok(false);
        };
        require!(
            qp.uar() == uar,
            ForeignDoorbell,
            "QP {number:#x} of UAR {} rung through UAR {uar}",
            qp.uar()
        );
        Ok(true)
    }

    fn send_doorbell(&mut self, uar: u32, value: u32) -> Checked {
        let number = value >> 8;
        if self.check_doorbell_owner(uar, number)? {
            require!(
                value & 0xff == 0 || !self.qp(number).is_some_and(|qp| qp.is_kernels()),
                Doorbell,
                "send doorbell {value:#010x} holds more than a QP number"
            );
            self.stats.doorbells += 1;
            self.enqueue_doorbell(number)?;
        }
        Ok(())
    }
}
