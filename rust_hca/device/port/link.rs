// SPDX-License-Identifier: GPL-2.0

//! Keeps a port open for as long as anyone uses it.

use crate::{
    device::{admission::Admission, clock::Clock, commands::Commands, failure::Outcome},
    hw::{
        command::{Command, Reply},
        port,
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// What ports of both kinds have.
#[pin_data]
pub(in crate::device) struct Link {
    pub(super) number: u8,
    /// How many [`OpenPort`]s there are.
    #[pin]
    pub(super) users: Mutex<usize>,
    pub(super) commands: Arc<Commands>,
    pub(super) admission: Arc<Admission>,
    clock: Arc<Clock>,
}

impl Link {
    pub(in crate::device) fn new(
        number: u8,
        commands: &Arc<Commands>,
        admission: &Arc<Admission>,
        clock: &Arc<Clock>,
    ) -> Result<Arc<Self>> {
        let link = pin_init!(Self {
            number,
            users <- new_mutex!(0, "Link::users"),
            commands: commands.clone(),
            admission: admission.clone(),
            clock: clock.clone(),
        });
        Arc::pin_init(link, GFP_KERNEL)
    }

    pub(super) fn execute<R: Reply>(&self, command: Command<'_, R>) -> Outcome<R> {
        let _ticket = self.admission.admit()?;
        self.commands.execute(command)
    }

    pub(super) fn execute_into<R: Reply>(&self, command: Command<'_, R>, reply: &mut R) -> Outcome {
        let _ticket = self.admission.admit()?;
        self.commands.execute_into(command, reply)
    }

    pub(super) fn open(self: &Arc<Self>) -> Result<OpenPort> {
        let ticket = self.admission.admit()?;
        let mut users = self.users.lock();
        if *users == 0 {
            self.commands.execute(port::open(self.number))?;
            // Firmware may have retuned the clock. A failure is logged, and the old figure stays.
            let _ = self.clock.read_frequency(&self.commands);
        }
        *users += 1;
        ticket.keep();
        Ok(OpenPort { port: self.clone() })
    }
}

/// The port closes when the last of these is dropped.
pub(crate) struct OpenPort {
    port: Arc<Link>,
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        let port = &self.port;
        let mut users = port.users.lock();
        *users -= 1;
        if *users == 0 {
            port.commands.close(port::close(port.number));
        }
        port.admission.uses.end();
    }
}
