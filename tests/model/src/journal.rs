// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a driver has made a card do: counts, violations, and an exact record for comparing one
//! driver with another. All of it outlives a reset.

use crate::clock::Clock;
use crate::frame::Frame;
use crate::shared::Shared;
use crate::violation::{Checked, Violation};
use std::collections::{BTreeMap, VecDeque};
use std::sync::MutexGuard;
use std::time::Duration;

const MAX_LINES: usize = 1 << 20;
const CAPTURED_FRAMES: usize = 1024;

/// The last frames on a cable, each with its time.
pub type Capture = VecDeque<(Duration, Vec<u8>)>;

#[derive(Default)]
pub struct EthernetStats {
    pub sent: u64,
    pub looped: u64,
    pub not_sent: u64,
    pub received: u64,
    pub malformed: u64,
    pub filtered: u64,
    pub no_buffer: u64,
    pub short_buffer: u64,
    pub hashed: u64,
    pub tags_stripped: u64,
    pub inline: u64,
    pub segmented: u64,
    pub checksummed: u64,
    pub tags_inserted: u64,
    pub tunnel_checked: u64,
    pub tunnel_checksummed: u64,
    pub tunnel_segmented: u64,
    pub link_downs: u64,
    /// Frames from rings that force a priority, by port and by that priority.
    pub by_priority: [[u64; 8]; 2],
}

#[derive(Default)]
pub struct RoceStats {
    pub sent: u64,
    pub received: u64,
    pub version_2: u64,
    pub tagged: u64,
    pub bad_crc: u64,
}

#[derive(Default)]
pub struct Stats {
    pub commands: BTreeMap<&'static str, u64>,
    pub mads: BTreeMap<&'static str, u64>,
    pub mmio_reads: u64,
    pub mmio_writes: u64,
    pub interrupts: u64,
    pub resets: u64,
    pub blueflame_sends: u64,
    pub descriptor_fetches: u64,
    pub doorbells: u64,
    pub doorbells_spilled: u64,
    pub doorbells_drained: u64,
    pub doorbells_stalled: u64,
    pub spill_pages: u64,
    pub spill_wraps: u64,
    pub requests_served: u64,
    pub requests_refused: u64,
    pub violations: u64,
    pub ethernet: EthernetStats,
    pub roce: RoceStats,
}

#[derive(Default)]
pub struct Recording {
    pub lines: Vec<(Duration, String)>,
    pub overflowed: bool,
}

#[derive(Clone, Default)]
pub struct Journal {
    clock: Clock,
    stats: Shared<Stats>,
    /// Those that nobody has collected yet.
    violations: Shared<Vec<Violation>>,
    recording: Shared<Option<Recording>>,
    captures: Shared<[Capture; 2]>,
}

impl Journal {
    pub fn new(clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            ..Self::default()
        }
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock()
    }

    pub fn violate(&self, violation: Violation) {
        self.stats().violations += 1;
        self.violations.lock().push(violation);
    }

    /// Records the violation, if there is one.
    pub fn note<T>(&self, result: Checked<T>) -> Option<T> {
        result.map_err(|violation| self.violate(violation)).ok()
    }

    pub fn take_violations(&self) -> Vec<Violation> {
        std::mem::take(&mut self.violations.lock())
    }

    pub fn capture(&self, port: u8, frame: &Frame) {
        let capture = &mut self.captures.lock()[usize::from(port - 1)];
        if capture.len() == CAPTURED_FRAMES {
            capture.pop_front();
        }
        capture.push_back((self.clock.now(), frame.bytes.clone()));
    }

    pub fn captured(&self, port: u8) -> Capture {
        self.captures.lock()[usize::from(port - 1)].clone()
    }

    pub fn start_recording(&self) {
        *self.recording.lock() = Some(Recording::default());
    }

    pub fn is_recording(&self) -> bool {
        self.recording.lock().is_some()
    }

    pub fn stop_recording(&self) -> Option<Recording> {
        self.recording.lock().take()
    }

    pub fn record(&self, line: impl FnOnce() -> String) {
        match &mut *self.recording.lock() {
            None => {}
            Some(recording) if recording.lines.len() == MAX_LINES => recording.overflowed = true,
            Some(recording) => recording.lines.push((self.clock.now(), line())),
        }
    }

    pub fn record_write(&self, bar: u8, offset: u64, data: &[u8]) {
        self.record(|| format!("write {bar} {offset} {}", hex::encode(data)));
    }
}
