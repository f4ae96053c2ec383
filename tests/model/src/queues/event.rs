// SPDX-License-Identifier: MIT OR Apache-2.0

//! Event queue entries.

use super::ring::Entry;
use crate::bytes::Fields;

#[derive(Clone, Copy)]
pub enum EventKind {
    Completion = 0x00,
    PathMigrated = 0x01,
    CommunicationEstablished = 0x02,
    SendQueueDrained = 0x03,
    CqError = 0x04,
    QpFatal = 0x05,
    PathMigrationFailed = 0x07,
    PortChange = 0x09,
    Command = 0x0a,
    InvalidRequest = 0x10,
    AccessViolation = 0x11,
    LastReceive = 0x13,
    SrqLimit = 0x14,
    OperationRequired = 0x1a,
    PortManagement = 0x1d,
}

#[derive(Clone, Copy)]
pub struct Event(pub Entry);

impl Event {
    /// `data` starts at byte 4 of the entry.
    pub fn raw(kind: u8, subtype: u8, data: &[u8]) -> Self {
        let mut entry = [0; 32];
        entry.put(0, &[0, kind, 0, subtype]);
        entry[4..28].put(0, data);
        Self(entry)
    }

    /// An event about the QP, CQ or SRQ with that number.
    pub fn about(kind: EventKind, number: u32) -> Self {
        Self::raw(kind as u8, 0, &number.to_be_bytes())
    }

    pub fn command(token: u16, status: u8, immediate: u64) -> Self {
        let mut event = Self::about(EventKind::Command, token.into());
        event.0.put8(15, status);
        event.0.put64(16, immediate);
        event
    }

    pub fn cq_overrun(cq: u32) -> Self {
        let mut event = Self::about(EventKind::CqError, cq);
        event.0.put8(15, 1);
        event
    }

    pub fn port_change(port: u8, active: bool) -> Self {
        let mut event = Self::raw(EventKind::PortChange as u8, if active { 4 } else { 1 }, &[]);
        event.0.put8(12, port << 4);
        event
    }

    /// The subtype is the id of the attribute that changed.
    pub fn port_management(port: u8, attribute: u16, details: &[u8]) -> Self {
        let data = [&[0, 0, 0, port], details].concat();
        Self::raw(EventKind::PortManagement as u8, attribute as u8, &data)
    }

    pub fn kind(&self) -> u8 {
        self.0.byte(1)
    }
}
