// SPDX-License-Identifier: MIT OR Apache-2.0

//! One card: its state, its resets and its timers. Other modules add its behaviour.

pub mod faults;
pub mod recorder;
pub mod registers;
pub mod stats;
pub mod trace;

use crate::doorbells::{BlueFlame, DoorbellQueue, LinkTable};
use crate::firmware::{Firmware, Requests, Stage};
use crate::management::Port;
use crate::memory::{Holdings, Layout, Mpts, MttClaims};
use crate::pci::{ConfigSpace, Dma, Interrupts, Region};
use crate::profile::Profile;
use crate::queues::{Cq, EventQueues, MulticastTable, Qp, Srq};
use crate::ranges::span;
use crate::transport::{Counters, FlushPoll};
use crate::violation::{Checked, Violation};
use faults::Faults;
use recorder::Recording;
use registers::Semaphores;
use stats::Stats;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;
use trace::Trace;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Commands,
    Retry {
        qp: u32,
    },
    Moderation {
        cq: u32,
    },
    FlushPoll,
    /// Only gives the links a chance to train.
    PeerAwake,
}

/// Everything that lives from INIT_HCA to CLOSE_HCA.
#[derive(Default)]
pub struct Hca {
    pub layout: Layout,
    pub mtts: MttClaims,
    pub holdings: Holdings,
    pub mpts: Mpts,
    pub events: EventQueues,
    pub cqs: BTreeMap<u32, Cq>,
    pub srqs: BTreeMap<u32, Srq>,
    /// By table index. A QP in the RESET state has no entry.
    pub qps: BTreeMap<u32, Qp>,
    pub special_qps: Option<u32>,
    pub multicast: MulticastTable,
    pub blueflame: BlueFlame,
    /// By UAR, the first half of a CQ doorbell that is written as two words.
    pub half_arms: BTreeMap<u32, u32>,
    pub doorbells: DoorbellQueue,
    pub link_table: LinkTable,
    /// QPs whose send queues may have work.
    pub runnable: VecDeque<u32>,
    pub flush_poll: FlushPoll,
    pub counters: Counters,
    pub requests: Requests,
    pub mad_demux: Vec<u8>,
}

pub struct Card {
    pub profile: Profile,
    /// What the profile becomes at the next reset.
    pub next_profile: Profile,
    pub guid: u64,
    pub now: Duration,
    pub config: ConfigSpace,
    pub dma: Dma,
    pub interrupts: Interrupts,
    pub semaphores: Semaphores,
    pub firmware: Firmware,
    pub hca: Hca,
    pub ports: Vec<Port>,
    /// By port, whether the cable is out at either end.
    pub cable_pulled: [bool; 2],
    /// Until then, a VPI port hears nothing on its cable.
    pub peer_wakes_at: Duration,
    pub engine_paused: bool,
    pub faults: Faults,
    pub stats: Stats,
    pub trace: Trace,
    pub recording: Option<Recording>,
    /// Violations that nobody has collected yet.
    pub violations: Vec<Violation>,
    /// Counts once the host touches the card again. QEMU unmaps everything when it ends.
    lost_memory: Option<Violation>,
    line_storms: bool,
    timers: BTreeSet<(Duration, Timer)>,
}

impl Card {
    pub fn new(index: usize, profile: Profile) -> Self {
        let guid = 0x0002_c903_00a0_0000 + ((index as u64 + 1) << 4);
        let mut card = Self {
            guid,
            now: Duration::ZERO,
            config: ConfigSpace::new(&profile, guid),
            dma: Dma::default(),
            interrupts: Interrupts::default(),
            semaphores: Semaphores::default(),
            firmware: Firmware::default(),
            hca: Hca::default(),
            ports: Vec::new(),
            cable_pulled: [false; 2],
            peer_wakes_at: Duration::ZERO,
            engine_paused: false,
            faults: Faults::default(),
            stats: Stats::default(),
            trace: Trace::default(),
            recording: None,
            violations: Vec::new(),
            lost_memory: None,
            line_storms: false,
            timers: BTreeSet::new(),
            next_profile: profile.clone(),
            profile,
        };
        card.reset_chip();
        card
    }

    /// What the reset register does. The ownership word survives it.
    pub fn reset_chip(&mut self) {
        self.profile = self.next_profile.clone();
        self.config = ConfigSpace::new(&self.profile, self.guid);
        self.interrupts.set_line(false);
        self.firmware = Firmware::new(&self.profile);
        self.timers.clear();
        self.peer_wakes_at = self.start_timer(self.profile.sense_delay, Timer::PeerAwake);
        self.close_hca();
    }

    /// A function-level or bus reset.
    pub fn reset_function(&mut self) {
        self.reset_chip();
        self.semaphores = Semaphores::default();
        self.lost_memory = None;
    }

    pub fn close_hca(&mut self) {
        self.hca = Hca::default();
        let numbers = 1..=self.profile.ports;
        self.ports = numbers
            .map(|number| Port::new(number, self.guid, &self.profile))
            .collect();
    }

    /// Whether the card can move data and write to its queues.
    pub fn is_running(&self) -> bool {
        self.firmware.stage == Stage::Open
            && !self.firmware.crashed
            && !self.faults.all_ones
            && self.config.is_bus_master()
    }

    /// A card that is cut off from the bus cannot miss any memory.
    pub fn unmap(&mut self, address: u64, size: u64) {
        let range = span(address, size);
        self.dma.unmap(address, size);
        if range.is_empty() || !self.config.is_bus_master() || self.faults.all_ones {
            return;
        }
        let lent = self.firmware.lent.purpose(&range).map(String::from);
        let held = || Some(self.hca.holdings.any_in(&range)?.to_string());
        if let Some(what) = lent.or_else(held) {
            self.lost_memory.get_or_insert(violation!(
                MemoryInUse,
                "{size} bytes at {address:#x} were unmapped, and hold {what}"
            ));
        }
    }

    fn report_lost_memory(&mut self) {
        if let Some(violation) = self.lost_memory.take() {
            self.violate(violation);
        }
    }

    pub fn read(&mut self, region: Region, offset: u64, data: &mut [u8]) {
        self.report_lost_memory();
        data.fill(0xff);
        self.stats.mmio_reads += u64::from(region != Region::Config);
        match region {
            _ if self.faults.all_ones => {}
            Region::Config if self.is_resetting() => {}
            Region::Config => {
                self.config
                    .read(offset as usize, data, self.interrupts.line_asserted())
            }
            Region::Registers => {
                let result = self.read_register(offset, data);
                self.note(result);
            }
            Region::Doorbells => data.fill(0),
        }
    }

    pub fn write(&mut self, region: Region, offset: u64, data: &[u8]) {
        self.report_lost_memory();
        self.stats.mmio_writes += u64::from(region != Region::Config);
        let result = match region {
            _ if self.faults.all_ones => Ok(()),
            Region::Config => {
                if !self.is_resetting() && self.config.write(offset as usize, data) {
                    self.reset_function();
                }
                Ok(())
            }
            Region::Registers => self.write_register(offset, data),
            // User programs keep ringing doorbells while their card is being reset.
            Region::Doorbells if !self.is_running() => Ok(()),
            Region::Doorbells => self.write_doorbell(offset, data),
        };
        self.note(result);
    }

    pub fn violate(&mut self, violation: Violation) {
        self.stats.violations += 1;
        self.violations.push(violation);
    }

    /// Records the violation, if there is one.
    pub fn note<T>(&mut self, result: Checked<T>) -> Option<T> {
        result.map_err(|violation| self.violate(violation)).ok()
    }

    pub fn interrupt(&mut self, vector: u8) {
        if !self.config.msix_enabled() {
            self.interrupts.set_line(true);
        } else if !self.faults.msix_muted {
            self.stats.interrupts += u64::from(self.interrupts.signal_vector(vector.into()));
        }
    }

    /// Signals INTx for as long as it is asserted. INTx-disable does not work on these chips: see
    /// `mellanox_broken_intx_devs` in Linux's `drivers/pci/quirks.c`. QEMU obeys the bit by itself,
    /// so a guest would never see the storm.
    pub fn drive_interrupt_line(&mut self) {
        let drives_line = !self.config.msix_enabled() && !self.faults.intx_muted;
        if drives_line {
            self.stats.interrupts += u64::from(self.interrupts.signal_line());
        }
        let storms = drives_line && self.interrupts.line_asserted() && self.config.intx_disabled();
        if !std::mem::replace(&mut self.line_storms, storms) && storms {
            self.violate(violation!(
                Interrupt,
                "INTx is asserted, and INTx-disable does not stop it"
            ));
        }
    }

    /// The free-running clock behind completion timestamps.
    pub fn clock(&self) -> u64 {
        (self.now.as_nanos() * u128::from(self.profile.clock_mhz) / 1000) as u64
    }

    /// Timers are never cancelled, so each handler checks that it is still wanted.
    pub fn start_timer(&mut self, delay: Duration, timer: Timer) -> Duration {
        let deadline = self.now + delay;
        self.timers.insert((deadline, timer));
        deadline
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        if self.is_running() && !self.hca.runnable.is_empty() {
            return Some(self.now);
        }
        self.timers.first().map(|(deadline, _)| *deadline)
    }

    pub fn advance(&mut self, now: Duration) {
        self.now = self.now.max(now);
        while let Some(&(deadline, timer)) = self.timers.first() {
            if deadline > self.now {
                break;
            }
            self.timers.pop_first();
            match timer {
                Timer::Commands => self.finish_due_commands(),
                Timer::Retry { qp } => self.retry_expired(qp, deadline),
                Timer::Moderation { cq } => self.moderation_expired(cq, deadline),
                Timer::FlushPoll => self.poll_failed_qps(deadline),
                Timer::PeerAwake => {}
            }
        }
    }
}
