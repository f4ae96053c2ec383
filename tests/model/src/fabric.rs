// SPDX-License-Identifier: MIT OR Apache-2.0

//! All cards, and the cables between them: port n of card 0 goes to port n of card 1, card 2 to
//! card 3, and so on.

use crate::card::Card;
use crate::packet::{Packet, Response, Service};
use crate::pci::{HostMemory, Interrupts, Region};
use crate::profile::Profile;
use crate::transport::{Engine, RoceFrame, Step, Transmission};
use crate::violation::Violation;
use std::time::Duration;

/// Requests that one QP may run before the others, and the hosts, get their turn.
const TURN: usize = 32;

/// Methods that take a card's index panic if there is no such card.
pub struct Fabric {
    pub(crate) cards: Vec<Card>,
}

impl Fabric {
    pub fn new(profile: &Profile, cards: usize) -> Self {
        Self {
            cards: (0..cards)
                .map(|index| Card::new(index, profile.clone()))
                .collect(),
        }
    }

    pub fn read(&mut self, card: usize, region: Region, offset: u64, data: &mut [u8]) {
        self.cards[card].read(region, offset, data);
    }

    pub fn write(&mut self, card: usize, region: Region, offset: u64, data: &[u8]) {
        self.cards[card].write(region, offset, data);
        self.settle();
    }

    /// A reset of the PCI function or of its bus.
    pub fn reset(&mut self, card: usize) {
        self.cards[card].reset_function();
        self.settle();
    }

    /// Makes `size` bytes of `memory`, from `offset`, visible to a card at `address`.
    pub fn map(
        &mut self,
        card: usize,
        address: u64,
        size: u64,
        memory: HostMemory,
        offset: u64,
        writable: bool,
    ) {
        self.cards[card]
            .function_mut()
            .map(address, size, memory, offset, writable);
    }

    /// Takes bus addresses away from a card, as an IOMMU does.
    pub fn unmap(&mut self, card: usize, address: u64, size: u64) {
        self.cards[card].unmap(address, size);
    }

    pub fn wire_interrupts(&mut self, card: usize, change: impl FnOnce(&mut Interrupts)) {
        self.cards[card].function_mut().wire_interrupts(change);
    }

    /// Sets the time since the model started, and does what has come due.
    pub fn advance(&mut self, now: Duration) {
        self.cards.iter_mut().for_each(|card| card.advance(now));
        self.settle();
    }

    /// When [`Self::advance`] next has something to do.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.cards.iter().filter_map(Card::next_deadline).min()
    }

    /// The violations since the last call, each with its card.
    pub fn take_violations(&mut self) -> Vec<(usize, Violation)> {
        let cards = self.cards.iter_mut().enumerate();
        cards
            .flat_map(|(index, card)| {
                card.journal()
                    .take_violations()
                    .into_iter()
                    .map(move |violation| (index, violation))
            })
            .collect()
    }

    /// Lets a change in one card take effect everywhere.
    pub(crate) fn settle(&mut self) {
        self.train_links();
        for card in 0..self.cards.len() {
            self.run_engine(card);
        }
        for card in &mut self.cards {
            card.chip_mut().engine_mut().deliver_notices();
            card.function_mut().drive_line();
        }
    }

    fn engine(&mut self, card: usize) -> &mut Engine {
        self.cards[card].chip_mut().engine_mut()
    }

    fn train_links(&mut self) {
        for ends in self.cards.chunks_mut(2) {
            for port in 1..=2 {
                let index = usize::from(port - 1);
                let is_pulled = ends.iter().any(|card| card.chip().is_unplugged(port));
                for card in ends.iter_mut() {
                    card.chip_mut().engine_mut().ports.cable_pulled[index] = is_pulled;
                }
                let drops = ends
                    .iter_mut()
                    .map(|card| card.chip_mut().engine_mut().ports.take_link_drop(port))
                    .filter(|dropped| *dropped)
                    .count();
                let ready = ends
                    .iter()
                    .filter(|card| card.chip().offers_link(port))
                    .count();
                for card in ends.iter_mut() {
                    let ports = &mut card.chip_mut().engine_mut().ports;
                    if drops > 0 {
                        ports.set_link(port, false);
                    }
                    ports.set_link(port, ready == 2);
                }
                let modes = [0, 1].map(|end| {
                    ends.get(end)
                        .map_or(0, |card| card.chip().offered_modes(port))
                });
                for (end, card) in ends.iter_mut().enumerate() {
                    let partner = if modes[end] == 0 { 0 } else { modes[end ^ 1] };
                    card.chip_mut()
                        .engine_mut()
                        .ports
                        .train_ethernet(port, partner);
                }
            }
        }
    }

    fn run_engine(&mut self, card: usize) {
        for _ in 0..self.engine(card).runnable() {
            if let Some(qp) = self.engine(card).next_runnable() {
                self.run_turn(card, qp);
                self.engine(card).end_turn(qp);
            }
        }
    }

    fn run_turn(&mut self, card: usize, qp: u32) {
        for _ in 0..TURN {
            let step = self.engine(card).step(qp);
            self.carry_roce(card);
            match step {
                Step::Idle => return,
                Step::Finished => {}
                Step::Roce => self.engine(card).end_roce_message(qp),
                Step::Frames(Transmission { port, frames }) => {
                    // A port has a link only if its card has a peer.
                    for frame in frames {
                        self.engine(card ^ 1).receive_frame(port, frame);
                    }
                    self.carry_roce(card);
                }
                Step::Transmit(packets) => {
                    let mut response = Response::Silence;
                    for packet in &packets {
                        response = self.transmit(card, packet);
                    }
                    self.engine(card).handle_response(qp, response);
                }
            }
        }
        self.engine(card).schedule(qp);
    }

    /// Until neither end of the cable has anything left to answer.
    fn carry_roce(&mut self, card: usize) {
        let ends = card & !1..self.cards.len().min((card | 1) + 1);
        while let Some((end, queued)) = ends
            .clone()
            .find_map(|end| Some((end, self.engine(end).take_roce_frame()?)))
        {
            let RoceFrame {
                port,
                frame,
                looped_by,
            } = queued;
            match looped_by {
                Some(_) => self.engine(end).accept_frame(port, &frame, looped_by),
                None => self.engine(end ^ 1).receive_frame(port, frame),
            }
        }
    }

    fn transmit(&mut self, sender: usize, packet: &Packet) -> Response {
        let route = &packet.route;
        let Ok(port) = self.engine(sender).ports.port_mut(route.port.into()) else {
            return Response::Silence;
        };
        let stays_local = route.force_loopback || port.owns_lid(route.destination_lid);
        if !port.can_send(packet) || !(stays_local || port.has_link()) {
            port.counters.discards += 1;
            return Response::Silence;
        }
        if stays_local {
            return self.deliver(sender, packet, true);
        }
        if route.is_multicast() {
            self.deliver(sender, packet, true);
        }

        // A port has a link only if its card has a peer.
        let receiver = sender ^ 1;
        self.count_traffic(sender, receiver, packet, packet.payload.len());
        let response = self.deliver(receiver, packet, false);
        match &response {
            Response::Silence => {}
            _ if packet.service == Service::Unreliable => {}
            Response::Acknowledge { data, .. } => {
                self.count_traffic(receiver, sender, packet, data.len())
            }
            _ => self.count_traffic(receiver, sender, packet, 0),
        }
        response
    }

    fn deliver(&mut self, receiver: usize, packet: &Packet, is_loopback: bool) -> Response {
        let engine = self.engine(receiver);
        let route = &packet.route;
        let accepted = engine
            .ports
            .port(route.port.into())
            .is_ok_and(|port| route.force_loopback || port.accepts(route));
        if accepted && engine.queues.is_running() {
            engine.receive(packet, is_loopback)
        } else {
            Response::Silence
        }
    }

    fn count_traffic(&mut self, from: usize, to: usize, packet: &Packet, bytes: usize) {
        let port = packet.route.port.into();
        if let Ok(port) = self.engine(from).ports.port_mut(port) {
            port.counters.sent.add(packet, bytes);
        }
        if let Ok(port) = self.engine(to).ports.port_mut(port) {
            port.counters.received.add(packet, bytes);
        }
    }
}
