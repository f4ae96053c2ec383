// SPDX-License-Identifier: MIT OR Apache-2.0

//! MSI-X vectors and the level-triggered INTx line, signalled through event descriptors.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

#[derive(Default)]
pub struct Interrupts {
    vectors: HashMap<u32, File>,
    line: Option<File>,
    asserted: bool,
    /// VFIO masks the line each time it signals it, and the client unmasks it.
    masked: bool,
}

fn signal(event: Option<&File>) -> bool {
    event.is_some_and(|mut event| event.write_all(&1u64.to_ne_bytes()).is_ok())
}

impl Interrupts {
    pub fn connect_vector(&mut self, vector: u32, event: Option<File>) {
        match event {
            Some(event) => self.vectors.insert(vector, event),
            None => self.vectors.remove(&vector),
        };
    }

    pub fn disconnect_vectors(&mut self) {
        self.vectors.clear();
    }

    pub fn connect_line(&mut self, event: Option<File>) {
        self.line = event;
        self.masked = false;
    }

    pub fn mask_line(&mut self, masked: bool) {
        self.masked = masked;
    }

    pub(crate) fn set_line(&mut self, asserted: bool) {
        self.asserted = asserted;
    }

    pub(crate) fn line_asserted(&self) -> bool {
        self.asserted
    }

    /// Returns whether the host was interrupted.
    pub(crate) fn signal_vector(&self, vector: u32) -> bool {
        signal(self.vectors.get(&vector))
    }

    /// Returns whether the host was interrupted.
    pub(crate) fn signal_line(&mut self) -> bool {
        let signalled = self.asserted && !self.masked && signal(self.line.as_ref());
        self.masked |= signalled;
        signalled
    }
}
