// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ports, and the management agents that MAD_IFC reaches.

mod changes;
mod performance;
mod port;
mod port_info;
mod subnet;
mod traps;

pub use changes::{Change, DeferredChange};
pub use port::Port;

use crate::bytes::Fields;
use crate::card::Card;
use crate::firmware::{Command, Outcome, Reply, Status};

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

impl Card {
    pub fn mad_ifc(&mut self, command: &Command) -> Outcome {
        const IGNORE_MKEY: u8 = 1;
        let port = self.port(command.in_modifier & 0xff)?.number;
        let mut mad: Mad = command.inbox.array(0);
        let (class, method, name) = (mad.byte(1), mad.byte(3), attribute_name(&mad));
        *self.stats.mads.entry(name).or_default() += 1;

        let is_subnet = matches!(class, LID_ROUTED | DIRECTED_ROUTE);
        if is_subnet
            && command.op_modifier & IGNORE_MKEY == 0
            && !self.port_mut(port.into())?.check_mkey(&mad)
        {
            return Err(Status::BadPacket.into());
        }
        let result = match method {
            _ if mad.byte(0) != 1 || mad.byte(2) != 1 => Err(MadError::BadVersion),
            TRAP_REPRESS if is_subnet => Ok(Vec::new()),
            GET | SET if is_subnet => self.subnet_agent(port, &mad),
            GET | SET if class == PERFORMANCE => self.performance_agent(&mad),
            _ => Err(MadError::Unsupported),
        };
        mad.put8(3, GET_RESPONSE);
        mad.put16(4, result.as_ref().err().map_or(0, |error| *error as u16));
        mad.put(DATA, &result.unwrap_or_default());
        if method == GET {
            self.count_down_changes(name);
        }
        Ok(Reply::Mailbox(mad.to_vec()))
    }
}
