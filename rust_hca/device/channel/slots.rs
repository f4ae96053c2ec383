// SPDX-License-Identifier: GPL-2.0

//! The commands that are under way, each with a token and a pair of mailboxes.
//!
//! The mailboxes are allocated once, so a command never fails for lack of memory.

use crate::{
    device::chip::Chip,
    hw::{
        command::{Destination, Input, Status, MAILBOX_SIZE},
        event::CommandAnswer,
    },
    kernel_ext::{
        dma::DmaBuffer,
        hint::cold_path,
        ordering::InlineAtomic,
        revoker::{ReadSide, UntilRevoked},
        semaphore::Semaphore,
        signal::Signal,
    },
};
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Relaxed, Release},
    time::Jiffies,
};

/// As many as any firmware of this family takes. A token's low bits name its slot.
const COUNT: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub(super) status: Status,
    pub(super) output: u64,
}

/// A slot's state is one word: its token in the low half, these flags, and then the status.
const BUSY: u32 = 1 << 16;
const ANSWERED: u32 = 1 << 17;
const STATUS_SHIFT: u32 = 24;

#[pin_data]
struct SlotData {
    /// The token changes with each use, so that a late completion matches no later command.
    state: Atomic<u32>,
    /// Valid once the state is [`ANSWERED`].
    output: Atomic<u64>,
    #[pin]
    answered: Signal,
    /// How much of the input mailbox is not zero.
    dirty: Atomic<u32>,
}

#[pin_data]
pub(super) struct Slots {
    #[pin]
    slots: [SlotData; COUNT],
    /// A permit for each slot that may be taken. Commands are served first come, first served.
    #[pin]
    vacancies: Semaphore,
    depth: Atomic<usize>,
    mailboxes: UntilRevoked<DmaBuffer>,
    /// Of each slot's input mailbox, and of its output mailbox.
    addresses: [[u64; 2]; COUNT],
}

/// Where the input mailbox of slot `index` starts. The output mailbox follows it.
#[inline(always)]
fn mailbox_offset(index: usize) -> usize {
    index % COUNT * 2 * MAILBOX_SIZE
}

impl Slots {
    pub(super) fn new(chip: &Chip) -> Result<impl PinInit<Self>> {
        const SIZE: usize = COUNT * 2 * MAILBOX_SIZE;

        let mailboxes = DmaBuffer::new(&chip.function()?, SIZE, SIZE)?;
        let mut addresses = [[0; 2]; COUNT];
        for (index, address) in addresses.as_flattened_mut().iter_mut().enumerate() {
            *address = mailboxes.address_at(index * MAILBOX_SIZE).ok_or(EFAULT)?;
        }
        let mailboxes = chip.until_stopped(mailboxes)?;
        Ok(pin_init!(Self {
            slots <- pin_init::pin_init_array_from_fn(|index| pin_init!(SlotData {
                state: Atomic::new(index as u32),
                output: Atomic::new(0),
                answered <- Signal::new(),
                dirty: Atomic::new(0),
            })),
            vacancies <- Semaphore::new(1),
            depth: Atomic::new(1),
            mailboxes,
            addresses,
        }))
    }

    /// Lets up to `depth` commands be outstanding from now on. The depth never falls.
    pub(super) fn deepen(&self, depth: usize) {
        let depth = depth.clamp(self.depth.load(Relaxed), COUNT);
        for _ in self.depth.xchg(depth, Relaxed)..depth {
            self.vacancies.up();
        }
    }

    /// Sleeps until a slot is free.
    #[inline(always)]
    pub(super) fn take(&self) -> Slot<'_> {
        self.vacancies.down();
        // The permit stands for a free slot, so this ends.
        let mut index = 0;
        loop {
            let data = &self.slots[index];
            let state = data.state.load_acquire();
            let token = (state as u16).wrapping_add(COUNT as u16);
            let taken = BUSY | u32::from(token);
            if state & BUSY == 0 && data.state.cmpxchg(state, taken, Acquire).is_ok() {
                return Slot {
                    slots: self,
                    data,
                    token,
                };
            }
            cold_path();
            index = (index + 1) % COUNT;
        }
    }

    /// Returns false if no command waits for the answer's token.
    #[inline(always)]
    pub(super) fn complete(&self, answer: CommandAnswer) -> bool {
        let data = &self.slots[usize::from(answer.token) % COUNT];
        let waiting = BUSY | u32::from(answer.token);
        if data.state.load_acquire() != waiting {
            return false;
        }
        data.output.store_release(answer.output);
        let answered = waiting | ANSWERED | (u32::from(answer.status.0) << STATUS_SHIFT);
        // The waiter may have given up meanwhile.
        let is_awaited = data.state.cmpxchg(waiting, answered, Release).is_ok();
        if is_awaited {
            data.answered.raise();
        }
        is_awaited
    }

    /// Forgets the answers that came just as their commands were given up. None may be under way.
    pub(super) fn clear_signals(&self) {
        self.slots.iter().for_each(|data| data.answered.clear());
    }

    /// Ends every wait, with no answer.
    pub(super) fn wake_all(&self) {
        self.slots.iter().for_each(|data| data.answered.raise());
    }
}

/// The exclusive use of one slot.
pub(in crate::device) struct Slot<'a> {
    slots: &'a Slots,
    data: &'a SlotData,
    token: u16,
}

impl Slot<'_> {
    #[inline(always)]
    pub(super) fn token(&self) -> u16 {
        self.token
    }

    #[inline(always)]
    fn index(&self) -> usize {
        usize::from(self.token) % COUNT
    }

    /// Fills the mailboxes, and returns the command's input and output parameters.
    ///
    /// `None` if the card has been stopped.
    #[inline(always)]
    pub(super) fn load(
        &self,
        reading: ReadSide<'_>,
        input: Input<'_>,
        destination: &Destination<'_>,
    ) -> Option<(u64, u64)> {
        let mailboxes = self.slots.mailboxes.get(reading)?;
        let offset = mailbox_offset(self.index());
        let [input_address, output_address] = &self.slots.addresses[self.index()];
        let input = match input {
            Input::Immediate(value) => value,
            Input::Mailbox(bytes) => {
                let mailbox = mailboxes.line::<MAILBOX_SIZE>(offset)?;
                let bytes = &bytes[..bytes.len().min(MAILBOX_SIZE)];
                mailbox.copy_in(0, bytes);
                let dirty = self.data.dirty.load_acquire() as usize;
                if dirty > bytes.len() {
                    mailbox.zero(bytes.len(), dirty - bytes.len());
                }
                self.data.dirty.store_release(bytes.len() as u32);
                *input_address
            }
        };
        let Destination::Mailbox(bytes) = destination else {
            return Some((input, 0));
        };
        // What firmware leaves unwritten must not show an earlier reply.
        let mailbox = mailboxes.line::<MAILBOX_SIZE>(offset + MAILBOX_SIZE)?;
        mailbox.zero(0, bytes.len().min(MAILBOX_SIZE));
        Some((input, *output_address))
    }

    #[inline(always)]
    pub(super) fn wait(&self, timeout: Jiffies) -> Option<Answer> {
        let is_raised = self.data.answered.wait(timeout);
        let state = self.data.state.load_acquire();
        if state & ANSWERED == 0 {
            cold_path();
            return None;
        }
        if !is_raised {
            cold_path();
            // The raise is on its way, and must not wake the slot's next command.
            self.data.answered.wait(timeout);
        }
        Some(Answer {
            status: Status((state >> STATUS_SHIFT) as u8),
            output: self.data.output.load_acquire(),
        })
    }

    /// Takes the output of a command that has succeeded. `None` if the card has been stopped.
    #[inline(always)]
    pub(super) fn collect(
        &self,
        answer: Answer,
        destination: &mut Destination<'_>,
    ) -> Option<Status> {
        if answer.status != Status::OK {
            cold_path();
            return Some(answer.status);
        }
        match destination {
            Destination::Nowhere => {}
            Destination::Immediate(value) => **value = answer.output,
            Destination::Mailbox(bytes) => {
                let offset = mailbox_offset(self.index()) + MAILBOX_SIZE;
                self.slots
                    .mailboxes
                    .with(|mailboxes| mailboxes.read(offset, bytes))?;
            }
        }
        Some(Status::OK)
    }
}

impl Drop for Slot<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.data.state.store_release(self.token.into());
        self.slots.vacancies.up();
    }
}
