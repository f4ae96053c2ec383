// SPDX-License-Identifier: MIT OR Apache-2.0

//! `hca-ctl inject`.

use super::check_range;
use super::grammar::{Cables, Fault, RawEvent, Target};
use crate::card::faults::{CommandEffect, CommandFault, Faults, ReplyPatch};
use crate::card::Card;
use crate::firmware::GroupChange;
use crate::queues::{Event, EventKind};
use std::time::Duration;

pub fn inject(card: &mut Card, fault: Fault) -> Result<(), String> {
    let faults = &mut card.faults;
    match fault {
        Fault::Catastrophic => card.firmware.crashed = true,
        Fault::AllOnes => faults.all_ones = true,
        Fault::MsixMute => faults.msix_muted = true,
        Fault::InterruptsMute => (faults.msix_muted, faults.intx_muted) = (true, true),
        Fault::Owned => faults.owned_elsewhere = true,
        Fault::Clear => *faults = Faults::default(),
        Fault::LinkDown(cables) => set_cables(card, &cables, true)?,
        Fault::LinkUp(cables) => set_cables(card, &cables, false)?,
        Fault::CommandFail { target, status } => {
            arm(faults, &target, CommandEffect::Fail { status })
        }
        Fault::CommandHang(target) => arm(faults, &target, CommandEffect::Hang),
        Fault::CommandLate { target, ms } => arm(
            faults,
            &target,
            CommandEffect::Delay(Duration::from_millis(ms)),
        ),
        Fault::Reply {
            name,
            offset,
            bytes,
        } => faults.patches.push(ReplyPatch {
            name,
            offset,
            bytes,
        }),
        Fault::Event(event) => raise_events(card, event)?,
        Fault::OpRequest(request) => card.request_group_change(GroupChange {
            gid: request.gid,
            is_ethernet: request.eth,
            qp: request.qp,
            joins: !request.leave,
        })?,
    }
    Ok(())
}

fn set_cables(card: &mut Card, cables: &Cables, unplugged: bool) -> Result<(), String> {
    let ports = match cables.port.map(usize::from) {
        Some(port) => {
            check_range("--port", port, 1..=card.profile.ports.into())?;
            port - 1..port
        }
        None => 0..2,
    };
    card.faults.unplugged[ports].fill(unplugged);
    Ok(())
}

fn arm(faults: &mut Faults, target: &Target, effect: CommandEffect) {
    faults.commands.push(CommandFault {
        name: target.name,
        countdown: target.nth,
        effect,
    });
}

fn raise_events(card: &mut Card, raw: RawEvent) -> Result<(), String> {
    let data = raw.data.unwrap_or_default();
    if data.len() > 24 {
        return Err("an event holds at most 24 bytes of data".into());
    }
    let event = Event::raw(raw.kind, raw.subtype, &data);
    // The EQ that takes command events is the one that expects every other kind too.
    let delivered = (0..raw.count).all(|_| card.inject_event(EventKind::Command as u8, event));
    delivered
        .then_some(())
        .ok_or_else(|| "the card has no EQ for asynchronous events".into())
}
