// SPDX-License-Identifier: MIT OR Apache-2.0

//! Event queues, their arming and their interrupts.

use super::ring::Ring;
use super::{Event, Queues};
use crate::bytes::{Fields, MASK_24};
use crate::command::{Command, Outcome, Reply};
use crate::memory::Table;
use crate::profile::LOG_MAX_CQES;
use crate::violation::Checked;
use std::collections::{BTreeMap, VecDeque};

const STATE_ARMED: u8 = 9;
const STATE_FIRED: u8 = 10;
const MAX_BACKLOG: usize = 1 << 20;

pub struct Eq {
    context: [u8; 64],
    ring: Ring,
    consumer: u32,
    armed: bool,
    /// Events that wait for room behind an injected flood, which says nothing about the driver.
    backlog: VecDeque<Event>,
    /// Events were injected, and the driver has not caught up since.
    is_flooded: bool,
    pub attached_cqs: u32,
}

#[derive(Default)]
pub struct EventQueues {
    pub queues: BTreeMap<u32, Eq>,
    /// From event type to EQ.
    routes: BTreeMap<u8, u32>,
}

impl EventQueues {
    pub fn has_events_mapped_to(&self, number: u32) -> bool {
        self.routes.values().any(|target| *target == number)
    }
}

impl Eq {
    /// `mlx4_eq_int` reports its progress every 128 events, lest the card think the ring is full.
    fn has_room(&self) -> bool {
        if self.is_flooded {
            self.backlog.len() < MAX_BACKLOG
        } else {
            self.ring.unread(self.consumer) < self.ring.size
        }
    }

    fn vector(&self) -> u8 {
        self.context.byte(23)
    }

    fn current_context(&self) -> [u8; 64] {
        let mut context = self.context;
        context.put8(2, if self.armed { STATE_ARMED } else { STATE_FIRED });
        context.put32(40, self.consumer);
        context.put32(44, self.ring.producer & MASK_24);
        context
    }
}

impl Queues {
    pub(super) fn eq(&mut self, number: u32) -> Checked<&mut Eq> {
        self.events
            .queues
            .get_mut(&number)
            .ok_or_else(|| violation!(ObjectState, "EQ {number} does not exist"))
    }

    pub fn sw2hw_eq(&mut self, command: &Command) -> Outcome {
        let number = command.in_modifier;
        self.memory.check_slot(Table::Eq, number)?;
        require!(
            !self.events.queues.contains_key(&number),
            ObjectState,
            "the card already owns this EQ"
        );
        let context: [u8; 64] = command.inbox.array(0);
        let ring = Ring::parse(&context, self.memory.layout.eqe, LOG_MAX_CQES + 3)?;
        let armed = context.byte(2) & 0xf == STATE_ARMED;
        let eq = Eq {
            context,
            ring,
            consumer: 0,
            armed,
            backlog: VecDeque::new(),
            is_flooded: false,
            attached_cqs: 0,
        };
        let vector = eq.vector();
        require!(
            !self.board.bus.msix_enabled() || u16::from(vector) < self.board.profile.msix_vectors,
            BadParameter,
            "there is no MSI-X vector {vector}"
        );
        self.memory.check_mtts(ring.pages)?;
        ring.clear(&self.memory)?;
        self.memory.claim_mtts(ring.pages, Table::Eq, number)?;
        self.events.queues.insert(number, eq);
        Ok(Reply::Done)
    }

    pub fn hw2sw_eq(&mut self, command: &Command) -> Outcome {
        let number = command.in_modifier;
        let eq = self.eq(number)?;
        require!(
            eq.attached_cqs == 0,
            ObjectState,
            "{} CQs still use this EQ",
            eq.attached_cqs
        );
        let (context, pages) = (eq.current_context(), eq.ring.pages);
        self.memory.release_mtts(pages);
        self.events.queues.remove(&number);
        self.events.routes.retain(|_, target| *target != number);
        Ok(command.final_context(&context))
    }

    pub fn query_eq(&mut self, command: &Command) -> Outcome {
        Ok(Reply::Mailbox(
            self.eq(command.in_modifier)?.current_context().to_vec(),
        ))
    }

    pub fn map_eq(&mut self, command: &Command) -> Outcome {
        let (unmap, number) = (
            command.in_modifier >> 31 != 0,
            command.in_modifier & MASK_24,
        );
        self.eq(number)?;
        for kind in (0..64).filter(|kind| command.input & (1 << kind) != 0) {
            if unmap {
                self.events.routes.remove(&kind);
            } else {
                self.events.routes.insert(kind, number);
            }
        }
        Ok(Reply::Done)
    }

    /// Returns whether the driver has asked for events of this type.
    pub fn raise(&mut self, event: Event) -> bool {
        let route = self.events.routes.get(&event.kind()).copied();
        route
            .inspect(|number| self.post_event(*number, event))
            .is_some()
    }

    /// Sends `event` where events of type `kind` go. It waits there for room.
    pub fn inject_event(&mut self, kind: u8, event: Event) -> bool {
        let Some(number) = self.events.routes.get(&kind).copied() else {
            return false;
        };
        if let Ok(eq) = self.eq(number) {
            eq.is_flooded = true;
        }
        self.post_event(number, event);
        true
    }

    pub(super) fn post_event(&mut self, number: u32, event: Event) {
        let result = self.eq(number).and_then(|eq| {
            require!(
                eq.has_room(),
                EventQueue,
                "EQ {number} overflows, and an event is lost"
            );
            eq.backlog.push_back(event);
            Ok(())
        });
        let result = result.and_then(|()| self.deliver_events(number));
        self.board.journal.note(result);
    }

    fn deliver_events(&mut self, number: u32) -> Checked {
        while self.is_running() {
            let eq = self.eq(number)?;
            let (ring, unread) = (eq.ring, eq.ring.unread(eq.consumer));
            if let Some(event) = (unread < ring.size)
                .then(|| eq.backlog.pop_front())
                .flatten()
            {
                self.eq(number)?.ring = ring.push(&self.memory, event.0)?;
                continue;
            }
            if unread > 0 && std::mem::take(&mut eq.armed) {
                let vector = eq.vector();
                self.board.bus.interrupt(vector);
            }
            break;
        }
        Ok(())
    }

    pub fn eq_doorbell(&mut self, number: u32, value: u32) -> Checked {
        let eq = self.eq(number)?;
        let consumer = value & MASK_24;
        require!(
            eq.ring.unread(consumer) <= eq.ring.unread(eq.consumer),
            EventQueue,
            "EQ {number} consumed up to {consumer}, outside {}..={}",
            eq.consumer,
            eq.ring.producer
        );
        eq.consumer = consumer;
        eq.is_flooded &= !eq.backlog.is_empty() || eq.ring.unread(consumer) > 0;
        eq.armed |= value >> 31 != 0;
        self.deliver_events(number)
    }
}
