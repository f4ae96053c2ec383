// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ports, and the management agents that MAD_IFC reaches.

mod changes;
mod ethernet;
mod performance;
mod port;
mod port_info;
mod subnet;
mod traps;

pub use changes::{Change, DeferredChange};
pub use port::{Port, CHANGE_LANES, CHANGE_MTU};

use crate::board::Board;
use crate::bytes::Fields;
use crate::clock::Timer;
use crate::command::{Command, Outcome, Reply, Status};
use crate::packet::Packet;
use crate::queues::Event;
use std::collections::VecDeque;
use std::time::Duration;

type Mad = [u8; 256];

const LID_ROUTED: u8 = 0x01;
const PERFORMANCE: u8 = 0x04;
const DIRECTED_ROUTE: u8 = 0x81;

const GET: u8 = 0x01;
const SET: u8 = 0x02;
const TRAP: u8 = 0x05;
const TRAP_REPRESS: u8 = 0x07;
const GET_RESPONSE: u8 = 0x81;

/// Where the attribute lies, in both classes.
const DATA: usize = 64;

#[derive(Clone, Copy)]
enum MadError {
    BadVersion = 0x04,
    Unsupported = 0x0c,
    BadValue = 0x1c,
}

pub fn attribute_name(mad: &[u8]) -> &'static str {
    let names = match mad.byte(1) {
        LID_ROUTED | DIRECTED_ROUTE => subnet::ATTRIBUTES,
        PERFORMANCE => performance::ATTRIBUTES,
        _ => &[],
    };
    names
        .iter()
        .find(|(id, _)| *id == mad.be16(16))
        .map_or("Other", |(_, name)| name)
}

/// The table's own copy of the name of a subnet management attribute.
pub fn attribute_named(name: &str) -> Option<&'static str> {
    subnet::ATTRIBUTES
        .iter()
        .map(|(_, known)| *known)
        .find(|known| *known == name)
}

/// A LID-routed SMP.
fn subnet_mad(method: u8, attribute: u16, modifier: u32, data: &[u8]) -> Mad {
    let mut mad = [0; 256];
    mad.put(0, &[1, LID_ROUTED, 1, method]);
    mad.put16(16, attribute);
    mad.put32(20, modifier);
    mad.put(DATA, data);
    mad
}

/// What the ports have for the host.
pub enum Notice {
    Event(Event),
    /// For the receive queue of a QP0.
    Smp(Box<Packet>),
}

pub struct Ports {
    board: Board,
    ports: Vec<Port>,
    node_description: Option<[u8; 64]>,
    /// By port, whether the cable is out at either end.
    pub cable_pulled: [bool; 2],
    /// Until then, a VPI port hears nothing on its cable.
    peer_wakes_at: Duration,
    notices: VecDeque<Notice>,
}

impl Ports {
    pub fn new(board: &Board) -> Self {
        let mut ports = Self {
            board: board.clone(),
            ports: Vec::new(),
            node_description: None,
            cable_pulled: [false; 2],
            peer_wakes_at: board
                .clock
                .start_timer(board.profile.sense_delay, Timer::Link),
            notices: VecDeque::new(),
        };
        ports.close();
        ports
    }

    /// What CLOSE_HCA does to the ports.
    pub fn close(&mut self) {
        let Board { profile, guid, .. } = &self.board;
        self.ports = (1..=profile.ports)
            .map(|number| Port::new(number, *guid, profile))
            .collect();
    }

    fn announce(&mut self, event: Event) {
        self.notices.push_back(Notice::Event(event));
    }

    pub fn take_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn mad_ifc(&mut self, command: &Command, changes: &mut Vec<DeferredChange>) -> Outcome {
        const IGNORE_MKEY: u8 = 1;
        let port = self.port(command.in_modifier & 0xff)?.number;
        let mut mad: Mad = command.inbox.array(0);
        let (class, method, name) = (mad.byte(1), mad.byte(3), attribute_name(&mad));
        *self.board.journal.stats().mads.entry(name).or_default() += 1;

        let is_subnet = matches!(class, LID_ROUTED | DIRECTED_ROUTE);
        if is_subnet
            && command.op_modifier & IGNORE_MKEY == 0
            && !self.port_mut(port.into())?.check_mkey(&mad)
        {
            return Err(Status::BadPacket.into());
        }
        let status = |error: MadError| error as u16;
        let result = match method {
            _ if mad.byte(0) != 1 || mad.byte(2) != 1 => Err(status(MadError::BadVersion)),
            TRAP_REPRESS if is_subnet => Ok(Vec::new()),
            GET if is_subnet && mad.be16(16) == subnet::MODULE_INFO => {
                self.module_info(port, &mad[DATA..])
            }
            GET | SET if is_subnet => self.subnet_agent(port, &mad).map_err(status),
            GET | SET if class == PERFORMANCE => self.performance_agent(&mad).map_err(status),
            _ => Err(status(MadError::Unsupported)),
        };
        mad.put8(3, GET_RESPONSE);
        mad.put16(4, result.as_ref().err().map_or(0, |status| *status));
        mad.put(DATA, &result.unwrap_or_default());
        if method == GET {
            self.count_down_changes(name, changes);
        }
        Ok(Reply::Mailbox(mad.to_vec()))
    }
}
