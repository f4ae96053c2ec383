// SPDX-License-Identifier: MIT OR Apache-2.0

//! BAR 2: doorbells, BlueFlame, and what happens to send doorbells that must wait.

mod blueflame;
mod link_table;
mod queue;

use crate::board::Board;
use crate::bytes::Fields;
use crate::memory::EQ_DOORBELL_UARS;
use crate::transport::Engine;
use crate::violation::Checked;
use blueflame::BlueFlame;
use link_table::LinkTable;
use queue::DoorbellQueue;
use std::collections::BTreeMap;

const PAGE: u64 = 4096;
const SEND: usize = 0x14;
const CQ: usize = 0x20;
const CQ_LOW: usize = 0x24;
const EQ: usize = 0x800;

pub struct Doorbells {
    board: Board,
    pub blueflame: BlueFlame,
    /// By UAR, the first half of a CQ doorbell that is written as two words.
    half_arms: BTreeMap<u32, u32>,
    queue: DoorbellQueue,
    pub link_table: LinkTable,
    /// A test holds send doorbells back.
    pub is_paused: bool,
}

impl Doorbells {
    pub fn new(board: &Board, is_paused: bool) -> Self {
        Self {
            board: board.clone(),
            blueflame: BlueFlame::default(),
            half_arms: BTreeMap::new(),
            queue: DoorbellQueue::default(),
            link_table: LinkTable::new(board),
            is_paused,
        }
    }

    pub fn write_doorbell(&mut self, engine: &mut Engine, offset: u64, data: &[u8]) -> Checked {
        let (page, within) = ((offset / PAGE) as u32, (offset % PAGE) as usize);
        if let Some(uar) = page.checked_sub(1 << self.board.profile.log_uars) {
            return self.write_blueflame(engine, uar, within, data);
        }
        self.board.journal.record_write(2, offset, data);
        self.write_uar(engine, page, within, data)
    }

    fn write_uar(&mut self, engine: &mut Engine, page: u32, offset: usize, data: &[u8]) -> Checked {
        let is_eq_doorbell = (EQ..EQ + 32).contains(&offset) && offset % 8 == 0 && data.len() == 4;
        if page < EQ_DOORBELL_UARS && is_eq_doorbell {
            return engine
                .queues
                .eq_doorbell(4 * page + (offset - EQ) as u32 / 8, data.be32(0));
        }
        require!(
            page >= engine.queues.memory.layout.first_queue_uar(),
            Register,
            "{}-byte write at {offset:#x} of EQ doorbell page {page}",
            data.len()
        );
        match (offset, data.len()) {
            (SEND, 4) => self.send_doorbell(engine, page, data.be32(0)),
            (CQ, 8) => engine.queues.cq_doorbell(page, data.be64(0)),
            (CQ, 4) => {
                self.half_arms.insert(page, data.be32(0));
                Ok(())
            }
            (CQ_LOW, 4) => match self.half_arms.remove(&page) {
                Some(high) => engine
                    .queues
                    .cq_doorbell(page, (u64::from(high) << 32) | u64::from(data.be32(0))),
                None => Ok(()),
            },
            // A user program can write anywhere in its page.
            _ => Ok(()),
        }
    }

    /// Returns whether the QP exists. A program may post to a QP that is in RESET.
    fn check_doorbell_owner(engine: &Engine, uar: u32, number: u32) -> Checked<bool> {
        let Some(qp) = engine.qp(number) else {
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

    fn send_doorbell(&mut self, engine: &mut Engine, uar: u32, value: u32) -> Checked {
        let number = value >> 8;
        if Self::check_doorbell_owner(engine, uar, number)? {
            require!(
                value & 0xff == 0 || !engine.qp(number).is_some_and(|qp| qp.is_kernels()),
                Doorbell,
                "send doorbell {value:#010x} holds more than a QP number"
            );
            self.board.journal.stats().doorbells += 1;
            self.enqueue_doorbell(engine, number)?;
        }
        Ok(())
    }
}
