// SPDX-License-Identifier: MIT OR Apache-2.0

//! Completion queues: production, overrun, arming, moderation and resizing.

use super::ring::{Entry, Ring};
use super::{Event, EventKind, Queues};
use crate::bytes::{Fields, MASK_24};
use crate::clock::Timer;
use crate::command::{Command, Outcome, Reply, Status};
use crate::memory::{Holding, Table};
use crate::profile::LOG_MAX_CQES;
use crate::ranges::span;
use crate::violation::Checked;
use std::time::Duration;

const PERIOD: usize = 16;
const COUNT: usize = 18;
const TIMESTAMPS: u32 = 1 << 19;
const OPCODE_RESIZE: u8 = 0x16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Solicited,
    Any,
}

#[derive(Clone, Copy)]
struct Arming {
    wanted: Wanted,
    sequence: u8,
    /// Completions that moderation has held an event back for.
    held: u32,
    deadline: Option<Duration>,
}

pub struct Cq {
    context: [u8; 64],
    ring: Ring,
    arming: Option<Arming>,
    /// Arming again with this number means that the driver has not seen the last event yet.
    fired_sequence: Option<u8>,
    /// The producer index just after the last solicited completion.
    after_solicited: Option<u32>,
    overrun: bool,
    pub users: u32,
    /// A kernel QP has used it, so its records and doorbells come from the driver.
    pub is_kernels: bool,
}

/// Whether a 24-bit index is past another.
fn is_ahead(index: u32, other: u32) -> bool {
    other.wrapping_sub(index) & MASK_24 > MASK_24 / 2
}

impl Cq {
    /// `mlx4_cq_arm` puts the command and the index in the record before it rings. The doorbell
    /// is a posted write, so the record may be newer by now, but not older.
    fn check_arming(&self, doorbell: u64, record: u32) -> Checked {
        let (number, consumer) = ((doorbell >> 32) as u32 & MASK_24, doorbell as u32);
        let is_command = |word: u32| matches!((word >> 24) & 0xcf, 1 | 2);
        require!(
            is_command((doorbell >> 32) as u32)
                && consumer <= MASK_24
                && !is_ahead(consumer, self.ring.producer),
            Doorbell,
            "CQ {number:#x} armed with {doorbell:#018x}, and has produced {}",
            self.ring.producer
        );
        require!(
            is_command(record) && !is_ahead(consumer, record),
            Doorbell,
            "CQ {number:#x} armed with {doorbell:#018x}, and its record says {record:#010x}"
        );
        Ok(())
    }

    fn uar(&self) -> u32 {
        self.context.be24(12)
    }

    fn eq(&self) -> u32 {
        self.context.byte(23).into()
    }

    fn record(&self) -> u64 {
        self.context.be64(56)
    }

    fn current_context(&self) -> [u8; 64] {
        let mut context = self.context;
        context.put8(0, if self.overrun { 0x90 } else { 0 });
        context.put32(44, self.ring.producer & MASK_24);
        context
    }
}

impl Queues {
    pub fn cq(&mut self, number: u32) -> Checked<&mut Cq> {
        self.cqs
            .get_mut(&number)
            .ok_or_else(|| violation!(ObjectState, "CQ {number:#x} does not exist"))
    }

    pub fn sw2hw_cq(&mut self, command: &Command) -> Outcome {
        let number = command.in_modifier;
        self.memory.check_slot(Table::Cq, number)?;
        require!(
            !self.cqs.contains_key(&number),
            ObjectState,
            "the card already owns this CQ"
        );
        let is_initialised = command.op_modifier == 1 && self.board.profile.late_firmware;
        require!(
            command.op_modifier == 0 || is_initialised,
            BadParameter,
            "this firmware initialises CQ buffers itself"
        );
        let context: [u8; 64] = command.inbox.array(0);
        let ring = Ring::parse(&context, self.memory.layout.cqe, LOG_MAX_CQES)?;
        let cq = Cq {
            context,
            ring,
            arming: None,
            fired_sequence: None,
            after_solicited: None,
            overrun: false,
            users: 0,
            is_kernels: false,
        };
        self.memory.check_uar(cq.uar())?;
        // A user program chooses the address, and the card ignores its low bits.
        self.board
            .bus
            .check("doorbell record", cq.record() & !7, 8, 8)?;
        self.eq(cq.eq())?;
        self.memory.check_mtts(ring.pages)?;
        if is_initialised {
            ring.check_cleared(&self.memory)?;
        } else {
            ring.clear(&self.memory)?;
        }
        self.memory.claim_mtts(ring.pages, Table::Cq, number)?;
        self.eq(cq.eq())?.attached_cqs += 1;
        self.memory.holdings.hold(
            Holding::Record(Table::Cq, number),
            [span(cq.record() & !7, 8)],
        );
        self.cqs.insert(number, cq);
        Ok(Reply::Done)
    }

    pub fn hw2sw_cq(&mut self, command: &Command) -> Outcome {
        let cq = self.cq(command.in_modifier)?;
        require!(
            cq.users == 0,
            ObjectState,
            "{} queues still complete into this CQ",
            cq.users
        );
        let (context, pages, eq) = (cq.current_context(), cq.ring.pages, cq.eq());
        self.eq(eq)?.attached_cqs -= 1;
        self.memory.release_mtts(pages);
        self.memory
            .holdings
            .release(Holding::Record(Table::Cq, command.in_modifier));
        self.cqs.remove(&command.in_modifier);
        Ok(command.final_context(&context))
    }

    pub fn query_cq(&mut self, command: &Command) -> Outcome {
        Ok(Reply::Mailbox(
            self.cq(command.in_modifier)?.current_context().to_vec(),
        ))
    }

    pub fn modify_cq(&mut self, command: &Command) -> Outcome {
        match command.op_modifier {
            0 => self.resize_cq(command.in_modifier, &command.inbox),
            1 => {
                let moderation: [u8; 4] = command.inbox.array(PERIOD);
                self.cq(command.in_modifier)?
                    .context
                    .put(PERIOD, &moderation);
                Ok(Reply::Done)
            }
            other => Err(violation!(UnknownCommand, "opcode modifier {other}").into()),
        }
    }

    fn unread_completions(&mut self, number: u32) -> Checked<u32> {
        let cq = self.cq(number)?;
        let (ring, record, is_kernels) = (cq.ring, cq.record() & !7, cq.is_kernels);
        let consumer = self.board.bus.read_record(record)?;
        require!(
            !is_kernels || !is_ahead(consumer, ring.producer),
            Doorbell,
            "CQ {number:#x} consumed up to {consumer}, but produced {}",
            ring.producer
        );
        Ok(ring.unread(consumer))
    }

    /// A marker ends the old ring, and the indices carry on in the new one.
    fn resize_cq(&mut self, number: u32, context: &[u8]) -> Outcome {
        let old = self.cq(number)?.ring;
        let mut new = Ring::parse(context, self.memory.layout.cqe, LOG_MAX_CQES)?;
        self.memory.check_mtts(new.pages)?;
        if self.unread_completions(number)? >= new.size.min(old.size) {
            return Err(Status::BadSize.into());
        }
        new.producer = old.producer.wrapping_add(1);
        new.clear(&self.memory)?;
        let mut marker = [0; 32];
        marker.put8(31, OPCODE_RESIZE);
        old.push(&self.memory, marker)?;
        self.memory.release_mtts(old.pages);
        self.memory.claim_mtts(new.pages, Table::Cq, number)?;
        let cq = self.cq(number)?;
        cq.ring = new;
        cq.context.put8(12, context.byte(12));
        cq.context.put64(24, context.be64(24));
        Ok(Reply::Done)
    }

    /// Returns whether the CQ took the entry. Errors count as solicited.
    pub fn push_completion(
        &mut self,
        number: u32,
        mut entry: Entry,
        solicited: bool,
    ) -> Checked<bool> {
        let (unread, clock) = (self.unread_completions(number)?, self.board.ticks());
        let cq = self.cq(number)?;
        if cq.overrun || unread >= cq.ring.size {
            if !std::mem::replace(&mut cq.overrun, true) {
                self.cq_overruns = self.cq_overruns.wrapping_add(1);
                self.raise(Event::cq_overrun(number));
            }
            return Ok(false);
        }
        if cq.context.be32(0) & TIMESTAMPS != 0 {
            // The high part lags by one when the low part is zero.
            entry.put32(12, (clock.wrapping_sub(1) >> 16) as u32);
            entry.put16(29, clock as u16);
        }
        let ring = cq.ring;
        let ring = ring.push(&self.memory, entry)?;
        let cq = self.cq(number)?;
        cq.ring = ring;
        if solicited {
            cq.after_solicited = Some(ring.producer);
        }
        if cq
            .arming
            .is_some_and(|arming| solicited || arming.wanted == Wanted::Any)
        {
            self.notify_moderately(number, 1)?;
        }
        Ok(true)
    }

    fn notify_moderately(&mut self, number: u32, completions: u32) -> Checked {
        let cq = self.cq(number)?;
        let (period, count) = (cq.context.be16(PERIOD), cq.context.be16(COUNT));
        let Some(mut arming) = cq.arming else {
            return Ok(());
        };
        arming.held += completions;
        if period == 0 || arming.held >= count.into() {
            return self.notify(number);
        }
        let period = Duration::from_micros(period.into());
        arming.deadline.get_or_insert_with(|| {
            self.board
                .clock
                .start_timer(period, Timer::Moderation { cq: number })
        });
        self.cq(number)?.arming = Some(arming);
        Ok(())
    }

    pub fn moderation_expired(&mut self, number: u32, deadline: Duration) {
        let arming = self.cqs.get(&number).and_then(|cq| cq.arming);
        if arming.is_some_and(|arming| arming.deadline == Some(deadline)) {
            let result = self.notify(number);
            self.board.journal.note(result);
        }
    }

    fn notify(&mut self, number: u32) -> Checked {
        let cq = self.cq(number)?;
        cq.fired_sequence = cq.arming.take().map(|arming| arming.sequence);
        let eq = cq.eq();
        self.post_event(eq, Event::about(EventKind::Completion, number));
        Ok(())
    }

    /// Arms a CQ. Completions beyond the consumer index in the doorbell fire it at once.
    pub fn cq_doorbell(&mut self, uar: u32, doorbell: u64) -> Checked {
        let (number, consumer) = ((doorbell >> 32) as u32 & MASK_24, doorbell as u32);
        let sequence = (doorbell >> 60) as u8 & 3;
        if let Some(cq) = self
            .cqs
            .get(&number)
            .filter(|cq| cq.is_kernels && cq.uar() == uar)
        {
            cq.check_arming(
                doorbell,
                self.board.bus.read_record((cq.record() & !7) + 4)?,
            )?;
        }
        let wanted = match (doorbell >> 56) & 0xf {
            1 => Wanted::Solicited,
            2 => Wanted::Any,
            _ => return Ok(()),
        };
        let Some(cq) = self.cqs.get_mut(&number) else {
            return Ok(());
        };
        require!(
            cq.uar() == uar,
            ForeignDoorbell,
            "CQ {number:#x} of UAR {} armed through UAR {uar}",
            cq.uar()
        );
        if cq.fired_sequence == Some(sequence) {
            return Ok(());
        }
        let arming = cq.arming.get_or_insert(Arming {
            wanted,
            sequence,
            held: 0,
            deadline: None,
        });
        (arming.sequence, arming.held) = (sequence, 0);
        if wanted == Wanted::Any {
            arming.wanted = wanted;
        }
        let unread = cq.ring.unread(consumer);
        let solicited_unread = cq
            .after_solicited
            .is_some_and(|after| cq.ring.unread(after) < unread);
        // A doorbell can be older than a resize, so a large count is not an error.
        if unread > 0 && (wanted == Wanted::Any || solicited_unread) {
            self.notify_moderately(number, unread)?;
        }
        Ok(())
    }
}
