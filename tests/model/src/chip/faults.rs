// SPDX-License-Identifier: MIT OR Apache-2.0

//! Faults that a test has asked for. They outlive a reset, so that they can hit a probe.

use crate::bytes::Fields;
use crate::management::DeferredChange;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum CommandEffect {
    Fail {
        status: u8,
    },
    /// Firmware falls silent until the next reset.
    Hang,
    Delay(Duration),
}

pub struct CommandFault {
    /// The command to hit, or any.
    pub name: Option<&'static str>,
    pub except: Option<&'static str>,
    /// Counts matching commands down; the one that reaches zero is hit.
    pub countdown: u32,
    pub effect: CommandEffect,
}

pub struct ReplyPatch {
    pub name: &'static str,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Faults {
    pub commands: Vec<CommandFault>,
    pub patches: Vec<ReplyPatch>,
    pub changes: Vec<DeferredChange>,
    pub unplugged: [bool; 2],
}

impl Faults {
    /// How many one-shot faults have yet to fire.
    pub fn armed(&self) -> usize {
        self.commands.len() + self.changes.len()
    }

    pub fn on_command(&mut self, name: &str) -> Option<CommandEffect> {
        let mut effect = None;
        self.commands.retain_mut(|fault| {
            if fault.name.is_none_or(|wanted| wanted == name) && fault.except != Some(name) {
                fault.countdown -= 1;
            }
            if fault.countdown == 0 {
                effect = Some(fault.effect);
            }
            fault.countdown > 0
        });
        effect
    }

    pub fn patch_reply(&self, name: &str, mailbox: &mut [u8]) {
        for patch in self.patches.iter().filter(|patch| patch.name == name) {
            mailbox.put(patch.offset, &patch.bytes);
        }
    }
}
