// SPDX-License-Identifier: MIT OR Apache-2.0

//! `hca-ctl inject`.

use super::arguments::Arguments;
use crate::bytes::from_hex;
use crate::card::faults::{CommandEffect, CommandFault, Faults, ReplyPatch};
use crate::card::Card;
use crate::firmware::{command_named, Status};
use crate::queues::{Event, EventKind};
use std::time::Duration;

pub fn inject(card: &mut Card, mut arguments: Arguments) -> Result<(), String> {
    match arguments.word("a fault")? {
        "link-down" => set_cables(card, arguments, true),
        "link-up" => set_cables(card, arguments, false),
        "command-fail" => {
            let status = arguments
                .option("--status", 1..=0xff)?
                .unwrap_or(Status::InternalError as u8);
            arm(card, arguments, CommandEffect::Fail { status })
        }
        "command-hang" => arm(card, arguments, CommandEffect::Hang),
        "command-late" => {
            let delay = arguments
                .option("--ms", 1..=3_600_000)?
                .ok_or("command-late needs --ms")?;
            arm(
                card,
                arguments,
                CommandEffect::Delay(Duration::from_millis(delay)),
            )
        }
        "reply" => patch_reply(card, arguments),
        "event" => raise_events(card, arguments),
        other => arguments.finish().and_then(|()| switch(card, other)),
    }
}

fn switch(card: &mut Card, fault: &str) -> Result<(), String> {
    match fault {
        "catastrophic" => card.firmware.crashed = true,
        "all-ones" => card.faults.all_ones = true,
        "msix-mute" => card.faults.msix_muted = true,
        "interrupts-mute" => (card.faults.msix_muted, card.faults.intx_muted) = (true, true),
        "owned" => card.faults.owned_elsewhere = true,
        "clear" => card.faults = Faults::default(),
        other => return Err(format!("unknown fault `{other}`; try --help")),
    }
    Ok(())
}

fn set_cables(card: &mut Card, mut arguments: Arguments, unplugged: bool) -> Result<(), String> {
    let port: Option<usize> = arguments.option("--port", 1..=card.profile.ports.into())?;
    arguments.finish()?;
    card.faults.unplugged[port.map_or(0..2, |port| port - 1..port)].fill(unplugged);
    Ok(())
}

fn known_command(name: &str) -> Result<&'static str, String> {
    command_named(name).ok_or_else(|| format!("unknown command `{name}`"))
}

fn arm(card: &mut Card, mut arguments: Arguments, effect: CommandEffect) -> Result<(), String> {
    let countdown = arguments.option("--nth", 1..=u32::MAX.into())?.unwrap_or(1);
    let name = arguments.optional_word().map(known_command).transpose()?;
    arguments.finish()?;
    card.faults.commands.push(CommandFault {
        name,
        countdown,
        effect,
    });
    Ok(())
}

fn patch_reply(card: &mut Card, mut arguments: Arguments) -> Result<(), String> {
    let name = known_command(arguments.word("NAME")?)?;
    let offset = arguments.number("OFFSET", 0..=4095)?;
    let bytes = from_hex(arguments.word("HEXBYTES")?)?;
    arguments.finish()?;
    card.faults.patches.push(ReplyPatch {
        name,
        offset,
        bytes,
    });
    Ok(())
}

fn raise_events(card: &mut Card, mut arguments: Arguments) -> Result<(), String> {
    let subtype = arguments.option("--subtype", 0..=0xff)?.unwrap_or(0);
    let count: u32 = arguments.option("--count", 1..=1_000_000)?.unwrap_or(1);
    let data = from_hex(arguments.text_option("--data")?.unwrap_or_default())?;
    let kind = arguments.number("TYPE", 0..=0xff)?;
    arguments.finish()?;
    if data.len() > 24 {
        return Err("an event holds at most 24 bytes of data".into());
    }
    let event = Event::raw(kind, subtype, &data);
    // The EQ that takes command events is the one that expects every other kind too.
    let delivered = (0..count).all(|_| card.raise_like(EventKind::Command as u8, event));
    delivered
        .then_some(())
        .ok_or_else(|| "the card has no EQ for asynchronous events".into())
}
