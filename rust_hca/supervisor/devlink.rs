// SPDX-License-Identifier: GPL-2.0

//! The card in devlink, with the parameters that `mlx4_core` has there.

use super::Supervised;
use crate::{
    device::{Card, Settings},
    ethernet::EthernetClient,
    kernel_ext::{
        devlink::{Dump, Info, Operations, Parameter, PortKind},
        refusal::Refusal,
        work::{shielded_from_signals, Handle},
    },
    parameters,
};
use kernel::prelude::*;

#[derive(Clone, Copy)]
pub(super) enum Setting {
    /// The module's parameter, and so for all cards.
    Recovery,
    Snapshots,
    MaxMacs,
    WideEntries,
    SmallUars,
}

impl Operations for Handle<Supervised> {
    type Setting = Setting;

    const PARAMETERS: &'static [(Setting, Parameter)] = &[
        (Setting::Recovery, Parameter::INTERNAL_ERROR_RESET),
        (Setting::MaxMacs, Parameter::MAX_MACS),
        (Setting::Snapshots, Parameter::REGION_SNAPSHOTS),
        (Setting::WideEntries, Parameter::flag(c"enable_64b_cqe_eqe")),
        (Setting::SmallUars, Parameter::flag(c"enable_4k_uar")),
    ];
    const REPORTER: &'static CStr = c"fw_fatal";

    fn info(&self, info: &Info) -> Result {
        let state = self.state.lock();
        let Some(hca) = state.card().map(Card::hca) else {
            return Ok(());
        };
        info.running_version(c"fw", fmt!("{}", hca.firmware_version()))?;
        hca.with_board_id(|id| info.running_version(c"fw.psid", fmt!("{id}")))
    }

    fn set_port_kind(&self, number: u32, kind: PortKind) -> Result {
        Supervised::set_port(self, number as usize - 1, |port| port.with_type(kind))
    }

    fn get(&self, setting: Setting) -> u32 {
        match setting {
            Setting::Recovery => parameters::recover_after_errors().into(),
            Setting::Snapshots => self.state.lock().wants_snapshots.into(),
            Setting::MaxMacs => 1 << self.state.lock().settings.log_max_macs,
            Setting::WideEntries => self.state.lock().settings.wide_entries.into(),
            Setting::SmallUars => self.state.lock().wants_4k_uars.into(),
        }
    }

    fn check(setting: Setting, value: u32) -> Result<(), Refusal> {
        const SIZES: &CStr = c"max_macs is a power of two from 1 to 128";
        match setting {
            Setting::MaxMacs if !(1..=1 << Settings::LOG_MOST_MACS).contains(&value) => {
                Refusal::because(ERANGE, SIZES)
            }
            Setting::MaxMacs if !value.is_power_of_two() => Refusal::because(EINVAL, SIZES),
            _ => Ok(()),
        }
    }

    fn set(&self, setting: Setting, value: u32) {
        match setting {
            Setting::Recovery => parameters::set_recover_after_errors(value != 0),
            Setting::Snapshots => {
                let mut state = self.state.lock();
                state.wants_snapshots = value != 0;
                if let Some(card) = state.card() {
                    card.set_register_dump(value != 0);
                }
            }
            Setting::MaxMacs => {
                self.state.lock().settings.log_max_macs = value.trailing_zeros() as u8
            }
            Setting::WideEntries => self.state.lock().settings.wide_entries = value != 0,
            Setting::SmallUars => self.state.lock().wants_4k_uars = value != 0,
        }
    }

    fn reload_down(&self) -> Result {
        let mut state = self.state.lock();
        if state.is_held || self.function.is_offline() {
            return Err(EBUSY);
        }
        state.card().map(Card::check_health);
        state.stop();
        state.ethernet = EthernetClient::default();
        Ok(())
    }

    fn reload_up(&self) -> Result {
        shielded_from_signals(|| Supervised::revive(self, "reload"))
    }

    fn dump(&self, dump: &Dump) -> Result {
        let state = self.state.lock();
        let card = state.card().ok_or(ENODEV)?;
        dump.list(c"error_buffer", card.error_buffer(), |word| {
            dump.text(c"word", fmt!("{word:08x}"))
        })?;
        dump.list(c"last_commands", card.last_commands(), |command| {
            dump.text(c"name", fmt!("{}", command.name))?;
            dump.number(c"opcode_modifier", command.opcode_modifier.into());
            dump.number(c"input_modifier", command.input_modifier);
            match command.status {
                Some(status) => dump.text(c"status", fmt!("{:#04x}", status.0)),
                None => dump.text(c"status", fmt!("no answer")),
            }
        })
    }

    fn recover(&self, is_automatic: bool) -> Result {
        if is_automatic && !parameters::recover_after_errors() {
            return Err(EPERM);
        }
        shielded_from_signals(|| Supervised::revive(self, "recovery"))
    }
}
