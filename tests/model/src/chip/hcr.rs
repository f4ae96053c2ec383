// SPDX-License-Identifier: MIT OR Apache-2.0

//! The host command register: posting, latency, and completion by polling or by event.

use super::faults::CommandEffect;
use super::{commands, Chip};
use crate::bytes::Fields;
use crate::clock::Timer;
use crate::command::Command;
use crate::profile::{Profile, LOG_MAX_COMMANDS};
use crate::queues::Event;
use crate::violation::Checked;
use fastrand::Rng;
use std::time::Duration;

const INPUT: usize = 0x00;
const IN_MODIFIER: usize = 0x08;
const OUTPUT: usize = 0x0c;
const TOKEN: usize = 0x14;
const CONTROL: usize = 0x18;

const GO: u32 = 1 << 23;
const EVENT: u32 = 1 << 22;
const TOGGLE: u32 = 1 << 21;

struct Pending {
    command: Command,
    /// Set when the command completes by event.
    token: Option<u16>,
    due: Duration,
    forced_status: Option<u8>,
    /// Whether the driver had the right to post it.
    claim: Checked,
}

#[derive(Default)]
pub struct Hcr {
    bytes: [u8; 28],
    write_order: Vec<u8>,
    pending: Vec<Pending>,
    /// When firmware takes a command that completes by event, which frees the register.
    taken_at: Option<Duration>,
    /// The control word from before the last command, which the next read may still find.
    stale_control: Option<u32>,
    pub latency: Duration,
    pub jitter: Duration,
    random: Rng,
}

impl Hcr {
    pub fn new(profile: &Profile) -> Self {
        let mut hcr = Self {
            latency: profile.latency,
            jitter: profile.jitter,
            random: Rng::with_seed(profile.seed),
            ..Self::default()
        };
        // As read from a ConnectX-3: only GO and the toggle mean anything after a reset.
        if profile.late_firmware {
            hcr.bytes.put32(CONTROL, 0x2645_1463);
        }
        hcr
    }

    /// `cmd_pending` tells such a stale word from a finished command by its toggle.
    pub fn read(&mut self, offset: usize) -> u32 {
        let stale = self.stale_control.take_if(|_| offset == CONTROL);
        stale.unwrap_or(self.bytes.be32(offset))
    }

    fn take_command(&mut self) -> Command {
        let control = self.bytes.be32(CONTROL);
        let opcode = (control & 0xfff) as u16;
        Command {
            name: commands::find(opcode).map_or("UNKNOWN", |spec| spec.name),
            opcode,
            op_modifier: ((control >> 12) & 0xf) as u8,
            in_modifier: self.bytes.be32(IN_MODIFIER),
            input: self.bytes.be64(INPUT),
            output: self.bytes.be64(OUTPUT),
            inbox: Vec::new(),
            register: self.bytes,
            write_order: std::mem::take(&mut self.write_order),
        }
    }
}

impl Chip {
    pub fn write_hcr(&mut self, offset: usize, value: u32, claim: Checked) -> Checked {
        let hcr = &mut self.hcr;
        let previous = hcr.bytes.be32(CONTROL);
        require!(
            previous & GO == 0,
            CommandProtocol,
            "HCR written while GO is set"
        );
        if hcr.write_order.len() < hcr.bytes.len() {
            hcr.write_order.push(offset as u8);
        }
        if offset != CONTROL {
            hcr.bytes.put32(offset, value);
            return Ok(());
        }
        require!(
            value & GO != 0,
            CommandProtocol,
            "HCR control word written without GO"
        );
        require!(
            (value ^ previous) & TOGGLE != 0,
            CommandProtocol,
            "the toggle bit did not change"
        );

        let token = (value & EVENT != 0).then(|| hcr.bytes.be16(TOKEN));
        require!(
            hcr.pending.len() < 1 << LOG_MAX_COMMANDS,
            CommandProtocol,
            "too many commands outstanding"
        );
        require!(
            hcr.pending.iter().all(|other| other.token != token),
            CommandProtocol,
            "token {:#x} is already in use",
            token.unwrap_or_default()
        );
        hcr.stale_control = (!hcr.jitter.is_zero() && hcr.random.bool()).then_some(previous);
        hcr.bytes.put32(CONTROL, value);
        let command = hcr.take_command();
        self.accept(command, token, claim);
        Ok(())
    }

    fn accept(&mut self, command: Command, token: Option<u16>, claim: Checked) {
        *self
            .board
            .journal
            .stats()
            .commands
            .entry(command.name)
            .or_default() += 1;
        // Most commands are quick and a few are slow, so that they overtake each other.
        let jitter = self.hcr.jitter / (1 << self.hcr.random.u8(0..8));
        let mut latency = self.hcr.latency + jitter;
        let mut forced_status = None;
        match self.faults.on_command(command.name) {
            Some(CommandEffect::Fail { status }) => forced_status = Some(status),
            Some(CommandEffect::Hang) => self.hung = true,
            Some(CommandEffect::Delay(delay)) => latency = delay,
            None => {}
        }
        let due = self.board.clock.now() + latency;
        self.hcr.pending.push(Pending {
            command,
            token,
            due,
            forced_status,
            claim,
        });
        // `mlx4_cmd_post` waits for GO to clear before it writes, in either mode.
        let busy = token.map(|_| latency.min(jitter / 2));
        self.hcr.taken_at = busy.map(|busy| self.board.clock.now() + busy);
        for delay in busy
            .into_iter()
            .chain([latency])
            .filter(|delay| !delay.is_zero())
        {
            self.board.clock.start_timer(delay, Timer::Commands);
        }
        self.finish_due_commands();
    }

    /// A command runs when its latency has passed, so a mailbox that was reused early shows.
    pub fn finish_due_commands(&mut self) {
        let hcr = &mut self.hcr;
        if hcr
            .taken_at
            .take_if(|time| *time <= self.board.clock.now())
            .is_some()
        {
            let toggle = hcr.bytes.be32(CONTROL) & TOGGLE;
            hcr.bytes.put32(CONTROL, toggle);
        }
        while !self.hung && !self.has_crashed() && !self.board.bus.is_cut_off() {
            let pending = &mut self.hcr.pending;
            let Some(position) = pending
                .iter()
                .position(|command| command.due <= self.board.clock.now())
            else {
                return;
            };
            let command = pending.remove(position);
            self.finish(command);
        }
    }

    fn record_command(&self, command: &Command, status: u8) {
        // What the driver has restored after reset, and what it has added since.
        if matches!(command.name, "RUN_FW" | "MAP_EQ" | "CLOSE_HCA") {
            self.board
                .journal
                .record(|| format!("config {}", hex::encode(self.board.bus.config_header())));
        }
        self.board.journal.record(|| {
            let used = command
                .inbox
                .iter()
                .rposition(|byte| *byte != 0)
                .unwrap_or(0)
                + 1;
            let inbox = command.inbox.get(..used).unwrap_or_default();
            let (words, order) = (
                hex::encode(command.register),
                hex::encode(&command.write_order),
            );
            format!(
                "command {} {status} {words} {order} {}",
                command.name,
                hex::encode(inbox)
            )
        });
    }

    fn finish(&mut self, mut pending: Pending) {
        let (status, immediate) = match pending.forced_status {
            Some(status) => {
                self.refused.insert(pending.command.name);
                (status, None)
            }
            None => self.execute(&mut pending.command, pending.claim),
        };
        self.trace.add(&pending.command, status);
        self.record_command(&pending.command, status);

        let Some(token) = pending.token else {
            let bytes = &mut self.hcr.bytes;
            if let Some(value) = immediate {
                bytes.put64(OUTPUT, value);
            }
            let toggle = bytes.be32(CONTROL) & TOGGLE;
            bytes.put32(CONTROL, (u32::from(status) << 24) | toggle);
            return;
        };
        // After the event, `mlx4_cmd_post` may look only once: it has no patience when it polls.
        self.hcr.stale_control = None;
        if !self
            .engine
            .queues
            .raise(Event::command(token, status, immediate.unwrap_or(0)))
        {
            let name = pending.command.name;
            self.board.journal.violate(violation!(
                EventQueue,
                "{name} asks for an event, but no EQ takes command events"
            ));
        }
    }
}
