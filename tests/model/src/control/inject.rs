// SPDX-License-Identifier: MIT OR Apache-2.0

//! `hca-ctl inject`.

use super::check_range;
use super::grammar::{Cables, Fault, Frames, RawEvent, Target};
use crate::card::Card;
use crate::chip::faults::{CommandEffect, CommandFault, Faults, ReplyPatch};
use crate::chip::GroupChange;
use crate::frame::{FrameFault, FrameFaults};
use crate::pci;
use crate::profile::Protocol;
use crate::queues::{Event, EventKind};
use std::time::Duration;

pub fn inject(card: &mut Card, fault: Fault) -> Result<(), String> {
    match fault {
        Fault::Catastrophic => card.chip_mut().crash(),
        Fault::AllOnes => card
            .function_mut()
            .change_faults(|faults| faults.all_ones = true),
        Fault::MsixMute => card
            .function_mut()
            .change_faults(|faults| faults.msix_muted = true),
        Fault::InterruptsMute => card
            .function_mut()
            .change_faults(|faults| (faults.msix_muted, faults.intx_muted) = (true, true)),
        Fault::Owned => card.is_owned_elsewhere = true,
        Fault::FlashUpdate { ms } => card.update_flash(Some(Duration::from_millis(ms))),
        Fault::Clear => {
            card.update_flash(None);
            *card.chip_mut().faults_mut() = Faults::default();
            card.function_mut()
                .change_faults(|faults| *faults = pci::Faults::default());
            card.is_owned_elsewhere = false;
            *card.frame_faults() = FrameFaults::default();
        }
        Fault::LinkDown(cables) => set_cables(card, &cables, true)?,
        Fault::LinkUp(cables) => set_cables(card, &cables, false)?,
        Fault::CommandFail { target, status } => arm(card, &target, CommandEffect::Fail { status }),
        Fault::CommandHang(target) => arm(card, &target, CommandEffect::Hang),
        Fault::CommandLate { target, ms } => arm(
            card,
            &target,
            CommandEffect::Delay(Duration::from_millis(ms)),
        ),
        Fault::Reply {
            name,
            offset,
            bytes,
        } => card.chip_mut().faults_mut().patches.push(ReplyPatch {
            name,
            offset,
            bytes,
        }),
        Fault::Event(event) => raise_events(card, event)?,
        Fault::OpRequest(request) => card.chip_mut().request_group_change(GroupChange {
            gid: request.gid,
            is_ethernet: request.eth,
            qp: request.qp,
            joins: !request.leave,
        })?,
        Fault::Runt(frames) => arm_port(card, &frames, FrameFault::Runt)?,
        Fault::Giant(frames) => arm_port(card, &frames, FrameFault::Giant)?,
        Fault::BadFcs(frames) => arm_port(card, &frames, FrameFault::BadFcs)?,
        Fault::BadChecksum(frames) => arm_port(card, &frames, FrameFault::BadChecksum)?,
        Fault::ReceiveError(frames) => arm_port(card, &frames, FrameFault::ReceiveError)?,
        Fault::SendError(frames) => arm_port(card, &frames, FrameFault::SendError)?,
        Fault::SendStall(frames) => arm_port(card, &frames, FrameFault::SendStall)?,
        Fault::ReceiveLength { bytes, frames } => {
            arm_port(card, &frames, FrameFault::ReceiveLength(bytes))?
        }
        Fault::SendIndex { error, frames } => {
            arm_port(card, &frames, FrameFault::SendIndex(error))?
        }
    }
    Ok(())
}

fn arm_port(card: &Card, frames: &Frames, fault: FrameFault) -> Result<(), String> {
    let (port, profile) = (frames.port, &card.next_profile);
    check_range("--port", port.into(), 1..=profile.ports.into())?;
    if profile.protocols[usize::from(port - 1)] == Protocol::InfiniBand {
        return Err(format!("port {port} cannot do Ethernet"));
    }
    card.frame_faults().arm(port, fault, frames.count);
    Ok(())
}

fn set_cables(card: &mut Card, cables: &Cables, unplugged: bool) -> Result<(), String> {
    let ports = match cables.port.map(usize::from) {
        Some(port) => {
            check_range("--port", port, 1..=card.profile().ports.into())?;
            port - 1..port
        }
        None => 0..2,
    };
    card.chip_mut().faults_mut().unplugged[ports].fill(unplugged);
    Ok(())
}

fn arm(card: &mut Card, target: &Target, effect: CommandEffect) {
    card.chip_mut().faults_mut().commands.push(CommandFault {
        name: target.name,
        except: target.except,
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
    let queues = &mut card.chip_mut().engine_mut().queues;
    let delivered = (0..raw.count).all(|_| queues.inject_event(EventKind::Command as u8, event));
    delivered
        .then_some(())
        .ok_or_else(|| "the card has no EQ for asynchronous events".into())
}
