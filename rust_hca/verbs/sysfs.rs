// SPDX-License-Identifier: GPL-2.0

//! The device's files in sysfs, which are those of `mlx4_ib`.

use super::provider::IbDevice;
use crate::kernel_ext::rdma::sysfs::{Counter, CounterOps, IdentityFile, IdentityOps};
use kernel::{
    fmt::{self, Write},
    prelude::*,
};

impl IdentityOps for IbDevice {
    fn show(&self, file: IdentityFile, out: &mut dyn Write) -> fmt::Result {
        let hca = &self.hca;
        match file {
            IdentityFile::FirmwareVersion => out.write_fmt(fmt!("{}", hca.firmware_version())),
            IdentityFile::HcaType => write!(out, "MT{}", hca.pci().device_id()),
            IdentityFile::HardwareRevision => write!(out, "{:x}", self.identity.revision),
            IdentityFile::BoardId => hca.with_board_id(|id| out.write_fmt(fmt!("{id}"))),
        }
    }
}

/// How many of [`COUNTERS`] only newer firmware has, at its start.
const NEWER: usize = 2;
/// How many of [`COUNTERS`] ports lack, at its end.
const DEVICE_ONLY: usize = 2;

/// Each with its offset in firmware's report.
static COUNTERS: &[Counter] = &[
    Counter::new(c"rq_num_dup", 0x130),
    Counter::new(c"sq_num_to", 0x134),
    Counter::new(c"rq_num_lle", 0x00),
    Counter::new(c"sq_num_lle", 0x04),
    Counter::new(c"rq_num_lqpoe", 0x08),
    Counter::new(c"sq_num_lqpoe", 0x0c),
    Counter::new(c"rq_num_lpe", 0x18),
    Counter::new(c"sq_num_lpe", 0x1c),
    Counter::new(c"rq_num_wrfe", 0x20),
    Counter::new(c"sq_num_wrfe", 0x24),
    Counter::new(c"sq_num_mwbe", 0x2c),
    Counter::new(c"sq_num_bre", 0x34),
    Counter::new(c"sq_num_rire", 0x44),
    Counter::new(c"rq_num_rire", 0x48),
    Counter::new(c"sq_num_rae", 0x4c),
    Counter::new(c"rq_num_rae", 0x50),
    Counter::new(c"sq_num_roe", 0x54),
    Counter::new(c"sq_num_tree", 0x5c),
    Counter::new(c"sq_num_rree", 0x64),
    Counter::new(c"rq_num_rnr", 0x68),
    Counter::new(c"sq_num_rnr", 0x6c),
    Counter::new(c"rq_num_oos", 0x100),
    Counter::new(c"sq_num_oos", 0x104),
    Counter::new(c"num_cqovf", 0x1a0),
    Counter::new(c"rq_num_udsdprd", 0x118),
];

impl CounterOps for IbDevice {
    fn counters(&self, port: u32) -> &'static [Counter] {
        let first = if self.hca.capabilities().port_diagnostics() {
            0
        } else {
            NEWER
        };
        let omitted = if port == 0 { 0 } else { DEVICE_ONLY };
        &COUNTERS[first..COUNTERS.len() - omitted]
    }

    fn read_counters(&self, port: u32, counters: &[Counter], values: &mut [u64]) -> Result {
        let report = self.hca.diagnostics(port.try_into()?)?;
        for (counter, value) in counters.iter().zip(values) {
            *value = report.counter(counter.key()).ok_or(EINVAL)?.into();
        }
        Ok(())
    }
}
