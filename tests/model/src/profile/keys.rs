// SPDX-License-Identifier: MIT OR Apache-2.0

//! The keys that override a profile's figures.

use super::{LinkTableCaps, Module, Profile, Protocol};
use crate::bytes::parse_number;
use std::time::Duration;

impl Profile {
    /// Overrides one figure, given as `key=value`.
    pub fn set(&mut self, assignment: &str) -> Result<(), String> {
        let (key, value) = assignment
            .split_once('=')
            .ok_or_else(|| format!("`{assignment}` is not key=value"))?;
        let flag = || parse_number::<u8>(key, value, 0..=1).map(|bit| bit == 1);
        let microseconds = || parse_number(key, value, 0..=60_000_000).map(Duration::from_micros);
        let milliseconds = || parse_number(key, value, 0..=3_600_000).map(Duration::from_millis);
        let protocol = |may_be_both| match value {
            "ib" => Ok(Protocol::InfiniBand),
            "eth" => Ok(Protocol::Ethernet),
            "vpi" if may_be_both => Ok(Protocol::Vpi),
            _ if may_be_both => Err(format!("{key} must be ib, eth or vpi, not `{value}`")),
            _ => Err(format!("{key} must be ib or eth, not `{value}`")),
        };
        match key.replace('-', "_").as_str() {
            "blueflame" => self.blueflame = flag()?,
            "cable" => self.cable = protocol(false)?,
            "command_revision" => self.command_revision = parse_number(key, value, 0..=0xffff)?,
            "fifo" => self.doorbell_fifo = parse_number(key, value, 1..=65536)?,
            "gids" => self.gids = parse_number(key, value, 1..=128)?,
            "hint" => self.hint = protocol(false)?,
            "jitter_us" => self.jitter = microseconds()?,
            "large_entries" => self.large_entries = flag()?,
            "latency_us" => self.latency = microseconds()?,
            "log_max_icm" => self.log_max_icm = parse_number(key, value, 20..=52)?,
            "log_max_qp" => self.log_max_qps = parse_number(key, value, 7..=24)?,
            "log_uars" => self.log_uars = parse_number(key, value, 8..=10)?,
            "mgid_hash_bits" => self.mgid_hash_bits = parse_number(key, value, 0..=16)?,
            "msix_vectors" => self.msix_vectors = parse_number(key, value, 0..=256)?,
            "pkeys" => self.pkeys = parse_number(key, value, 1..=128)?,
            "port1" => self.protocols[0] = protocol(true)?,
            "port2" => self.protocols[1] = protocol(true)?,
            "port_events" => self.port_events = flag()?,
            "ports" => self.ports = parse_number(key, value, 1..=2)?,
            "roce" => self.ethernet.roce = parse_number(key, value, 0..=2)?,
            "rules" => self.rules = parse_number(key, value, 0..=1 << 17)?,
            "seed" => self.seed = parse_number(key, value, 0..=u64::MAX)?,
            "sense_ms" => self.sense_delay = milliseconds()?,
            "device_id" => self.device_id = parse_number(key, value, 1..=0xfffe)?,
            "ignore_fcs" => self.ethernet.ignore_fcs = flag()?,
            "link_ms" => self.ethernet.link_delay = milliseconds()?,
            "loopback_updates" => self.ethernet.loopback_updates = flag()?,
            "ptys" => self.ethernet.ptys = flag()?,
            "s_tags" => self.ethernet.s_tags = flag()?,
            "vxlan" => self.ethernet.vxlan = flag()?,
            "wol" => self.ethernet.wake_on_lan = flag()?,
            "module" => {
                self.ethernet.module = match value {
                    "qsfp" => Module::Qsfp,
                    "sfp" => Module::Sfp,
                    "blank" => Module::Blank,
                    _ => return Err(format!("{key} must be qsfp, sfp or blank, not `{value}`")),
                }
            }
            "steering" => {
                self.ethernet.b0_steering = match value {
                    "a0" | "A0" => false,
                    "b0" | "B0" => true,
                    _ => return Err(format!("{key} must be a0 or b0, not `{value}`")),
                }
            }
            "functions" => self.link_caps(key)?.functions = parse_number(key, value, 0..=0xffff)?,
            "page_shift" => self.link_caps(key)?.page_shift = parse_number(key, value, 0..=10)?,
            "service_levels" => {
                self.link_caps(key)?.service_levels = parse_number(key, value, 0..=0xff)?
            }
            "sram_count" => self.link_caps(key)?.count = parse_number(key, value, 0..=65536)?,
            "sram_first" => self.link_caps(key)?.first = parse_number(key, value, 0..=1 << 24)?,
            _ => return Err(format!("a profile has no figure `{key}`")),
        }
        Ok(())
    }

    fn link_caps(&mut self, key: &str) -> Result<&mut LinkTableCaps, String> {
        let caps = self.link_table.as_mut();
        caps.ok_or_else(|| format!("{key} needs an extdb-host or extdb-sram card"))
    }
}
