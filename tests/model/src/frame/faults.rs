// SPDX-License-Identifier: MIT OR Apache-2.0

//! Faults that a test has asked for on Ethernet ports. Each hits a number of frames.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameFault {
    Runt,
    Giant,
    BadFcs,
    BadChecksum,
    ReceiveError,
    /// The byte count of a receive completion.
    ReceiveLength(u32),
    SendError,
    /// What is added to the descriptor index of a send completion.
    SendIndex(u16),
    SendStall,
}

struct Armed {
    port: u8,
    fault: FrameFault,
    frames: u32,
}

#[derive(Default)]
pub struct FrameFaults(Vec<Armed>);

impl FrameFaults {
    pub fn arm(&mut self, port: u8, fault: FrameFault, frames: u32) {
        self.0.push(Armed {
            port,
            fault,
            frames,
        });
    }

    pub fn armed(&self) -> usize {
        self.0.len()
    }

    /// Fires the port's oldest fault among those that `applies` accepts.
    pub fn take(&mut self, port: u8, applies: impl Fn(FrameFault) -> bool) -> Option<FrameFault> {
        let is_next = |armed: &Armed| armed.port == port && applies(armed.fault);
        let position = self.0.iter().position(is_next)?;
        let armed = &mut self.0[position];
        let fault = armed.fault;
        armed.frames -= 1;
        if armed.frames == 0 {
            self.0.remove(position);
        }
        Some(fault)
    }
}
